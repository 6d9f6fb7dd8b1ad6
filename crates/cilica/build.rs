fn main() {
    // Stored code is keyed by the build id, which not every linker writes unasked.
    println!("cargo::rustc-link-arg-bins=-Wl,--build-id=sha1");
    println!("cargo::rerun-if-changed=build.rs");
}
