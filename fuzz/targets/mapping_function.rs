#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| _ = triplewire::fuzz::mapping_function(input));
