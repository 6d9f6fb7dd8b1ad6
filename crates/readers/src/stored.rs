//! What cilica writes for a later run: profiles, recordings and packs of code.

use std::io::Cursor;
use std::sync::LazyLock;

use cilica_cache::profile_file::{MethodName, MethodProfile, ProfileFile, Seen, Site, TypeName, il_hash};
use cilica_cache::{Flavor, Kind, Lookup, NameWriter, Pack, PackWriter};
use cilica_jit_api::baseline_code::BaselineOptions;
use cilica_jit_api::recording::{self, Archive, Request, Transcript};
use cilica_jit_env::{Env, Environment, method_id};
use cilica_types::{Method, TypeSystem};

use crate::Seeds;
use crate::system::with_system;

fn some_methods(types: &TypeSystem) -> Vec<Method> {
    let list = types.corelib_type("System.Collections.Generic", "List`1").expect("a type of CoreLib");
    let list = types.int32().vector().and_then(|element| list.instantiate(&[element])).expect("an instantiation");
    list.methods().filter(|method| !method.is_generic_definition()).take(12).collect()
}

/// What is accepted must be found in the class library or not, and must be written as it will be read.
pub fn profile(bytes: &[u8]) -> bool {
    let (mut file, mut copy) = (ProfileFile::default(), ProfileFile::default());
    if file.merge_text(bytes).is_err() {
        return false;
    }
    with_system(|types| file.methods().iter().for_each(|profile| _ = profile.find(types).map(|it| file.get(it))));
    copy.merge_text(file.to_text().as_bytes()).expect("a profile that was just written");
    assert_eq!(copy.methods().len(), file.methods().len());
    true
}

pub fn profiles() -> Seeds {
    let text = |method: Method| {
        let (name, mut file) = (MethodName::of(method)?, ProfileFile::default());
        let seen = vec![(Seen::Type(TypeName::of(method.owner())?), 7), (Seen::Method(name.clone()), 1)];
        let sites = vec![Site { offset: 2, index: 1, counts: vec![3, 4], seen }];
        let il = il_hash(method)?;
        file.add(MethodProfile { method: name, il, calls: 9, hot: true, loops: vec![5], sites, failed: Vec::new() });
        Some(file.to_text().into_bytes())
    };
    Ok(with_system(|types| some_methods(types).into_iter().filter_map(text).collect()))
}

/// As a whole file, and as the contents of one with a checksum that fits. Replaying trusts the answers that pass.
pub fn recording(bytes: &[u8]) -> bool {
    let _ = recording::read(bytes);
    recording::read_compilations(bytes).map(|compilations| drop(Archive::new(&compilations))).is_ok()
}

pub fn recordings() -> Seeds {
    let record = |method: Method| {
        let (environment, transcript, id) =
            (Environment::new(method.system()), Transcript::default(), method_id(method));
        let options = BaselineOptions { count: true, instrument: true };
        let body = transcript.with_facts(&Env::new(&environment), |facts| cilica_jit_import::import(facts, id));
        let code = body.map(|body| cilica_jit_baseline::compile(&body, options));
        let mut file = Cursor::new(Vec::new());
        let mut writer = recording::Writer::new(&mut file)?;
        writer.append(&transcript.finish(method.to_string(), Request::Baseline { method: id, options }, &code))?;
        Ok(file.into_inner().split_off(recording::HEADER_BYTES as usize))
    };
    with_system(|types| some_methods(types).into_iter().map(record).collect())
}

fn flavor() -> Flavor {
    Flavor::new(&[]).expect("a program with a build id")
}

fn entries(types: &TypeSystem) -> impl Iterator<Item = (Kind, NameWriter, Vec<u8>)> {
    let kinds = [Kind::Baseline, Kind::Baseline, Kind::Optimized, Kind::Profile].into_iter().cycle();
    let entry = |(kind, method): (Kind, Method)| {
        (kind, NameWriter::for_method(method).expect("a lasting method"), method.to_string().into_bytes())
    };
    kinds.zip(some_methods(types)).map(entry)
}

/// A pack fits only the build that wrote it, so the input is a list of changes to one: two bytes of offset and one to
/// add there, and perhaps a last byte or two that cut it short. Whatever is then found must be what was stored.
pub fn cache(bytes: &[u8]) -> bool {
    static PACK: LazyLock<Vec<u8>> = LazyLock::new(|| {
        with_system(|types| {
            let mut writer = PackWriter::new(types, flavor(), None, None).expect("an unchanged CoreLib");
            entries(types).for_each(|(kind, key, text)| _ = writer.add(kind, &key, 0, text.clone(), text.into()));
            writer.to_bytes(3)
        })
    });
    let (mut pack, (changes, cut)) = (PACK.clone(), bytes.as_chunks());
    for &[low, high, step] in changes {
        let byte = &mut pack[usize::from(u16::from_le_bytes([low, high])) % PACK.len()];
        *byte = byte.wrapping_add(step);
    }
    pack.truncate(cut.iter().fold(PACK.len(), |length, &share| length * usize::from(share) / 255));
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, pack).expect("room for it");
    with_system(|types| {
        let Some(pack) = Pack::open(file.path(), None, flavor(), types) else { return false };
        let is_found = |(kind, key, text): (Kind, NameWriter, Vec<u8>)| {
            let Lookup::Found(entry) = pack.find(kind, &key) else { return false };
            assert_eq!((entry.head.read().0, &entry.code[..]), (&text[..], &text[..]));
            true
        };
        entries(types).map(is_found).fold(true, |all, one| all & one)
    })
}

pub fn pack_changes() -> Seeds {
    Ok((1..20).map(|count| (0..count).flat_map(|index| [index * 11, index / 2, 0]).collect()).collect())
}
