//! Whole assemblies of the class library.

use cilica_jit_api::Symbol;
use cilica_jit_env::{Environment, Implementation, implementation, method_id};
use cilica_metadata::flags::generic_param;
use cilica_metadata::{Table, Token};
use cilica_types::{Context, Known, Method, Module, Type, TypeKind};

use crate::{import, new_system};

/// Arguments for these parameters: `preferred` where the constraints allow it.
fn arguments(parameters: &[Type], preferred: Type) -> Vec<Type> {
    let system = preferred.system();
    let argument = |ty: &Type| match ty.kind() {
        TypeKind::Parameter(it) if it.attributes() & generic_param::NOT_NULLABLE_VALUE_TYPE != 0 => system.int32(),
        TypeKind::Parameter(it) if it.attributes() & generic_param::REFERENCE_TYPE != 0 => system.string(),
        TypeKind::Parameter(it) if !it.constraints().unwrap().is_empty() => system.string(),
        _ => preferred,
    };
    parameters.iter().map(argument).collect()
}

fn instantiated(method: Method, preferred: Type) -> Method {
    let mut method = method;
    if method.owner().is_generic_definition() {
        let owner = method.owner().instantiate(&arguments(method.owner().type_arguments(), preferred)).unwrap();
        method = method.on_type(owner).unwrap();
    }
    if method.is_generic_definition() {
        method = method.instantiate(&arguments(method.type_arguments(), preferred)).unwrap();
    }
    method.shared_form()
}

fn import_all(module: Module) {
    let system = module.system();
    let environment = Environment::new(system);
    let preferences =
        [system.string(), system.known(Known::Byte).unwrap(), system.corelib_type("System", "Guid").unwrap()];
    let mut failures = Vec::new();
    for row in 1..=module.metadata().row_count(Table::MethodDef) {
        let declared = module.resolve_method(Token::new(Table::MethodDef, row), Context::EMPTY).unwrap();
        for &preferred in &preferences[..if declared.contains_generic_parameters() { 3 } else { 1 }] {
            let method = instantiated(declared, preferred);
            if method.is_abstract() || implementation(method) != Implementation::Il {
                continue;
            }
            match import(&environment, method) {
                Ok(body) if calls_only_itself(method, &body) => failures.push(format!("{method}: calls itself")),
                Err(reason) if !reason.contains("Vararg") => failures.push(format!("{method}: {reason}")),
                _ => {}
            }
        }
    }
    let count = failures.len();
    failures.truncate(25);
    assert!(count == 0, "{count} failures:\n{}", failures.join("\n"));
}

/// The mark of an intrinsic that was not expanded.
fn calls_only_itself(method: Method, body: &cilica_jit_api::slot_ir::Body) -> bool {
    body.ops.len() <= 3 && body.symbols == [Symbol::Method(method_id(method))]
}

#[test]
fn every_method_of_corelib_imports() {
    import_all(new_system().corelib());
}

#[test]
fn every_method_of_other_libraries_imports() {
    let system = new_system();
    for name in ["System.Linq", "System.Text.Json", "System.Net.Sockets", "Microsoft.VisualBasic.Core"] {
        import_all(system.load_by_name(name).unwrap());
    }
}

#[test]
fn thunks_import() {
    let system = new_system();
    let environment = Environment::new(system);
    let large = system.corelib_type("System", "Guid").unwrap();
    let delegate =
        system.corelib_type("System", "Func`3").unwrap().instantiate(&[system.string(), large, large]).unwrap();
    let invoke = environment.invoke_thunk(large.get_method("TryParse", 2).unwrap());
    for thunk in [environment.open_delegate_thunk(delegate), environment.multicast_thunk(delegate), invoke] {
        import(&environment, thunk.unwrap()).unwrap();
    }
    assert_eq!(environment.multicast_thunk(delegate), environment.multicast_thunk(delegate));
}
