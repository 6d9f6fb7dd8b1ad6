#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| _ = cilica_readers::types(bytes));
