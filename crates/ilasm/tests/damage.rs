//! Damaged text and PDBs, and input past the limits: an error or an answer, and never a panic.

use cilica_harness::{damage_bytes, damage_text, files_under, repository};
use cilica_ilasm::{Assembled, Diagnostic, Options, Source, assemble, disassemble};
use cilica_metadata::Image;
use cilica_metadata::pdb::Symbols;

/// `DAMAGE_SEEDS` makes a longer run.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("DAMAGE_SEEDS").map_or(100, |count| count.parse().unwrap())
}

fn texts() -> Vec<String> {
    let files = ["tests/programs/il", "crates/cilica/tests"]
        .into_iter()
        .flat_map(|it| files_under(&repository().join(it)).unwrap());
    files
        .filter(|path| path.extension().is_some_and(|it| it == "il"))
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect()
}

fn build(text: &str) -> Result<Assembled, Vec<Diagnostic>> {
    assemble(&Source { wants_pdb: true, ..Source::new(text, "a.il".as_ref(), "a.dll".as_ref()) })
}

fn list(image: &[u8], symbols: Option<&Symbols>) -> Option<String> {
    let mut text = Vec::new();
    let summary =
        disassemble(&Image::parse(image).unwrap(), Options { symbols, ..Options::default() }, &mut text).unwrap();
    summary.damage.is_empty().then(|| String::from_utf8(text).unwrap())
}

#[test]
fn damaged_text_is_refused_or_gives_a_sound_image() {
    let mut refused = 0;
    for (text, seed) in texts().iter().flat_map(|text| seeds().map(move |seed| (text, seed))) {
        let text = damage_text(text, seed);
        match build(&text) {
            Ok(assembled) => drop(list(&assembled.image, Some(&Symbols::read(&assembled.pdb.unwrap()).unwrap()))),
            Err(errors) => {
                assert!(errors.iter().all(|error| error.line <= text.lines().count() + 1), "{errors:?}");
                refused += 1;
            }
        }
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn invalid_code_keeps_its_listing() {
    for text in texts() {
        let Some(first) = list(&build(&text).unwrap().image, None) else { continue };
        assert_eq!(list(&build(&first).unwrap().image, None), Some(first));
    }
}

#[test]
fn an_interface_is_repeated_within_a_list_but_not_across_parts() {
    let mentions = |text: &str| list(&build(text).unwrap().image, None).unwrap().matches("System.IDisposable").count();
    let interface = "[System.Runtime]System.IDisposable";
    assert_eq!(mentions(&format!(".class C implements {interface}, {interface} {{}}")), 2);
    assert_eq!(mentions(&format!(".class C implements {interface} {{}}\n").repeat(2)), 1);
}

#[test]
fn a_damaged_pdb_is_refused_or_listed() {
    let mut refused = 0;
    for assembled in texts().iter().map(|text| build(text).unwrap()) {
        for seed in seeds() {
            match Symbols::read(&damage_bytes(assembled.pdb.as_ref().unwrap(), seed)) {
                Ok(symbols) => drop(list(&assembled.image, Some(&symbols))),
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn text_past_a_limit_is_refused() {
    let doubling: String = (0..40).map(|n| format!(".typedef class P<T{n}, T{n}> as T{}\n", n + 1)).collect();
    for (text, cause) in [
        (".class C {".repeat(100_000), "nested more than"),
        (format!(".method void M() {}", "{".repeat(100_000)), "nested more than"),
        (format!(".class C {{ .field {}", "class C<".repeat(100_000)), "nested more than"),
        (format!(".field int32{} f", "[]".repeat(100_000)), "too many suffixes"),
        (".data int64 [0x7FFFFFFF]".to_owned(), "larger than"),
        (".data { int8 [0x9000000], int8 [0x9000000] }".to_owned(), "larger than"),
        ("#define A \"A\" A".to_owned(), "nested too deeply"),
        (doubling, "too much text"),
    ] {
        let errors = build(&text).err().expect(cause);
        assert!(errors[0].message.contains(cause), "{}", errors[0]);
    }
}
