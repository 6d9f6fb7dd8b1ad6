//! The importer and its facts together, on the installed class library and on hand-written IL.

mod library;
mod rules;
mod verify;

use cilica_host::Framework;
use cilica_jit_api::CompileError;
use cilica_jit_api::slot_ir::Body;
use cilica_jit_env::{Env, Environment, method_id};
use cilica_types::{Method, TypeSystem};

fn new_system() -> &'static TypeSystem {
    let framework = Framework::find().unwrap();
    let paths = framework.assemblies().unwrap().into_iter().map(|assembly| assembly.path).collect();
    TypeSystem::new(&framework.core_library(), paths).unwrap()
}

/// The verified body, or why there is none.
fn import(environment: &Environment, method: Method) -> Result<Body, String> {
    let env = Env::new(environment);
    match cilica_jit_import::import(&env, method_id(method)) {
        Ok(body) => verify::verify(&body).map_err(|fault| format!("bad slot IR: {fault}\n{body}")).map(|()| body),
        Err(CompileError::Invalid { il_offset, rule }) => Err(format!("IL_{il_offset:04x}: {rule}")),
        Err(CompileError::Unsupported(what)) => Err(format!("unsupported: {what}")),
        Err(CompileError::Unresolved) => Err(match env.take_error() {
            Some(error) => error.to_string(),
            None => format!("unsupported: {}", env.take_unsupported().unwrap()),
        }),
    }
}
