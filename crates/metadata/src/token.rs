//! Tokens: a table number and a row, counted from one.

use std::fmt;

use crate::Table;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Default)]
pub struct Token(pub u32);

impl Token {
    /// The top byte of a token whose row is an offset into the user string heap.
    pub const USER_STRING: u8 = 0x70;
    /// What a damaged index decodes to.
    pub const INVALID: Self = Self(u32::MAX);

    #[inline]
    pub const fn new(table: Table, row: u32) -> Self {
        if row > 0x00FF_FFFF { Self::INVALID } else { Self((table as u32) << 24 | row) }
    }

    #[inline]
    pub const fn kind(self) -> u8 {
        (self.0 >> 24) as u8
    }

    #[inline]
    pub const fn table(self) -> Option<Table> {
        Table::from_number(self.kind())
    }

    #[inline]
    pub const fn row(self) -> u32 {
        self.0 & 0x00FF_FFFF
    }

    #[inline]
    pub const fn is_nil(self) -> bool {
        self.row() == 0
    }

    #[inline]
    pub const fn is(self, table: Table) -> bool {
        self.kind() == table as u8
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{:08X}", self.0)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
