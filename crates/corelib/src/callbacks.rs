//! Delegates that call the host. Such a delegate's target holds the address of its handler, and its thunk boxes the
//! arguments into an array.

use std::sync::OnceLock;

use cilica_abi::object::FIRST_FIELD;
use cilica_jit_env::invoke_method;
use cilica_types::Type;
use cilica_vm::{Handle, Mutator, OrThrow, Rooted, Thrown, shim};

/// Gets the arguments as an `object[]`, and returns the boxed result.
pub type Handler = Box<dyn Fn(&mut Mutator, Handle) -> Result<Handle, Thrown> + Send + Sync>;

#[derive(Default)]
struct HandlerCell(OnceLock<usize>);

/// `None` unless `ty` is a closed delegate type, whose parameters and result can be boxed.
pub fn new_callback(thread: &mut Mutator, ty: Type, handler: Handler) -> Result<Option<Handle>, Thrown> {
    if !ty.is_delegate() || ty.contains_generic_parameters() {
        return Ok(None);
    }
    let runtime = thread.runtime();
    let signature = invoke_method(ty).and_then(|invoke| invoke.signature()).or_throw(thread)?;
    if signature.params.iter().chain([&signature.ret]).any(|it| it.is_byref() || it.is_pointer() || it.is_byref_like())
    {
        return Ok(None);
    }
    let cell = *runtime.extension::<HandlerCell>().0.get_or_init(|| runtime.new_runtime_cell(shim!(call)));
    let thunk = runtime.environment.callback_thunk(ty, cell).or_throw(thread)?;
    let target = thread.allocate(runtime.types.native_int(), 0)?;
    let delegate = thread.allocate(ty, 0)?;
    let handler = runtime.types.permanent().keep(handler);
    target.obj(thread).set(FIRST_FIELD as usize, std::ptr::from_ref(handler) as usize);
    crate::delegates::set_closed(thread, delegate, target, runtime.cell(thunk));
    Ok(Some(delegate))
}

fn call(thread: &mut Mutator, Rooted(target): Rooted, Rooted(arguments): Rooted) -> Result<Handle, Thrown> {
    // SAFETY: `new_callback` put the address there, of a handler that lasts as long as the runtime.
    let handler = unsafe { &*(target.obj(thread).get::<usize>(FIRST_FIELD as usize) as *const Handler) };
    handler(thread, arguments)
}
