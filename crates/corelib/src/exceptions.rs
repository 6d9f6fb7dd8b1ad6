//! Exceptions, stack traces and failing fast.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use cilica_types::{Module, Type};
use cilica_vm::{Handle, Mutator, Obj, OrThrow, RuntimeCall, Thrown, TraceEntry, runtime_calls};

use crate::arguments::WideText;
use crate::assemblies::objects::assembly_object;

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "Exception::IsImmutableAgileException" => |_: &Mutator, _: Option<Obj<'_>>| false,
    "Exception::PrepareForForeignExceptionRaise" => Mutator::keep_next_trace,
    "ExceptionNative_GetFrozenStackTrace" => frozen_trace,
    "ExceptionNative_GetMessageFromNativeResources" => runtime_message,
    "ExceptionNative_GetMethodFromStackTrace" => throwing_method,
    "StackTrace_GetStackFramesInternal" => stack_frames,
    "Exception::GetExceptionCount" => |thread: &Mutator| thread.runtime().throws.load(Relaxed),
    "GetFileLoadExceptionMessage" => |thread: &mut Mutator, _: u32, result: Handle| set_text(thread, result, FILE_LOAD_FORMAT),
    "GetTypeLoadExceptionMessage" => |thread: &mut Mutator, _: u32, result: Handle| set_text(thread, result, TYPE_LOAD_FORMAT),
    "FileLoadException_GetMessageForHR" => file_load_reason,
    "Environment_FailFast" => fail_fast,
};

const FILE_LOAD_FORMAT: &str = "Could not load file or assembly '{0}'. {1}";
const TYPE_LOAD_FORMAT: &str = "Could not load type '{0}' from assembly '{1}'.";

fn set_text(thread: &mut Mutator, result: Handle, text: &str) -> Result<(), Thrown> {
    result.set(thread.new_string(text)?);
    Ok(())
}

/// For an exception that a program made with a file name and no message.
fn file_load_reason(thread: &mut Mutator, code: u32, result: Handle) -> Result<(), Thrown> {
    let reason = match code {
        0x8007_0002 => "The system cannot find the file specified.\n".to_owned(),
        0x8007_000B => "An attempt was made to load a program with an incorrect format.\n".to_owned(),
        0x8013_1621 => format!("Could not find or load a specific file. ({code:#010X})"),
        _ => format!("{code:#010X}"),
    };
    set_text(thread, result, &reason)
}

fn frozen_trace(thread: &mut Mutator, exception: Handle, result: Handle) -> Result<(), Thrown> {
    result.set(thread.frozen_trace(exception)?);
    Ok(())
}

fn runtime_message(thread: &mut Mutator, kind: i32, result: Handle) -> Result<(), Thrown> {
    result.set(thread.new_string(match kind {
        1 => "Thread was being aborted.",
        2 => "Thread was interrupted from a waiting state.",
        _ => "Insufficient memory to continue the execution of the program.",
    })?);
    Ok(())
}

fn throwing_method(thread: &mut Mutator, trace: Handle, result: Handle) -> Result<(), Thrown> {
    let Some(first) = cilica_vm::trace_entries(trace.obj(thread)).next() else { return Ok(()) };
    let method = first.method.typical_definition().or_throw(thread)?;
    let wrap = thread.runtime().core_method("System.RuntimeMethodInfoStub", "FromPtr", 1);
    result.set(thread.call_for_object(wrap, &[method.raw().into()])?);
    Ok(())
}

/// Fills a `StackFrameHelper`, from an exception's trace or else from this thread's stack.
fn stack_frames(thread: &mut Mutator, helper: Handle, needs_files: i32, exception: Handle) -> Result<(), Thrown> {
    let runtime = thread.runtime();
    let mut frames = if exception.is_null() {
        thread.activations().map(TraceEntry::from).collect()
    } else {
        thread.trace_of(exception)
    };
    frames.retain(|frame| cilica_vm::is_shown_in_traces(frame.method));
    let offset = |name: &str| runtime.core_field_offset("System.Diagnostics.StackFrameHelper", name);
    let mut column = |name: &str, element: &str| -> Result<Handle, Thrown> {
        let element: Type = runtime.core_type(element);
        let array = thread.new_array(element, frames.len())?;
        helper.obj(thread).set_reference(offset(name), array);
        Ok(array)
    };
    let (methods, il_offsets) = (column("rgMethodHandle", "System.IntPtr")?, column("rgiILOffset", "System.Int32")?);
    let breaks = column("rgiLastFrameFromForeignExceptionStackTrace", "System.Boolean")?;
    let (tokens, paths) = (column("rgiMethodToken", "System.Int32")?, column("rgAssemblyPath", "System.String")?);
    let assemblies = column("rgAssembly", "System.Reflection.Assembly")?;
    for name in ["rgiOffset", "rgiLoadedPeSize", "rgiInMemoryPdbSize", "rgiLineNumber", "rgiColumnNumber"] {
        column(name, "System.Int32")?;
    }
    column("rgLoadedPeAddress", "System.IntPtr")?;
    column("rgInMemoryPdbAddress", "System.IntPtr")?;
    column("rgiIsFileLayout", "System.Boolean")?;
    column("rgFilename", "System.String")?;

    for (index, frame) in frames.iter().enumerate() {
        let method = frame.method.typical_definition().or_throw(thread)?;
        methods.obj(thread).set_element(index, method.raw());
        il_offsets.obj(thread).set_element(index, frame.il_offset);
        breaks.obj(thread).set_element(index, u8::from(frame.ends_earlier_throw));
        // A token makes CoreLib open the assembly and look for its PDB.
        // After an edit, even the lines of other methods may have moved.
        let wants_lines = needs_files != 0 && method.module().generation() == 0;
        if let Some(path) = method.module().path().filter(|path| wants_lines && may_have_symbols(method.module(), path))
        {
            thread.scope(|thread| {
                let (path, assembly) =
                    (thread.new_string(&path.to_string_lossy())?, assembly_object(thread, method.module())?);
                tokens.obj(thread).set_element(index, method.token().0);
                paths.obj(thread).set_reference_element(index, path);
                assemblies.obj(thread).set_reference_element(index, assembly);
                Ok(())
            })?;
        }
    }
    helper.obj(thread).set(offset("iFrameCount"), frames.len() as i32);
    Ok(())
}

/// The class library embeds no symbols, and reading its files to learn that would be slow.
fn may_have_symbols(module: Module, path: &Path) -> bool {
    module.system().corelib().path().and_then(Path::parent) != path.parent() || path.with_extension("pdb").exists()
}

fn fail_fast(
    thread: &mut Mutator,
    _mark: usize,
    message: WideText,
    exception: Handle,
    source: WideText,
) -> Result<(), Thrown> {
    let heading = source
        .text()
        .map_or_else(|| "Process terminated.".to_owned(), |source| format!("Process terminated.\n{source}"));
    let cause = if exception.is_null() { String::new() } else { format!("\n{}", thread.describe_exception(exception)) };
    Err(thread.crash_with(format_args!("{heading}\n{}{cause}", message.text().unwrap_or_default())))
}
