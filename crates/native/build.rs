fn main() {
    // Stored code is keyed by the build id. Signal handlers and threads stay behind, so the library is never unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--build-id=sha1,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
