//! The bits of the flags columns (II.23.1).

/// The flags of the CLI header.
pub mod image {
    pub const IL_ONLY: u32 = 0x000001;
    pub const REQUIRES_32_BIT: u32 = 0x000002;
    pub const PREFERS_32_BIT: u32 = 0x020000;
}

/// `AssemblyFlags`.
pub mod assembly {
    pub const PUBLIC_KEY: u32 = 0x000001;
    pub const RETARGETABLE: u32 = 0x000100;
}

/// `TypeAttributes`, also used by exported types.
pub mod type_def {
    pub const VISIBILITY_MASK: u32 = 0x000007;
    pub const NOT_PUBLIC: u32 = 0x000000;
    pub const PUBLIC: u32 = 0x000001;
    pub const NESTED_PUBLIC: u32 = 0x000002;
    pub const NESTED_PRIVATE: u32 = 0x000003;
    pub const NESTED_FAMILY: u32 = 0x000004;
    pub const NESTED_FAMILY_AND_ASSEMBLY: u32 = 0x000006;
    pub const NESTED_FAMILY_OR_ASSEMBLY: u32 = 0x000007;
    pub const LAYOUT_MASK: u32 = 0x000018;
    pub const AUTO_LAYOUT: u32 = 0x000000;
    pub const SEQUENTIAL_LAYOUT: u32 = 0x000008;
    pub const EXPLICIT_LAYOUT: u32 = 0x000010;
    pub const INTERFACE: u32 = 0x000020;
    pub const ABSTRACT: u32 = 0x000080;
    pub const SEALED: u32 = 0x000100;
    pub const SPECIAL_NAME: u32 = 0x000400;
    pub const RUNTIME_SPECIAL_NAME: u32 = 0x000800;
    pub const IMPORT: u32 = 0x001000;
    pub const SERIALIZABLE: u32 = 0x002000;
    pub const STRING_FORMAT_MASK: u32 = 0x030000;
    pub const ANSI: u32 = 0x000000;
    pub const UNICODE: u32 = 0x010000;
    pub const HAS_SECURITY: u32 = 0x040000;
    pub const BEFORE_FIELD_INIT: u32 = 0x100000;
}

/// The accessibility of a field or method.
pub mod access {
    pub const MASK: u16 = 0x0007;
    pub const COMPILER_CONTROLLED: u16 = 0x0000;
    pub const PRIVATE: u16 = 0x0001;
    pub const FAMILY_AND_ASSEMBLY: u16 = 0x0002;
    pub const ASSEMBLY: u16 = 0x0003;
    pub const FAMILY: u16 = 0x0004;
    pub const FAMILY_OR_ASSEMBLY: u16 = 0x0005;
    pub const PUBLIC: u16 = 0x0006;
}

/// `FieldAttributes`.
pub mod field {
    pub const STATIC: u16 = 0x0010;
    pub const INIT_ONLY: u16 = 0x0020;
    pub const LITERAL: u16 = 0x0040;
    pub const NOT_SERIALIZED: u16 = 0x0080;
    pub const HAS_RVA: u16 = 0x0100;
    pub const SPECIAL_NAME: u16 = 0x0200;
    pub const RUNTIME_SPECIAL_NAME: u16 = 0x0400;
    pub const HAS_MARSHAL: u16 = 0x1000;
    pub const PINVOKE: u16 = 0x2000;
    pub const HAS_DEFAULT: u16 = 0x8000;
}

/// `MethodAttributes`.
pub mod method {
    pub const STATIC: u16 = 0x0010;
    pub const FINAL: u16 = 0x0020;
    pub const VIRTUAL: u16 = 0x0040;
    pub const HIDE_BY_SIG: u16 = 0x0080;
    pub const NEW_SLOT: u16 = 0x0100;
    pub const ABSTRACT: u16 = 0x0400;
    pub const SPECIAL_NAME: u16 = 0x0800;
    pub const RUNTIME_SPECIAL_NAME: u16 = 0x1000;
    pub const PINVOKE: u16 = 0x2000;
    pub const HAS_SECURITY: u16 = 0x4000;
    pub const REQUIRE_SECURITY_OBJECT: u16 = 0x8000;
}

/// `MethodImplAttributes`.
pub mod method_impl {
    pub const CODE_TYPE_MASK: u16 = 0x0003;
    pub const IL: u16 = 0x0000;
    pub const NATIVE: u16 = 0x0001;
    pub const RUNTIME: u16 = 0x0003;
    pub const UNMANAGED: u16 = 0x0004;
    pub const NO_INLINING: u16 = 0x0008;
    pub const SYNCHRONIZED: u16 = 0x0020;
    pub const NO_OPTIMIZATION: u16 = 0x0040;
    pub const PRESERVE_SIG: u16 = 0x0080;
    pub const AGGRESSIVE_INLINING: u16 = 0x0100;
    pub const AGGRESSIVE_OPTIMIZATION: u16 = 0x0200;
    pub const INTERNAL_CALL: u16 = 0x1000;
}

/// `ParamAttributes`.
pub mod param {
    pub const IN: u16 = 0x0001;
    pub const OUT: u16 = 0x0002;
    pub const OPTIONAL: u16 = 0x0010;
    pub const HAS_DEFAULT: u16 = 0x1000;
    pub const HAS_MARSHAL: u16 = 0x2000;
}

/// `GenericParamAttributes`.
pub mod generic_param {
    pub const VARIANCE_MASK: u16 = 0x0003;
    pub const COVARIANT: u16 = 0x0001;
    pub const CONTRAVARIANT: u16 = 0x0002;
    pub const REFERENCE_TYPE: u16 = 0x0004;
    pub const NOT_NULLABLE_VALUE_TYPE: u16 = 0x0008;
    pub const DEFAULT_CONSTRUCTOR: u16 = 0x0010;
    pub const ALLOW_BYREF_LIKE: u16 = 0x0020;
}

/// `MethodSemanticsAttributes`.
pub mod semantics {
    pub const SETTER: u16 = 0x0001;
    pub const GETTER: u16 = 0x0002;
    pub const OTHER: u16 = 0x0004;
}

/// `PInvokeAttributes`.
pub mod pinvoke {
    pub const NO_MANGLE: u16 = 0x0001;
    pub const CHAR_SET_MASK: u16 = 0x0006;
    pub const CHAR_SET_UNICODE: u16 = 0x0004;
    pub const SUPPORTS_LAST_ERROR: u16 = 0x0040;
    pub const CONVENTION_MASK: u16 = 0x0700;
    pub const CONVENTION_FASTCALL: u16 = 0x0500;
}
