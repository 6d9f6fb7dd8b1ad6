//! Methods and modules in events.
//!
//! A stack in a trace is a list of addresses, which the *rundown* at the trace's end names. Real addresses would hide
//! inlined methods and confuse instantiations that share code, so each method is given one that no code has.

use cilica_events::kinds::{self, INSTANCE};
use cilica_events::{Kind, bytes};
use cilica_types::{Method, Module, NameFormat};
use hashbrown::{HashMap, HashSet};

use super::MOST_FRAMES;
use crate::code::compile::il_size;
use crate::code::{Code, CodeKind};
use crate::runtime::Runtime;
use crate::unloading::is_dead;

const FIRST_ADDRESS: u64 = 0x1000_0000_0000;
const METHOD_SIZE: u32 = 16;

const DYNAMIC: u32 = 1;
const GENERIC: u32 = 2;
const JITTED: u32 = 8;

#[derive(Default)]
pub(super) struct StackNames {
    addresses: HashMap<Method, u64>,
    modules: HashSet<usize>,
    /// Made at first sight, since a method may be unloaded before the trace ends.
    rundown: Vec<(Kind, Vec<u8>)>,
}

fn module_id(module: Module) -> usize {
    std::ptr::from_ref(module.metadata()) as usize
}

/// The type, the name, and the signature, of which tools show the part from the parenthesis.
fn names(method: Method) -> [String; 3] {
    let (owner, name) =
        (method.owner().to_string(), method.name().to_owned() + &method.format_instantiation(NameFormat::NAMESPACE));
    let parameters = method.frame_name().split_off(owner.len() + 1 + name.len());
    [owner, name, parameters]
}

fn method_payload(method: Method, start: u64, size: u32, tier: u32) -> Vec<u8> {
    let is_generic = !method.type_arguments().is_empty() || !method.owner().type_arguments().is_empty();
    let flags =
        JITTED | tier << 7 | if is_generic { GENERIC } else { 0 } | if method.is_synthetic() { DYNAMIC } else { 0 };
    bytes![
        method.raw(),
        module_id(method.module()),
        start,
        size,
        method.token().0,
        flags,
        names(method),
        INSTANCE,
        0u64
    ]
}

/// Those of the assembly, and of its module.
fn module_payloads(module: Module) -> [Vec<u8>; 2] {
    const MANIFEST: u32 = 8;
    const DOMAIN: usize = 1;
    let (id, path) = (module_id(module), module.path().map_or(module.name().into(), |path| path.to_string_lossy()));
    let no_symbols = bytes![[0u8; 16], 0u32, ""];
    [
        bytes![id, DOMAIN, 0u64, 0u32, module.assembly_name().to_string(), INSTANCE],
        bytes![id, id, MANIFEST, 0u32, *path, "", INSTANCE, no_symbols[..], no_symbols[..]],
    ]
}

impl Runtime {
    pub(super) fn stack_addresses(&self, methods: impl Iterator<Item = Method>) -> Vec<u64> {
        let StackNames { addresses, modules, rundown } = &mut *self.tracing.names.lock().expect("poisoned");
        let address_of = |method: Method| {
            *addresses.entry(method).or_insert_with(|| {
                let start = FIRST_ADDRESS + rundown.len() as u64 * u64::from(METHOD_SIZE);
                rundown.push((kinds::RUNDOWN_METHOD, method_payload(method, start, METHOD_SIZE, 0)));
                if modules.insert(module_id(method.module())) {
                    rundown.extend(
                        [kinds::RUNDOWN_ASSEMBLY, kinds::RUNDOWN_MODULE]
                            .into_iter()
                            .zip(module_payloads(method.module())),
                    );
                }
                // Tools take it for a return address, and look just before it.
                start + u64::from(METHOD_SIZE) / 2
            })
        };
        methods.filter(|&method| crate::is_shown_in_traces(method)).take(MOST_FRAMES).map(address_of).collect()
    }

    pub(super) fn rundown(&self) -> Vec<(Kind, Vec<u8>)> {
        self.tracing.names.lock().expect("poisoned").rundown.clone()
    }

    pub(crate) fn forget_dead_in_traces(&self) {
        let mut names = self.tracing.names.lock().expect("poisoned");
        names.addresses.retain(|method, _| !is_dead(method.lifetime()));
        names.modules = names.addresses.keys().map(|method| module_id(method.module())).collect();
    }

    pub fn trace_assembly_load(&self, module: Module) {
        for (index, kind) in [kinds::ASSEMBLY_LOAD, kinds::MODULE_LOAD].into_iter().enumerate() {
            self.trace(kind, || std::mem::take(&mut module_payloads(module)[index]));
        }
    }

    pub(crate) fn trace_compilation_start(&self, method: Method) {
        self.trace(kinds::COMPILATION_START, || {
            bytes![method.raw(), module_id(method.module()), method.token().0, il_size(method), names(method), INSTANCE]
        });
    }

    pub(crate) fn trace_compiled(&self, code: &Code, size: usize) {
        // Stock .NET's numbers for tier 0, tier 1 and a replacement of a running frame.
        let tier = match code.kind {
            CodeKind::Thunk => return,
            CodeKind::Baseline(_) => 3,
            CodeKind::Optimized(_) if code.is_replacement() => 5,
            CodeKind::Optimized(_) => 4,
        };
        self.trace(kinds::METHOD_LOAD, || method_payload(code.method, code.start as u64, size as u32, tier));
    }
}
