//! Whole assemblies, the blobs in them, and their deltas.

use std::fs;

use cilica_harness::{Build, Compiler, Program, repository};
use cilica_ilasm::{Options, disassemble};
use cilica_metadata::{Blob, ElementType, Error, Image, Table, Token, attribute};
use cilica_types::{Context, Known, Module, NameFormat, SignatureReader, Type};

use crate::Seeds;
use crate::code::compile_instances;
use crate::system::with_system;

/// The PE container, every table, and every blob and body, as `cilica disasm` reads them.
pub fn metadata(bytes: &[u8]) -> bool {
    let Ok(image) = Image::parse(bytes) else { return false };
    image.debug_entries();
    disassemble(&image, Options::default(), &mut std::io::sink()).is_ok_and(|summary| summary.damage.is_empty())
}

/// Loading, verifying and compiling all of an assembly.
pub fn types(bytes: &[u8]) -> bool {
    with_system(|types| types.default_context().load_from_bytes(bytes).map(use_everything).is_ok())
}

fn use_everything(module: Module) {
    cilica_verify::verify_assembly(module).iter().for_each(|finding| drop(finding.to_string()));
    for row in 1..=module.metadata().row_count(Table::TypeDef) {
        let Ok(ty) = module.resolve_type(Token::new(Table::TypeDef, row), Context::EMPTY) else { continue };
        if describe(ty).is_ok() {
            (0..ty.slot_count()).for_each(|slot| drop(ty.resolve_virtual_slot(slot)));
            let declared = ty.interfaces().into_iter().flatten().flat_map(|interface| interface.methods());
            declared.filter(|method| method.is_virtual()).for_each(|method| drop(ty.find_implementation(method)));
        }
        ty.methods().for_each(|method| _ = compile_instances(method));
    }
}

fn describe(ty: Type) -> cilica_types::Result<()> {
    ty.format_name(NameFormat::FULL);
    ty.shape()?;
    if ty.is_type_desc() { Ok(()) } else { ty.complete().map(drop) }
}

/// The test programs that are written in IL, and some small ones in C#.
pub fn images() -> Seeds {
    const CSHARP: [&str; 5] = ["/structs", "/static_abstract", "/variance", "/function_pointers", "/spans_and_ref"];
    let compiler = Compiler::find()?;
    let is_wanted = |it: &&Program| {
        it.name.starts_with("il") || CSHARP.iter().any(|name| it.source.to_string_lossy().contains(name))
    };
    Program::tests()?
        .iter()
        .filter(is_wanted)
        .map(|it| Ok(fs::read(compiler.compile(&it.source, Build::Release)?)?))
        .collect()
}

/// One blob, read as each kind of signature with CoreLib's tokens, and as a custom attribute's named arguments.
pub fn signatures(bytes: &[u8]) -> bool {
    let _ = Blob::new(bytes).skip_type();
    let named = attribute::arguments(bytes).and_then(|mut blob| {
        let count = blob.named_argument_count()?;
        (0..count).try_for_each(|_| blob.named_argument::<Error>(&mut |_| Ok(ElementType::I4)).map(drop))
    });
    with_system(|types| {
        let arguments = [types.string(), types.int32(), types.known(Known::Byte).expect("a primitive"), types.object()];
        let context = Context { type_arguments: &arguments, method_arguments: &arguments };
        let reader = || SignatureReader::new(types.corelib(), context, bytes);
        let readings = [
            reader().read_method().map(|signature| [signature.params, &[signature.ret]].concat()),
            reader().read_locals().map(|locals| locals.iter().map(|local| local.ty).collect()),
            reader().read_field().map(|ty| vec![ty]),
            reader().read_type().map(|ty| vec![ty]),
        ];
        readings.iter().flatten().flatten().for_each(|&ty| drop(describe(ty)));
        named.is_ok() || readings.iter().any(Result::is_ok)
    })
}

pub fn signature_blobs() -> Seeds {
    let blobs: Vec<Vec<u8>> = with_system(|types| {
        let metadata = types.corelib().metadata();
        let specifications = metadata.type_specs().map(|row| row.signature());
        let members = metadata.member_refs().map(|row| row.signature());
        let blobs = specifications.chain(members).chain(metadata.stand_alone_sigs().map(|row| row.signature()));
        let values = metadata.custom_attributes().map(|row| row.value()).filter(|value| value.get(4) == Some(&0x54));
        blobs.chain(values).step_by(101).map(<[u8]>::to_vec).collect()
    });
    Ok(blobs.into_iter().filter(|blob| signatures(blob)).collect())
}

/// The parts of a [`delta`]'s input are told apart by this, so that changing one's length leaves the others whole.
const SEPARATOR: &[u8] = b"<next part>";

/// An assembly, and then the metadata and the IL of each of its deltas.
pub fn delta(bytes: &[u8]) -> bool {
    let mut rest = Some(bytes);
    let mut parts = std::iter::from_fn(|| {
        let bytes = rest?;
        let end = bytes.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        rest = end.map(|end| &bytes[end + SEPARATOR.len()..]);
        Some(&bytes[..end.unwrap_or(bytes.len())])
    });
    with_system(|types| {
        types.allow_edits();
        let module = parts.next().and_then(|image| types.default_context().load_from_bytes(image).ok());
        let Some(module) = module.filter(|module| module.is_modifiable()) else { return false };
        // The first delta meets types that are not loaded, and the others some that are.
        while let Some((metadata, code)) = parts.next().zip(parts.next()) {
            let before = module.image();
            if module.apply_update(metadata, code).is_err() {
                assert!(std::ptr::eq(before, module.image()), "a refused delta has changed the module");
                return false;
            }
            use_everything(module);
        }
        true
    })
}

pub fn deltas() -> Seeds {
    let folder = tempfile::tempdir()?;
    Compiler::find()?.compile_with_deltas(&repository().join("crates/readers/src/growing.cs"), &[], folder.path())?;
    let parts =
        ["dll", "1.meta", "1.il", "2.meta", "2.il"].map(|part| fs::read(folder.path().join(format!("growing.{part}"))));
    Ok(vec![parts.into_iter().collect::<Result<Vec<_>, _>>()?.join(SEPARATOR)])
}
