//! The keywords for flag bits and types, for both directions.

use cilica_metadata::ElementType;

/// A phrase, the bits that it decides, and their value. Phrases after a list's first for the same
/// value are only read.
pub type Keyword = (&'static str, u32, u32);

const fn bit(phrase: &'static str, bit: u32) -> Keyword {
    (phrase, bit, bit)
}

/// The phrases that describe `flags`, each followed by a space.
pub fn describe(flags: impl Into<u32>, table: &[Keyword]) -> String {
    let (flags, mut described, mut text) = (flags.into(), 0, String::new());
    for &(phrase, mask, value) in table {
        if flags & mask == value && mask & !described != 0 {
            described |= mask;
            text.extend([phrase, " "]);
        }
    }
    text
}

#[rustfmt::skip]
pub const TYPE: &[Keyword] = &[
    bit("interface", 0x20),
    ("private", 7, 0), ("public", 7, 1), ("nested public", 7, 2), ("nested private", 7, 3), ("nested family", 7, 4),
    ("nested assembly", 7, 5), ("nested famandassem", 7, 6), ("nested famorassem", 7, 7),
    ("auto", 0x18, 0), ("sequential", 0x18, 8), ("explicit", 0x18, 0x10),
    ("ansi", 0x3_0000, 0), ("unicode", 0x3_0000, 0x1_0000), ("autochar", 0x3_0000, 0x2_0000),
    bit("abstract", 0x80), bit("sealed", 0x100), bit("specialname", 0x400), bit("rtspecialname", 0x800),
    bit("import", 0x1000), bit("serializable", 0x2000), bit("windowsruntime", 0x4000), bit("beforefieldinit", 0x10_0000),
];

pub const EXPORTED_TYPE: &[Keyword] =
    &[bit("forwarder", 0x20_0000), ("public", 7, 1), ("nested public", 7, 2), ("private", 0, 0)];

#[rustfmt::skip]
pub const ACCESS: &[Keyword] = &[
    ("privatescope", 7, 0), ("private", 7, 1), ("famandassem", 7, 2), ("assembly", 7, 3), ("family", 7, 4),
    ("famorassem", 7, 5), ("public", 7, 6), ("compilercontrolled", 7, 0),
];

#[rustfmt::skip]
pub const FIELD: &[Keyword] = &[
    bit("static", 0x10), bit("initonly", 0x20), bit("literal", 0x40), bit("notserialized", 0x80),
    bit("specialname", 0x200), bit("rtspecialname", 0x400),
];

#[rustfmt::skip]
pub const METHOD: &[Keyword] = &[
    bit("hidebysig", 0x80), bit("specialname", 0x800), bit("rtspecialname", 0x1000), bit("static", 0x10),
    bit("newslot", 0x100), bit("strict", 0x200), bit("abstract", 0x400), bit("virtual", 0x40), bit("final", 0x20),
    bit("unmanagedexp", 8), bit("reqsecobj", 0x8000),
];

#[rustfmt::skip]
pub const IMPLEMENTATION: &[Keyword] = &[
    ("cil", 3, 0), ("native", 3, 1), ("optil", 3, 2), ("runtime", 3, 3), ("il", 3, 0), ("managed", 4, 0), ("unmanaged", 4, 4),
    bit("internalcall", 0x1000), bit("noinlining", 8), bit("forwardref", 0x10), bit("synchronized", 0x20),
    bit("nooptimization", 0x40), bit("preservesig", 0x80), bit("aggressiveinlining", 0x100),
    bit("aggressiveoptimization", 0x200), bit("async", 0x2000),
];

#[rustfmt::skip]
pub const PINVOKE: &[Keyword] = &[
    bit("nomangle", 1), ("ansi", 6, 2), ("unicode", 6, 4), ("autochar", 6, 6), bit("lasterr", 0x40),
    ("winapi", 0x700, 0x100), ("cdecl", 0x700, 0x200), ("stdcall", 0x700, 0x300), ("thiscall", 0x700, 0x400),
    ("fastcall", 0x700, 0x500), ("platformapi", 0x700, 0x100), ("bestfit : on", 0x30, 0x10), ("bestfit : off", 0x30, 0x20),
    ("charmaperror : on", 0x3000, 0x1000), ("charmaperror : off", 0x3000, 0x2000),
];

pub const PARAMETER: &[Keyword] =
    &[bit("[ in ]", 1), bit("[ out ]", 2), bit("[ lcid ]", 4), bit("[ retval ]", 8), bit("[ opt ]", 0x10)];

pub const GENERIC_PARAMETER: &[Keyword] =
    &[bit("+", 1), bit("-", 2), bit("class", 4), bit("valuetype", 8), bit("byreflike", 0x20), bit(".ctor", 0x10)];

/// Of properties and events.
pub const SPECIAL: &[Keyword] = &[bit("specialname", 0x200), bit("rtspecialname", 0x400)];

pub const ACCESSOR: &[Keyword] =
    &[bit(".set", 1), bit(".get", 2), bit(".other", 4), bit(".addon", 8), bit(".removeon", 0x10), bit(".fire", 0x20)];

#[rustfmt::skip]
pub const CONVENTION: &[Keyword] = &[
    bit("instance", 0x20), bit("explicit", 0x40), ("unmanaged cdecl", 15, 1), ("unmanaged stdcall", 15, 2),
    ("unmanaged thiscall", 15, 3), ("unmanaged fastcall", 15, 4), ("vararg", 15, 5), ("unmanaged", 15, 9), ("default", 0, 0),
];

#[rustfmt::skip]
pub const ASSEMBLY: &[Keyword] = &[
    bit("retargetable", 0x100), bit("windowsruntime", 0x200), ("noplatform", 0x70, 0x70), ("cil", 0x70, 0x10), ("x86", 0x70, 0x20),
    ("amd64", 0x70, 0x40), ("legacy library", 0, 0),
];

pub const RESOURCE: &[Keyword] = &[("public", 7, 1), ("private", 7, 2)];

/// By their numbers, from one.
#[rustfmt::skip]
pub const SECURITY_ACTIONS: [&str; 15] = [
    "request", "demand", "assert", "deny", "permitonly", "linkcheck", "inheritcheck", "reqmin", "reqopt", "reqrefuse",
    "prejitgrant", "prejitdeny", "noncasdemand", "noncaslinkdemand", "noncasinheritance",
];

/// Each with its name in `System`. The first phrase for a type is the one that is written.
#[rustfmt::skip]
pub const SIMPLE_TYPES: &[(&str, ElementType, &str)] = {
    use ElementType::*;
    &[
        ("int32", I4, "Int32"), ("void", Void, "Void"), ("string", String, "String"), ("object", Object, "Object"),
        ("bool", Boolean, "Boolean"), ("char", Char, "Char"), ("int8", I1, "SByte"), ("uint8", U1, "Byte"),
        ("int16", I2, "Int16"), ("uint16", U2, "UInt16"), ("uint32", U4, "UInt32"), ("int64", I8, "Int64"),
        ("uint64", U8, "UInt64"), ("float32", R4, "Single"), ("float64", R8, "Double"), ("native int", I, "IntPtr"),
        ("native uint", U, "UIntPtr"), ("typedref", TypedByref, "TypedReference"), ("unsigned int8", U1, "Byte"),
        ("unsigned int16", U2, "UInt16"), ("unsigned int32", U4, "UInt32"), ("unsigned int64", U8, "UInt64"),
        ("native unsigned int", U, "UIntPtr"), ("refany", TypedByref, "TypedReference"), ("wchar", Char, "Char"),
        ("int", I4, "Int32"), ("uint", U4, "UInt32"), ("float", R4, "Single"), ("double", R8, "Double"),
    ]
};

pub fn simple_type(element: ElementType) -> Option<&'static str> {
    SIMPLE_TYPES.iter().find(|row| row.1 == element).map(|row| row.0)
}

/// The native types of `marshal(...)` that are complete in one byte.
#[rustfmt::skip]
pub const NATIVE_TYPES: &[(&str, u8)] = &[
    ("bool", 2), ("int8", 3), ("uint8", 4), ("int16", 5), ("uint16", 6), ("int32", 7), ("uint32", 8), ("int64", 9),
    ("uint64", 10), ("float32", 11), ("float64", 12), ("currency", 15), ("bstr", 19), ("lpstr", 20), ("lpwstr", 21),
    ("lptstr", 22), ("iunknown", 25), ("idispatch", 26), ("struct", 27), ("interface", 28), ("safearray", 29), ("int", 31),
    ("uint", 32), ("byvalstr", 34), ("ansi bstr", 35), ("tbstr", 36), ("variant bool", 37), ("method", 38), ("as any", 40),
    ("lpstruct", 43), ("error", 45), ("unsigned int8", 4), ("unsigned int16", 6), ("unsigned int32", 8),
    ("unsigned int64", 10), ("unsigned int", 32), ("void", 1), ("variant", 14),
];

/// The element types of `safearray`.
#[rustfmt::skip]
pub const VARIANT_TYPES: &[(&str, u8)] = &[
    ("null", 1), ("int16", 2), ("int32", 3), ("float32", 4), ("float64", 5), ("currency", 6), ("date", 7), ("bstr", 8),
    ("idispatch", 9), ("error", 10), ("bool", 11), ("variant", 12), ("iunknown", 13), ("decimal", 14), ("int8", 16),
    ("uint8", 17), ("uint16", 18), ("uint32", 19), ("int64", 20), ("uint64", 21), ("int", 22), ("uint", 23), ("void", 24),
    ("hresult", 25), ("*", 26), ("safearray", 27), ("carray", 28), ("userdefined", 29), ("lpstr", 30), ("lpwstr", 31),
    ("record", 36), ("filetime", 64), ("blob", 65), ("stream", 66), ("storage", 67), ("streamed_object", 68),
    ("stored_object", 69), ("blob_object", 70), ("cf", 71), ("clsid", 72), ("unsigned int8", 17), ("unsigned int16", 18),
    ("unsigned int32", 19), ("unsigned int64", 21), ("unsigned int", 23),
];

/// Words of the grammar that no table above has.
const OTHERS: &str = "algorithm alignment array at bytearray callconv catch custom enum extends extern false fault field filter \
    finally fixed flags handler implements init marshal modopt modreq nometadata nullref pinned pinvokeimpl property request \
    sysstring tls to true type value with";

/// Whether a name must be quoted so that no assembler takes it for something else.
pub fn is_reserved(word: &str) -> bool {
    static WORDS: std::sync::LazyLock<foldhash::HashSet<&str>> = std::sync::LazyLock::new(|| {
        let flags = [
            TYPE,
            EXPORTED_TYPE,
            ACCESS,
            FIELD,
            METHOD,
            IMPLEMENTATION,
            PINVOKE,
            PARAMETER,
            GENERIC_PARAMETER,
            CONVENTION,
            ASSEMBLY,
        ];
        let phrases = flags.into_iter().flatten().map(|row| row.0).chain(SIMPLE_TYPES.iter().map(|row| row.0));
        let phrases = phrases
            .chain(NATIVE_TYPES.iter().chain(VARIANT_TYPES).map(|row| row.0))
            .chain(SECURITY_ACTIONS)
            .chain([OTHERS]);
        phrases
            .flat_map(str::split_whitespace)
            .chain(cilica_metadata::Opcode::ALL.iter().map(|opcode| opcode.name()))
            .collect()
    });
    WORDS.contains(word)
}
