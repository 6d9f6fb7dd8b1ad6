//! The addresses that optimized code and profiles hold, in terms that outlast the process.

use cilica_cache::{NameReader, NameWriter};
use cilica_jit_api::Symbol;
use cilica_jit_env::{method_id, type_id};
use cilica_types::LoadError;

use crate::calls::cells::CellKind;
use crate::ids;
use crate::runtime::Runtime;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Target {
    Value(Symbol),
    /// The unboxing cell of a `Symbol::Method`.
    Unboxing(Symbol),
    /// The word through which code reaches a symbol that it may have to bind.
    Word(Symbol),
}

impl Target {
    pub fn symbol(self) -> Symbol {
        let (Self::Value(symbol) | Self::Unboxing(symbol) | Self::Word(symbol)) = self;
        symbol
    }

    /// Gives where the name starts.
    pub fn write(self, names: &mut NameWriter) -> Option<u32> {
        let start = names.written().len() as u32;
        names.number(u32::from(matches!(self, Self::Unboxing(_))));
        names.symbol(self.symbol()).map(|()| start)
    }

    /// A word is read back as its symbol's value.
    pub fn read(mut names: NameReader, runtime: &Runtime) -> Result<Self, LoadError> {
        let kind = if names.number() == 0 { Self::Value } else { Self::Unboxing };
        names.symbol(&runtime.environment).map(kind)
    }

    /// What a value in a profile stands for.
    pub fn profiled(value: u64, is_cell: bool, runtime: &Runtime) -> Option<Self> {
        if !is_cell {
            return ids::type_at(value as usize).map(|ty| Self::Value(Symbol::Type(type_id(ty))));
        }
        // SAFETY: the site has called this value as a cell.
        let (method, kind) = (value != 0).then(|| unsafe { runtime.cell_method(value as usize) })??;
        Some(match kind {
            CellKind::Own => Self::Value(Symbol::Method(method_id(method))),
            CellKind::Unboxing => Self::Unboxing(Symbol::Method(method_id(method))),
            CellKind::Dispatch => Self::Value(Symbol::Dispatch(method_id(method))),
        })
    }

    /// `None` if that would allocate, run managed code or fail.
    pub fn existing_address(self, runtime: &Runtime) -> Option<u64> {
        let address = match self {
            Self::Unboxing(Symbol::Method(method)) => runtime.cell_taking_object(ids::method(method)),
            Self::Value(symbol) => runtime.existing_value(symbol, runtime.types.permanent()).ok()??,
            _ => return None,
        };
        Some(address as u64)
    }
}
