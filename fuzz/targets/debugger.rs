#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    cilica_readers::debugger(bytes);
});
