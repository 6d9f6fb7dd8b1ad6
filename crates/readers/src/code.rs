//! Method bodies, through the verifier, the importer and both compilers.

use std::sync::LazyLock;

use cilica_jit_api::baseline_code::BaselineOptions;
use cilica_jit_api::optimized_code::OptimizeRequest;
use cilica_jit_api::slot_ir::{Body, Op, OpIndex};
use cilica_jit_env::method_id;
use cilica_metadata::{Image, Table, Token};
use cilica_types::{Context, Method, Type};

use crate::Seeds;
use crate::system::{LIBRARY, with_system};
use crate::unrun::Unrun;

/// Assemblies that lend their tokens and signatures. Between them they have generics, pointers, spans and handlers.
static HOSTS: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    ["System.Collections.Concurrent.dll", "System.IO.Pipes.dll", "System.Formats.Asn1.dll"]
        .map(|name| std::fs::read(LIBRARY.0.with_file_name(name)).expect("an assembly of the class library"))
});

/// A byte that picks an assembly, two for one of its MethodDef rows, and a body with its header to put in that method.
pub fn il(bytes: &[u8]) -> bool {
    let [host, low, high, ref body @ ..] = *bytes else { return false };
    let (mut file, row) = (HOSTS[usize::from(host) % HOSTS.len()].clone(), u16::from_le_bytes([low, high]).into());
    let Some(place) = room_for_body(&file, row).filter(|place| body.len() <= place.len()) else { return false };
    file[place][..body.len()].copy_from_slice(body);
    with_system(|types| {
        let module = types.new_context(types.permanent()).load_from_bytes(&file).expect("only a body has changed");
        let method =
            module.resolve_method(Token::new(Table::MethodDef, row), Context::EMPTY).expect("a row that exists");
        cilica_verify::verify_method(method).iter().for_each(|finding| drop(finding.to_string()));
        let instances = compile_instances(method);
        instances.iter().for_each(|(instance, body)| optimize(*instance, body));
        !instances.is_empty()
    })
}

/// From the method's body up to the end of the last one.
fn room_for_body(file: &[u8], row: u32) -> Option<std::ops::Range<usize>> {
    let image = Image::parse(file).ok()?;
    let (own, all) = (image.metadata().method_def(row).ok()?.rva(), image.metadata().method_defs());
    let offset = |rva| Some(image.data_at(rva).ok()?.as_ptr().addr() - file.as_ptr().addr());
    let (start, metadata) = (offset(own)?, image.metadata().root().as_ptr().addr() - file.as_ptr().addr());
    let end = offset(all.map(|it| it.rva()).max()?)?;
    Some(start..if metadata > start { end.min(metadata) } else { end })
}

pub fn bodies() -> Seeds {
    let mut seeds = Vec::new();
    for (host, file) in (0..).zip(&*HOSTS) {
        let image = Image::parse(file)?;
        let mut starts: Vec<u32> = image.metadata().method_defs().map(|row| row.rva()).collect();
        starts.sort_unstable();
        for row in image.metadata().method_defs().filter(|row| row.rva() != 0).step_by(3) {
            let Some(next) = starts.iter().find(|&&start| start > row.rva()) else { continue };
            let body = &image.data_at(row.rva())?[..(next - row.rva()) as usize];
            seeds.push([&[host], &(row.row() as u16).to_le_bytes()[..], body].concat());
        }
    }
    Ok(seeds.into_iter().filter(|seed| seed.len() < 2000 && il(seed)).collect())
}

/// Compiles a generic method both as shared code and over a value type. Gives the instances that compiled.
pub fn compile_instances(method: Method) -> Vec<(Method, Body)> {
    let types = method.system();
    let (process, count) = (Unrun::new(types), if method.contains_generic_parameters() { 2 } else { 1 });
    let compile = |argument: &Type| {
        let instance = instantiate(method, *argument)?;
        let body = process.shared_body(instance)?;
        cilica_jit_baseline::compile(&body, BaselineOptions { count: true, instrument: true });
        Some((instance, body))
    };
    [types.string(), types.int32()][..count].iter().filter_map(compile).collect()
}

/// From its entry, and from the head of its last loop.
fn optimize(method: Method, body: &Body) {
    let last_loop = body.ops.iter().rposition(|op| *op == Op::LoopHead { replaceable: true });
    for replace_at in [None].into_iter().chain(last_loop.map(|index| Some(OpIndex(index as u32)))) {
        let (process, method, detail) = (Unrun::new(method.system()), method_id(method), Default::default());
        let request = OptimizeRequest { method, replace_at, speculate: true, stress_seed: None, detail };
        drop(cilica_jit_optimize::optimize(&process, &request));
    }
}

fn instantiate(mut method: Method, argument: Type) -> Option<Method> {
    if method.owner().is_generic_definition() {
        let arguments = vec![argument; method.owner().type_arguments().len()];
        method = method.on_type(method.owner().instantiate(&arguments).ok()?)?;
    }
    if method.is_generic_definition() {
        method = method.instantiate(&vec![argument; method.type_arguments().len()]).ok()?;
    }
    Some(method)
}
