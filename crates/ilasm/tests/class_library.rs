//! Lists parts of the installed class library, whole and damaged.

use cilica_ilasm::{MethodPattern, Options, Summary, disassemble};
use cilica_metadata::{Image, Table};

fn read(assembly: &str) -> Vec<u8> {
    std::fs::read(cilica_host::Framework::find().unwrap().directory.join(assembly)).unwrap()
}

fn list(image: &Image, pattern: Option<&str>) -> (String, Summary) {
    let mut text = Vec::new();
    let summary = disassemble(
        image,
        Options { pattern: pattern.map(MethodPattern::new).as_ref(), ..Options::default() },
        &mut text,
    )
    .unwrap();
    (String::from_utf8(text).unwrap(), summary)
}

#[test]
fn lists_every_method_of_corelib() {
    let bytes = read("System.Private.CoreLib.dll");
    let image = Image::parse(&bytes).unwrap();
    let (text, summary) = list(&image, None);
    assert!(summary.damage.is_empty(), "{:?}", summary.damage);
    assert_eq!(summary.methods, image.metadata().row_count(Table::MethodDef) as usize);
    assert!(text.contains(".field public static literal int32 MaxValue = int32(2147483647)"));
    assert!(text.contains(r#"pinvokeimpl("libSystem.Native" as "SystemNative_Write""#));
}

#[test]
fn resolves_the_names_in_a_generic_method() {
    let bytes = read("System.Private.CoreLib.dll");
    let (text, summary) = list(&Image::parse(&bytes).unwrap(), Some("List::Add"));
    assert_eq!(summary.methods, 1);
    assert!(text.contains("instance void Add(!T item) cil managed"), "{text}");
    assert!(text.contains("} // end of method System.Collections.Generic.List`1::Add"), "{text}");
    assert!(text.contains("ldfld      !0[] class System.Collections.Generic.List`1<!T>::_items"), "{text}");
}

#[test]
fn damage_is_reported_and_never_a_panic() {
    let original = read("System.Collections.NonGeneric.dll");
    let metadata = original.windows(4).position(|window| window == b"BSJB").unwrap();
    let mut reported = 0;
    for position in (metadata..metadata + 20_000).step_by(199) {
        let mut bytes = original.clone();
        bytes[position..position + 6].iter_mut().for_each(|byte| *byte ^= 0xA7);
        reported += Image::parse(&bytes).map_or(1, |image| list(&image, None).1.damage.len().min(1));
    }
    assert!(reported > 10, "{reported}");
}
