//! The keywords for flag bits and element types.

use cilica_metadata::ElementType;
use cilica_metadata::flags::{access, field, generic_param, method, method_impl, param, pinvoke, type_def};

/// The words whose bits are all set in `flags`, each followed by a space.
fn words<T: Into<u32> + Copy>(flags: T, table: &[(T, &str)]) -> String {
    let is_set = |bits: T| flags.into() & bits.into() == bits.into();
    table.iter().filter(|(bits, _)| is_set(*bits)).flat_map(|(_, word)| [word, " "]).collect()
}

fn member_access(flags: u16) -> String {
    let names = ["privatescope", "private", "famandassem", "assembly", "family", "famorassem", "public", "access(7)"];
    format!("{} ", names[usize::from(flags & access::MASK)])
}

pub fn type_flags(flags: u32) -> String {
    use type_def::*;
    let visibility = [
        "private ",
        "public ",
        "nested public ",
        "nested private ",
        "nested family ",
        "nested assembly ",
        "nested famandassem ",
        "nested famorassem ",
    ];
    let table = [
        (INTERFACE, "interface"),
        (SEQUENTIAL_LAYOUT, "sequential"),
        (EXPLICIT_LAYOUT, "explicit"),
        (UNICODE, "unicode"),
        (AUTO_CHAR, "autochar"),
        (ABSTRACT, "abstract"),
        (SEALED, "sealed"),
        (SPECIAL_NAME, "specialname"),
        (RUNTIME_SPECIAL_NAME, "rtspecialname"),
        (IMPORT, "import"),
        (SERIALIZABLE, "serializable"),
        (BEFORE_FIELD_INIT, "beforefieldinit"),
    ];
    visibility[(flags & VISIBILITY_MASK) as usize].to_owned() + &words(flags, &table)
}

pub fn field_flags(flags: u16) -> String {
    use field::*;
    let table = [
        (STATIC, "static"),
        (INIT_ONLY, "initonly"),
        (LITERAL, "literal"),
        (NOT_SERIALIZED, "notserialized"),
        (SPECIAL_NAME, "specialname"),
        (RUNTIME_SPECIAL_NAME, "rtspecialname"),
    ];
    member_access(flags) + &words(flags, &table)
}

pub fn method_flags(flags: u16) -> String {
    use method::*;
    let table = [
        (HIDE_BY_SIG, "hidebysig"),
        (SPECIAL_NAME, "specialname"),
        (RUNTIME_SPECIAL_NAME, "rtspecialname"),
        (STATIC, "static"),
        (NEW_SLOT, "newslot"),
        (STRICT, "strict"),
        (ABSTRACT, "abstract"),
        (VIRTUAL, "virtual"),
        (FINAL, "final"),
        (REQUIRE_SECURITY_OBJECT, "reqsecobj"),
    ];
    member_access(flags) + &words(flags, &table)
}

pub fn implementation_flags(flags: u16) -> String {
    use method_impl::*;
    let code = ["cil", "native", "optil", "runtime"][usize::from(flags & CODE_TYPE_MASK)];
    let management = if flags & UNMANAGED == 0 { "managed" } else { "unmanaged" };
    let table = [
        (INTERNAL_CALL, "internalcall"),
        (NO_INLINING, "noinlining"),
        (FORWARD_REF, "forwardref"),
        (SYNCHRONIZED, "synchronized"),
        (NO_OPTIMIZATION, "nooptimization"),
        (PRESERVE_SIG, "preservesig"),
        (AGGRESSIVE_INLINING, "aggressiveinlining"),
        (AGGRESSIVE_OPTIMIZATION, "aggressiveoptimization"),
        (ASYNC, "async"),
    ];
    format!("{code} {management} {}", words(flags, &table)).trim_end().to_owned()
}

pub fn pinvoke_flags(flags: u16) -> String {
    use pinvoke::*;
    let characters = ["", "ansi ", "unicode ", "autochar "][usize::from(flags & CHAR_SET_MASK) >> 1];
    let conventions = ["", "winapi", "cdecl", "stdcall", "thiscall", "fastcall", "", ""];
    let convention = conventions[usize::from(flags & CONVENTION_MASK) >> 8];
    words(flags, &[(NO_MANGLE, "nomangle"), (SUPPORTS_LAST_ERROR, "lasterr")]) + characters + convention
}

pub fn parameter_flags(flags: u16) -> String {
    words(flags, &[(param::IN, "[in]"), (param::OUT, "[out]"), (param::OPTIONAL, "[opt]")])
}

pub fn generic_parameter_flags(flags: u16) -> String {
    use generic_param::*;
    let table = [
        (COVARIANT, "+"),
        (CONTRAVARIANT, "-"),
        (REFERENCE_TYPE, "class"),
        (NOT_NULLABLE_VALUE_TYPE, "valuetype"),
        (ALLOW_BYREF_LIKE, "byreflike"),
        (DEFAULT_CONSTRUCTOR, ".ctor"),
    ];
    words(flags, &table)
}

pub fn simple_type(element: ElementType) -> Option<&'static str> {
    Some(match element {
        ElementType::Void => "void",
        ElementType::Boolean => "bool",
        ElementType::Char => "char",
        ElementType::I1 => "int8",
        ElementType::U1 => "uint8",
        ElementType::I2 => "int16",
        ElementType::U2 => "uint16",
        ElementType::I4 => "int32",
        ElementType::U4 => "uint32",
        ElementType::I8 => "int64",
        ElementType::U8 => "uint64",
        ElementType::R4 => "float32",
        ElementType::R8 => "float64",
        ElementType::I => "native int",
        ElementType::U => "native uint",
        ElementType::String => "string",
        ElementType::Object => "object",
        ElementType::TypedByref => "typedref",
        _ => return None,
    })
}
