//! ILAsm text, and the PDBs that go with it.

use std::sync::LazyLock;

use cilica_harness::{Build, Compiler, files_under, repository};
use cilica_ilasm::{Assembled, Diagnostic, Options, Source, assemble, decode_text, disassemble};
use cilica_metadata::Image;
use cilica_metadata::pdb::Symbols;

use crate::Seeds;

fn build(text: &str) -> Result<Assembled, Vec<Diagnostic>> {
    assemble(&Source { wants_pdb: true, reads_files: false, ..Source::new(text, "a.il".as_ref(), "a.dll".as_ref()) })
}

fn list(image: &[u8], symbols: &Symbols) {
    let image = Image::parse(image).expect("an image from the assembler");
    disassemble(&image, Options { symbols: Some(symbols), ..Options::default() }, &mut std::io::sink())
        .expect("a sink");
}

/// What is assembled must be readable, and an error must be in the text.
pub fn ilasm(bytes: &[u8]) -> bool {
    let text = decode_text(bytes.to_vec());
    match build(&text) {
        Ok(Assembled { image, pdb, .. }) => {
            list(&image, &Symbols::read(&pdb.expect("asked for")).expect("a PDB from the assembler"));
            true
        }
        Err(errors) => {
            assert!(errors.iter().all(|error| error.line <= text.lines().count() + 1), "{errors:?}");
            false
        }
    }
}

pub fn listings() -> Seeds {
    let files = [
        files_under(&repository().join("tests/programs/il"))?,
        files_under(&repository().join("crates/cilica/tests"))?,
    ];
    let listings = files.concat().into_iter().filter(|path| path.extension().is_some_and(|it| it == "il"));
    Ok(listings.map(std::fs::read).collect::<Result<_, _>>()?)
}

/// Read, and then used for an assembly that it need not fit.
pub fn pdb(bytes: &[u8]) -> bool {
    const TEXT: &str =
        ".method static void A() { .locals (int32, int8) ldloc.1 stloc.0 nop ret } .method void B() { ret }";
    static IMAGE: LazyLock<Vec<u8>> = LazyLock::new(|| build(TEXT).expect("sound text").image);
    Symbols::read(bytes).map(|symbols| list(&IMAGE, &symbols)).is_ok()
}

pub fn pdbs() -> Seeds {
    let source = repository().join("tests/programs/core/exception_order.cs");
    let compiled = std::fs::read(Compiler::find()?.compile(&source, Build::Debug)?.with_extension("pdb"))?;
    Ok(listings()?.into_iter().filter_map(|text| build(&decode_text(text)).ok()?.pdb).chain([compiled]).collect())
}
