#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    triplewire::fuzz::nats_message(input);
});
