//! The functions of `cilica.h`.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int, c_void};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Mutex, PoisonError};

use cilica::{Builder, Error, Event, Fate, Object, Result, Runtime, Tier, Type, Value};

use crate::values::{CValue, cilica_release};
use crate::{c_string, list, os_text, text};

#[repr(C)]
pub enum Status {
    Ok,
    Exception,
    Ended,
    Failed,
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

fn status(work: impl FnOnce() -> Result<()>) -> Status {
    let Err(error) = work() else { return Status::Ok };
    LAST_ERROR.set(c_string(&error.to_string()));
    match error {
        Error::Exception(_) => Status::Exception,
        Error::Ended(_) => Status::Ended,
        _ => Status::Failed,
    }
}

/// Where C wants a result, if it does.
type Out<'a, T> = Option<&'a mut std::mem::MaybeUninit<T>>;

fn answer<'r>(result: Out<CValue>, work: impl FnOnce() -> Result<Value<'r>>) -> Status {
    let mut place = result.map(|result| result.write(CValue::default()));
    status(|| {
        work().map(|value| place.take().into_iter().zip([value]).for_each(|(place, value)| *place = value.into()))
    })
}

/// # Safety
/// As for [`list`] and [`CValue::copy`].
unsafe fn values<'r>(start: *const CValue, count: usize) -> Result<Vec<Value<'r>>> {
    // SAFETY: the caller's promise.
    unsafe { list(start, count).iter().map(|value| value.copy()).collect() }
}

fn as_type<'r>(object: &Object<'r>) -> Result<Type<'r>> {
    object.clone().try_into()
}

#[unsafe(no_mangle)]
pub extern "C" fn cilica_last_error() -> *const c_char {
    LAST_ERROR.with_borrow(|error| error.as_ptr())
}

#[repr(C)]
pub struct Options {
    application: *const c_char,
    arguments: *const *const c_char,
    memory_limit: usize,
    streams: [Option<&'static c_int>; 3],
    require_verifiable: bool,
    keep_events: bool,
}

pub struct CRuntime {
    runtime: Runtime,
    events: Mutex<Receiver<Event>>,
}

impl Options {
    /// # Safety
    /// The fields are what the header says.
    unsafe fn builder(&self) -> Result<Builder> {
        // SAFETY: the caller's promise.
        let mut builder = unsafe {
            let builder = if self.application.is_null() {
                Builder::new()
            } else {
                Builder::application(os_text(self.application))?
            };
            let arguments =
                (0..).take_while(|_| !self.arguments.is_null()).map(|index| self.arguments.add(index).read());
            builder.arguments(arguments.take_while(|argument| !argument.is_null()).map(|argument| os_text(argument)))
        };
        let setters: [fn(Builder, OwnedFd) -> Builder; 3] = [Builder::stdin, Builder::stdout, Builder::stderr];
        for (set, &descriptor) in setters.into_iter().zip(self.streams).filter_map(|(set, it)| Some((set, it?))) {
            // SAFETY: it is only duplicated, which fails if it is not open.
            let copy =
                (descriptor >= 0).then(|| unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().ok());
            builder =
                set(builder, copy.flatten().ok_or_else(|| Error::Start(format!("{descriptor} is no open file")))?);
        }
        if self.memory_limit != 0 {
            builder = builder.memory_limit(self.memory_limit);
        }
        Ok(if self.require_verifiable { builder.require_verifiable([""; 0]) } else { builder })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cilica_start(options: &Options, runtime: *mut *mut CRuntime) -> Status {
    status(|| {
        // SAFETY: the header's contract.
        let (builder, (sender, events)) = (unsafe { options.builder() }?, channel());
        let started = if options.keep_events { builder.listener(sender) } else { builder }.start()?;
        // SAFETY: the header's contract.
        unsafe { runtime.write(Box::into_raw(Box::new(CRuntime { runtime: started, events: events.into() }))) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cilica_run_main(CRuntime { runtime, .. }: &CRuntime, exit_code: Out<c_int>) -> Status {
    status(|| match runtime.run_main()? {
        Fate::Exited(code) => Ok(exit_code.into_iter().for_each(|place| _ = place.write(code))),
        fate => Err(Error::Ended(fate)),
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cilica_stop(CRuntime { runtime, .. }: &CRuntime) {
    runtime.stop();
}

#[unsafe(no_mangle)]
pub extern "C" fn cilica_unload(runtime: Option<Box<CRuntime>>) -> bool {
    runtime.is_none_or(|it| it.runtime.unload())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cilica_load(it: &CRuntime, path: *const c_char, assembly: Out<CValue>) -> Status {
    // SAFETY: the header's contract.
    answer(assembly, || Ok(it.runtime.load(unsafe { os_text(path) })?.as_object().into()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cilica_load_bytes(
    it: &CRuntime,
    image: *const u8,
    size: usize,
    assembly: Out<CValue>,
) -> Status {
    // SAFETY: the header's contract.
    answer(assembly, || Ok(it.runtime.load_bytes(unsafe { list(image, size) })?.as_object().into()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cilica_get_type(it: &CRuntime, name: *const c_char, ty: Out<CValue>) -> Status {
    // SAFETY: the header's contract.
    answer(ty, || Ok(it.runtime.get_type(&unsafe { text(name) })?.as_object().into()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cilica_new(
    ty: &Object,
    arguments: *const CValue,
    count: usize,
    result: Out<CValue>,
) -> Status {
    // SAFETY: the header's contract.
    answer(result, || Ok(as_type(ty)?.construct(&unsafe { values(arguments, count) }?)?.into()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cilica_call(
    object: &Object,
    name: *const c_char,
    arguments: *const CValue,
    count: usize,
    result: Out<CValue>,
) -> Status {
    // SAFETY: the header's contract.
    answer(result, || unsafe { object.call(&text(name), &values(arguments, count)?) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cilica_call_static(
    ty: &Object,
    name: *const c_char,
    arguments: *const CValue,
    count: usize,
    result: Out<CValue>,
) -> Status {
    // SAFETY: the header's contract.
    answer(result, || unsafe { as_type(ty)?.call(&text(name), &values(arguments, count)?) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cilica_get(object: &Object, name: *const c_char, result: Out<CValue>) -> Status {
    // SAFETY: the header's contract.
    answer(result, || object.get(&unsafe { text(name) }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cilica_set(object: &Object, name: *const c_char, value: CValue) -> Status {
    // SAFETY: the header's contract.
    status(|| unsafe { object.set(&text(name), value.copy()?) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cilica_function_pointer(ty: &Object, name: *const c_char, function: *mut usize) -> Status {
    // SAFETY: the header's contract.
    status(|| unsafe { as_type(ty)?.function_pointer(&text(name)).map(|address| function.write(address)) })
}

type Handler = unsafe extern "C" fn(*mut c_void, *const CValue, usize, *mut CValue) -> *const c_char;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cilica_callback(
    it: &CRuntime,
    ty: &Object,
    handler: Handler,
    context: usize,
    delegate: Out<CValue>,
) -> Status {
    let make = || {
        it.runtime.callback(&as_type(ty)?, move |_, arguments| {
            let (arguments, mut result): (Vec<_>, _) =
                (arguments.into_iter().map(CValue::from).collect(), CValue::default());
            // SAFETY: the header's contract. The result may be one of the arguments, so it is copied first.
            unsafe {
                let message = handler(context as *mut c_void, arguments.as_ptr(), arguments.len(), &mut result);
                let result =
                    if message.is_null() { result.copy().map_err(Into::into) } else { Err(text(message).into()) };
                arguments.into_iter().for_each(|argument| cilica_release(argument));
                result
            }
        })
    };
    answer(delegate, || make().map(Value::from))
}

#[repr(C)]
pub struct CEvent {
    kind: u32,
    method: CValue,
    bytes: usize,
    pause_seconds: f64,
}

#[unsafe(no_mangle)]
pub extern "C" fn cilica_next_event(it: &CRuntime, place: &mut std::mem::MaybeUninit<CEvent>) -> bool {
    let describe = |event| match event {
        Event::Code { method, tier, size, .. } => {
            let (kind, method) = (u32::from(tier == Tier::Optimized), Value::String(method).into());
            Some(CEvent { kind, method, bytes: size, pause_seconds: 0.0 })
        }
        Event::Collection { is_full, pause, heap_bytes } => {
            let (kind, method) = (2 + u32::from(is_full), CValue::default());
            Some(CEvent { kind, method, bytes: heap_bytes, pause_seconds: pause.as_secs_f64() })
        }
        _ => None,
    };
    let event = it.events.lock().unwrap_or_else(PoisonError::into_inner).try_iter().find_map(describe);
    event.map(|event| place.write(event)).is_some()
}
