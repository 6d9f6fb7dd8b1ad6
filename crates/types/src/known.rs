//! The CoreLib types that the runtime treats specially.

use crate::ElementType;
use cilica_abi::convention::Target;
use cilica_abi::value::Scalar;

macro_rules! known_types {
    ($($namespace:literal { $($known:ident $name:literal $(= $element:ident)?),* $(,)? })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Known { $($($known,)*)* }

        impl Known {
            pub(crate) const ALL: &[Self] = &[$($(Self::$known,)*)*];

            /// The namespace and name.
            pub const fn name(self) -> (&'static str, &'static str) {
                match self { $($(Self::$known => ($namespace, $name),)*)* }
            }

            pub(crate) fn from_name(namespace: &str, name: &str) -> Option<Self> {
                match (name, namespace) {
                    $($(($name, $namespace) => Some(Self::$known),)*)*
                    _ => None,
                }
            }

            /// The code that signatures use for this type, if it has one of its own.
            pub const fn element_type(self) -> Option<ElementType> {
                match self {
                    $($($(Self::$known => Some(ElementType::$element),)?)*)*
                    _ => None,
                }
            }

            pub const fn from_element_type(element: ElementType) -> Option<Self> {
                match element {
                    $($($(ElementType::$element => Some(Self::$known),)?)*)*
                    _ => None,
                }
            }
        }
    };
}

known_types! {
    "System" {
        Object "Object" = Object, String "String" = String, Void "Void" = Void, Boolean "Boolean" = Boolean,
        Char "Char" = Char, SByte "SByte" = I1, Byte "Byte" = U1, Int16 "Int16" = I2, UInt16 "UInt16" = U2,
        Int32 "Int32" = I4, UInt32 "UInt32" = U4, Int64 "Int64" = I8, UInt64 "UInt64" = U8, Single "Single" = R4,
        Double "Double" = R8, IntPtr "IntPtr" = I, UIntPtr "UIntPtr" = U, TypedReference "TypedReference" = TypedByref,
        ValueType "ValueType", Enum "Enum", Array "Array", Nullable "Nullable`1", Delegate "Delegate",
        MulticastDelegate "MulticastDelegate", Exception "Exception", Type "Type", RuntimeType "RuntimeType",
        RuntimeTypeHandle "RuntimeTypeHandle", RuntimeMethodHandle "RuntimeMethodHandle",
        RuntimeFieldHandle "RuntimeFieldHandle", RuntimeArgumentHandle "RuntimeArgumentHandle",
        Span "Span`1", ReadOnlySpan "ReadOnlySpan`1", Int128 "Int128", UInt128 "UInt128",
        WeakReference "WeakReference", GenericWeakReference "WeakReference`1", SzArrayHelper "SZArrayHelper",
    }
    "System.Collections.Generic" {
        IEnumerable "IEnumerable`1", ICollection "ICollection`1", IList "IList`1",
        IReadOnlyCollection "IReadOnlyCollection`1", IReadOnlyList "IReadOnlyList`1",
    }
    "System.Numerics" { Vector "Vector`1" }
    "System.Runtime.ConstrainedExecution" { CriticalFinalizerObject "CriticalFinalizerObject" }
    "System.Runtime.InteropServices" { IDynamicInterfaceCastable "IDynamicInterfaceCastable" }
    "System.Runtime.Intrinsics" { Vector128 "Vector128`1", Vector256 "Vector256`1", Vector512 "Vector512`1" }
}

impl Known {
    /// One of the generic interfaces that every `T[]` implements without listing them.
    pub(crate) const fn is_vector_interface(self) -> bool {
        matches!(
            self,
            Self::IEnumerable | Self::ICollection | Self::IList | Self::IReadOnlyCollection | Self::IReadOnlyList
        )
    }

    /// The register that holds the whole value. `Vector<T>` takes its size from this, not its fields.
    pub(crate) fn vector(self, sets: crate::InstructionSets) -> Option<Scalar> {
        match self {
            Self::Vector128 => Some(Scalar::V128),
            Self::Vector256 if sets.target == Target::X64 => Some(Scalar::V256),
            Self::Vector512 if sets.has_avx512() => Some(Scalar::V512),
            Self::Vector => Some([Scalar::V128, Scalar::V256, Scalar::V512][usize::from(sets.vector_bytes / 32)]),
            _ => None,
        }
    }

    /// The alignment that the platform's ABI gives the native counterpart, where fields do not imply it.
    pub(crate) const fn alignment(self) -> Option<u32> {
        match self {
            Self::Int128 | Self::UInt128 | Self::Vector128 => Some(16),
            Self::Vector256 => Some(32),
            Self::Vector512 => Some(64),
            _ => None,
        }
    }
}
