//! Environment variables and the processor count. As on the stock runtime, what managed code sets is
//! not seen by C's `getenv`, which other threads could be calling.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use cilica_vm::settings::dotnet_variable;
use cilica_vm::{Mutator, Runtime, RuntimeCall, runtime_calls};

use crate::arguments::WideText;
use crate::win32::{self, set_last_error};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "GetEnvironmentVariableW" => get_variable,
    "SetEnvironmentVariableW" => set_variable,
    "GetEnvironmentStringsW" => get_block,
    "FreeEnvironmentStringsW" => free_block,
    "Environment_GetProcessorCount" => processor_count,
    "FormatMessageW" => format_message,
    "X86BaseCpuId" => cpu_id,
};

/// The variables that managed code has set, or removed.
#[derive(Default)]
struct Changes(Mutex<BTreeMap<String, Option<String>>>);

pub(crate) fn changes(runtime: &'static Runtime) -> MutexGuard<'static, BTreeMap<String, Option<String>>> {
    runtime.extension::<Changes>().0.lock().expect("poisoned")
}

pub(crate) fn add_variables(runtime: &Runtime, variables: Vec<(String, String)>) {
    let variables = variables.into_iter().map(|(name, value)| (name, Some(value)));
    runtime.extension::<Changes>().0.lock().expect("poisoned").extend(variables);
}

fn variable(thread: &Mutator, name: &str) -> Option<String> {
    let inherited = || Some(std::env::var_os(name).filter(|_| !name.contains('='))?.to_string_lossy().into_owned());
    changes(thread.runtime()).get(name).cloned().unwrap_or_else(inherited)
}

/// Returns the value's length; or, if it does not fit, the capacity that it needs with its NUL.
fn get_variable(thread: &Mutator, name: WideText, buffer: *mut u16, capacity: u32) -> usize {
    let Some(value) = name.text().and_then(|name| variable(thread, &name)) else {
        set_last_error(win32::VARIABLE_NOT_FOUND);
        return 0;
    };
    let chars: Vec<u16> = value.encode_utf16().chain([0]).collect();
    set_last_error(win32::SUCCESS);
    if chars.len() > capacity as usize {
        return chars.len();
    }
    // SAFETY: CoreLib passes a pinned buffer of `capacity` characters.
    unsafe { buffer.copy_from_nonoverlapping(chars.as_ptr(), chars.len()) };
    chars.len() - 1
}

fn set_variable(thread: &Mutator, name: WideText, value: WideText) -> bool {
    changes(thread.runtime()).insert(name.text().unwrap_or_default(), value.text());
    true
}

/// Each as `NAME=VALUE`.
pub(crate) fn variables(runtime: &'static Runtime) -> Vec<String> {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let changes = changes(runtime);
    let inherited = std::env::vars_os()
        .map(|(name, value)| (text(name), text(value)))
        .filter(|(name, _)| !changes.contains_key(name));
    let changed = changes.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)));
    inherited.chain(changed).map(|(name, value)| format!("{name}={value}")).collect()
}

/// A NUL after each variable, then another.
fn get_block(thread: &Mutator) -> *mut u16 {
    let block: String = variables(thread.runtime()).into_iter().map(|variable| variable + "\0").collect();
    let chars: Vec<u16> = block.encode_utf16().chain([0]).collect();
    // SAFETY: the copy goes to memory of its size, if there is any.
    unsafe {
        let copy = libc::malloc(size_of_val(&chars[..])).cast::<u16>();
        if !copy.is_null() {
            copy.copy_from_nonoverlapping(chars.as_ptr(), chars.len());
        }
        copy
    }
}

fn free_block(_: &Mutator, block: *mut libc::c_void) -> bool {
    // SAFETY: CoreLib passes what `get_block` returned, once.
    unsafe { libc::free(block) };
    true
}

/// Returns the message's length. After zero, CoreLib gives the code's number instead.
fn format_message(
    _: &Mutator,
    _flags: u32,
    _source: usize,
    code: i32,
    _language: u32,
    buffer: *mut u16,
    capacity: u32,
) -> usize {
    let chars: Vec<u16> = win32::message(code).unwrap_or_default().encode_utf16().take(capacity as usize).collect();
    // SAFETY: CoreLib passes a pinned buffer of `capacity` characters.
    unsafe { buffer.copy_from_nonoverlapping(chars.as_ptr(), chars.len()) };
    chars.len()
}

fn processor_count(_: &Mutator) -> usize {
    let configured = dotnet_variable("PROCESSOR_COUNT").and_then(|count| count.parse().ok());
    let available = || std::thread::available_parallelism().map_or(1, usize::from);
    configured.filter(|count| (1..=0xFFFF).contains(count)).unwrap_or_else(available)
}

/// Only `X86Base` asks, and only where it is supported.
#[cfg(not(target_arch = "x86_64"))]
fn cpu_id(_: &Mutator, _: *mut [u32; 4], _: u32, _: u32) {
    unreachable!("this processor has no `cpuid`")
}

#[cfg(target_arch = "x86_64")]
fn cpu_id(_: &Mutator, registers: *mut [u32; 4], leaf: u32, subleaf: u32) {
    let result = std::arch::x86_64::__cpuid_count(leaf, subleaf);
    // SAFETY: CoreLib passes room for four integers.
    unsafe { registers.write([result.eax, result.ebx, result.ecx, result.edx]) };
}
