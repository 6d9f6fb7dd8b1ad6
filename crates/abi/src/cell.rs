//! Call cells. Every managed call loads a cell's address into the cell register and calls the code
//! that the cell names, so a new tier takes over by one store and no machine code is ever patched.
//! Virtual slots, delegates and `ldftn` all hold the addresses of cells.

use std::mem::offset_of;
use std::sync::atomic::AtomicUsize;

#[repr(C)]
#[derive(Default)]
pub struct Cell {
    pub code: AtomicUsize,
    /// For a method's own cell, its link table once it has baseline code. Other kinds of cell keep
    /// what their code needs: the next cell, a slot number, a Rust function.
    pub data: AtomicUsize,
    /// The runtime's handle of the method that this cell stands for.
    pub method: AtomicUsize,
}

pub const CODE: u32 = offset_of!(Cell, code) as u32;
pub const DATA: u32 = offset_of!(Cell, data) as u32;

/// A link table belongs to one exact method and is all that its shareable code knows of the process:
/// this header and a word per symbol. The profile's words lie before it, so that short displacements reach both.
///
/// A symbol's word is zero until it is bound, unless the code only calls it: that word starts as a cell that binds it.
pub mod link_table {
    /// The address of the method's own cell.
    pub const CELL: u32 = 0;
    /// An `i32` that each call decrements; the method is hot when it goes negative.
    pub const CALL_COUNTDOWN: u32 = 8;
    /// The same for each turn of any loop.
    pub const LOOP_COUNTDOWN: u32 = 12;
    pub const SYMBOLS: u32 = 16;

    pub const fn symbol(index: u32) -> u32 {
        SYMBOLS + 8 * index
    }

    pub const PROFILE_WORD_BYTES: u32 = 4;

    pub const fn profile_word(word_count: u32, word: u32) -> i32 {
        (word as i32 - word_count as i32) * PROFILE_WORD_BYTES as i32
    }
}

/// Where a baseline frame keeps its link table, from the frame pointer. It identifies the method.
pub const FRAME_LINK_TABLE: i32 = -8;
