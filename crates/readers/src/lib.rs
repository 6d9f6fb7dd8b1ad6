//! An entry point for each format that cilica reads. The fuzzers in `fuzz/` and this crate's test give them damaged
//! input. Each may accept or refuse it, but must not panic, hang or run away with memory.

mod assemblies;
mod code;
mod protocols;
mod stored;
mod system;
mod text;
mod unrun;

/// Inputs that are accepted.
pub type Seeds = anyhow::Result<Vec<Vec<u8>>>;

pub struct Reader {
    pub name: &'static str,
    /// Tells whether the input was accepted.
    pub read: fn(&[u8]) -> bool,
    pub seeds: fn() -> Seeds,
}

macro_rules! readers {
    ($($module:ident::$name:ident from $seeds:ident,)*) => {
        $(pub use $module::$name;)*
        pub const READERS: &[Reader] = &[$(Reader { name: stringify!($name), read: $name, seeds: $module::$seeds }),*];
    };
}

readers! {
    assemblies::metadata from images,
    assemblies::types from images,
    assemblies::signatures from signature_blobs,
    assemblies::delta from deltas,
    code::il from bodies,
    text::ilasm from listings,
    text::pdb from pdbs,
    stored::profile from profiles,
    stored::recording from recordings,
    stored::cache from pack_changes,
    protocols::diagnostics from commands,
    protocols::debugger from requests,
}
