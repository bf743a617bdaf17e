#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    surecall_properties::config(input);
});
