//! What the instantiations that share baseline code have in common: its symbols, and the layout of its frames.

use cilica_cache::{Head, Pack};
use cilica_jit_api::Symbol;
use cilica_jit_api::baseline_code::BaselineCode;
use cilica_jit_env::Environment;
use cilica_types::{Lifetime, LoadError, Type};
use once_cell::race::OnceBox;

use super::packed::{PackedSymbol, pack_after, unpack};
use crate::stored::baseline as stored;

const SYMBOL_BYTES: usize = size_of::<PackedSymbol>();

pub(crate) struct BaselineForm {
    /// The head of an entry in the `pack`. Without one, the packed symbols and then the packed layout.
    bytes: &'static [u8],
    pack: Option<&'static Pack>,
    /// Without its code and symbols.
    layout: OnceBox<BaselineCode>,
    pub symbol_count: u32,
    pub profile_words: u32,
}

impl BaselineForm {
    pub fn new(lifetime: Lifetime, mut layout: BaselineCode) -> Self {
        let symbols = std::mem::take(&mut layout.symbols);
        let packed: Vec<_> = symbols.iter().map(|&symbol| PackedSymbol::new(lifetime, symbol).0).collect();
        Self {
            bytes: pack_after(lifetime, packed.as_flattened(), &layout),
            pack: None,
            layout: OnceBox::new(),
            symbol_count: symbols.len() as u32,
            profile_words: layout.profile_words,
        }
    }

    pub fn stored(Head { pack, bytes }: Head, symbol_count: u32, profile_words: u32) -> Self {
        Self { bytes, pack: Some(pack), layout: OnceBox::new(), symbol_count, profile_words }
    }

    fn head(&self) -> Option<Head> {
        self.pack.map(|pack| Head { pack, bytes: self.bytes })
    }

    pub fn is_stored(&self) -> bool {
        self.pack.is_some()
    }

    pub fn packed_layout(&self) -> &'static [u8] {
        self.head().map_or_else(|| &self.bytes[SYMBOL_BYTES * self.symbol_count as usize..], stored::packed_layout)
    }

    /// See [`BaselineCode::callees`].
    pub fn callees(&self) -> u128 {
        postcard::from_bytes(self.packed_layout()).expect("a layout's first field")
    }

    #[inline]
    pub fn layout(&self) -> &BaselineCode {
        self.layout.get_or_init(|| unpack(self.packed_layout()))
    }

    /// With `originals` for its stand-ins. May load an assembly, and so run managed code.
    pub fn symbol(&self, index: u32, originals: &[Type], environment: &Environment) -> Result<Symbol, LoadError> {
        assert!(index < self.symbol_count);
        match self.head() {
            Some(head) => stored::symbol(head, index, originals, environment),
            None => environment.substitute(PackedSymbol(self.bytes.as_chunks().0[index as usize]).get(), originals),
        }
    }
}
