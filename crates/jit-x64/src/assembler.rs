//! The code buffer, labels, branches and final layout.
//!
//! A direct assembler writes each branch at once, so offsets are final as soon as they are known.
//! A relaxing one leaves branches and padding out of the buffer, and sizes them when it finishes:
//! every branch starts short and grows until all reach, which ends because none ever shrinks.

use cilica_jit_machine::{Assembled, Label, Skip};

use crate::Flag;

/// A place in the buffer, after this many gaps.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Point {
    offset: u32,
    gaps: u32,
}

const UNBOUND: Point = Point { offset: u32::MAX, gaps: 0 };
const SHORT_BRANCH: u32 = 2;

/// Bytes that are not in the buffer because their size is not known yet.
struct Gap {
    offset: u32,
    size: u32,
    kind: GapKind,
}

#[derive(Clone, Copy)]
enum GapKind {
    Branch { flag: Option<Flag>, target: Label },
    Padding { boundary: u32, most: u32 },
}

/// A 32-bit field that holds the distance to a label.
struct Fixup {
    field: Point,
    target: Label,
    origin: Origin,
}

#[derive(Clone, Copy)]
enum Origin {
    /// The end of the instruction, this many bytes after the field's start.
    After(u8),
    Label(Label),
}

#[derive(Default)]
pub struct Assembler {
    code: Vec<u8>,
    labels: Vec<Point>,
    fixups: Vec<Fixup>,
    gaps: Vec<Gap>,
    relaxing: bool,
}

impl Assembler {
    /// For one-pass code: forward branches to labels are long, and [`Self::offset`] is final.
    pub fn direct(capacity: usize) -> Self {
        Self { code: Vec::with_capacity(capacity), ..Self::default() }
    }

    /// Shortens branches and aligns when it finishes. Record positions with [`Self::mark`].
    pub fn relaxing() -> Self {
        Self { code: Vec::with_capacity(1024), relaxing: true, ..Self::default() }
    }

    /// The bytes so far; for a relaxing assembler, without its branches and padding.
    #[inline]
    pub fn offset(&self) -> u32 {
        self.code.len() as u32
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(UNBOUND);
        Label(self.labels.len() as u32 - 1)
    }

    pub fn bind(&mut self, label: Label) {
        debug_assert!(self.labels[label.0 as usize] == UNBOUND, "a label is bound twice");
        self.labels[label.0 as usize] = self.point();
    }

    /// A new label, bound here.
    pub fn mark(&mut self) -> Label {
        self.labels.push(self.point());
        Label(self.labels.len() as u32 - 1)
    }

    pub fn jump(&mut self, target: Label) {
        self.branch(None, target);
    }

    pub fn jump_if(&mut self, flag: Flag, target: Label) {
        self.branch(Some(flag), target);
    }

    pub fn call_label(&mut self, target: Label) {
        self.put(0xE8, 1);
        self.relative_field(target, 0);
    }

    pub fn skip(&mut self) -> Skip {
        self.start_skip(None)
    }

    #[inline]
    pub fn skip_if(&mut self, flag: Flag) -> Skip {
        self.start_skip(Some(flag))
    }

    /// Makes the skip end here.
    #[inline]
    pub fn land(&mut self, skip: Skip) {
        if self.relaxing {
            return self.bind(Label(skip.0));
        }
        let distance = i8::try_from(self.offset() - skip.0).expect("a skip is too long");
        self.code[skip.0 as usize - 1] = distance as u8;
    }

    /// Pads with no-ops to a multiple of `boundary`, unless that takes more than `most` bytes.
    pub fn align(&mut self, boundary: u32, most: u32) {
        if self.relaxing {
            self.gaps.push(Gap { offset: self.offset(), size: 0, kind: GapKind::Padding { boundary, most } });
        } else {
            self.nops(padding(self.offset(), boundary, most));
        }
    }

    /// Fills this many bytes with as few no-ops as possible.
    pub fn nops(&mut self, mut bytes: u32) {
        const NOPS: [&[u8]; 9] = [
            &[0x90],
            &[0x66, 0x90],
            &[0x0F, 0x1F, 0x00],
            &[0x0F, 0x1F, 0x40, 0x00],
            &[0x0F, 0x1F, 0x44, 0x00, 0x00],
            &[0x66, 0x0F, 0x1F, 0x44, 0x00, 0x00],
            &[0x0F, 0x1F, 0x80, 0x00, 0x00, 0x00, 0x00],
            &[0x0F, 0x1F, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
            &[0x66, 0x0F, 0x1F, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
        ];
        while bytes > 0 {
            let size = bytes.min(NOPS.len() as u32);
            self.data(NOPS[size as usize - 1]);
            bytes -= size;
        }
    }

    pub fn data(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    /// A jump table's entry: the `i32` distance from `table` to `target`.
    pub fn table_entry(&mut self, table: Label, target: Label) {
        self.fixups.push(Fixup { field: self.point(), target, origin: Origin::Label(table) });
        self.put(0, 4);
    }

    pub fn finish(mut self) -> Assembled {
        if !self.gaps.is_empty() {
            let shifts = self.size_gaps();
            self.fill_gaps(&shifts);
        }
        for fixup in &self.fixups {
            let field = fixup.field.offset as usize;
            let origin = match fixup.origin {
                Origin::After(bytes) => fixup.field.offset + u32::from(bytes),
                Origin::Label(label) => bound(&self.labels, label).offset,
            };
            let distance = bound(&self.labels, fixup.target).offset.wrapping_sub(origin);
            self.code[field..field + 4].copy_from_slice(&distance.to_le_bytes());
        }
        Assembled { code: self.code, labels: self.labels.into_iter().map(|point| point.offset).collect() }
    }

    /// Appends the low `count` bytes. Writing all eight and cutting back avoids a loop.
    #[inline]
    pub(crate) fn put(&mut self, bytes: u64, count: u32) {
        let end = self.code.len() + count as usize;
        self.code.extend_from_slice(&bytes.to_le_bytes());
        self.code.truncate(end);
    }

    /// The distance to a label from the end of an instruction that has `trailing` more bytes.
    pub(crate) fn relative_field(&mut self, target: Label, trailing: u32) {
        self.fixups.push(Fixup { field: self.point(), target, origin: Origin::After(4 + trailing as u8) });
        self.put(0, 4);
    }

    fn point(&self) -> Point {
        Point { offset: self.offset(), gaps: self.gaps.len() as u32 }
    }

    #[inline]
    fn start_skip(&mut self, flag: Option<Flag>) -> Skip {
        if self.relaxing {
            let target = self.label();
            self.branch(flag, target);
            return Skip(target.0);
        }
        self.short_branch(flag, 0);
        Skip(self.offset())
    }

    fn branch(&mut self, flag: Option<Flag>, target: Label) {
        if self.relaxing {
            let kind = GapKind::Branch { flag, target };
            return self.gaps.push(Gap { offset: self.offset(), size: SHORT_BRANCH, kind });
        }
        let distance = i64::from(self.labels[target.0 as usize].offset) - i64::from(self.offset() + SHORT_BRANCH);
        if let Ok(distance) = i8::try_from(distance) {
            self.short_branch(flag, distance);
        } else {
            self.long_branch_opcode(flag);
            self.relative_field(target, 0);
        }
    }

    #[inline]
    fn short_branch(&mut self, flag: Option<Flag>, distance: i8) {
        self.put(flag.map_or(0xEB, |flag| 0x70 | flag as u64) | u64::from(distance as u8) << 8, SHORT_BRANCH);
    }

    fn long_branch_opcode(&mut self, flag: Option<Flag>) {
        match flag {
            Some(flag) => self.put(0x800F | (flag as u64) << 8, 2),
            None => self.put(0xE9, 1),
        }
    }

    /// Returns, for each count of gaps, the bytes that so many take.
    fn size_gaps(&mut self) -> Vec<u32> {
        let mut shifts = vec![0; self.gaps.len() + 1];
        loop {
            for (index, gap) in self.gaps.iter_mut().enumerate() {
                if let GapKind::Padding { boundary, most } = gap.kind {
                    gap.size = padding(gap.offset + shifts[index], boundary, most);
                }
                shifts[index + 1] = shifts[index] + gap.size;
            }
            let mut settled = true;
            for (index, gap) in self.gaps.iter_mut().enumerate() {
                let (GapKind::Branch { flag, target }, SHORT_BRANCH) = (gap.kind, gap.size) else { continue };
                let target = bound(&self.labels, target);
                let distance =
                    (target.offset + shifts[target.gaps as usize]).wrapping_sub(gap.offset + shifts[index + 1]);
                if i8::try_from(distance as i32).is_err() {
                    gap.size = if flag.is_some() { 6 } else { 5 };
                    settled = false;
                }
            }
            if settled {
                return shifts;
            }
        }
    }

    fn fill_gaps(&mut self, shifts: &[u32]) {
        let fields = self.fixups.iter_mut().map(|fixup| &mut fixup.field);
        for point in self.labels.iter_mut().chain(fields) {
            point.offset += shifts[point.gaps as usize];
        }
        let capacity = self.code.len() + shifts[self.gaps.len()] as usize + 8;
        let fixed = std::mem::replace(&mut self.code, Vec::with_capacity(capacity));
        let mut copied = 0;
        for gap in std::mem::take(&mut self.gaps) {
            self.data(&fixed[copied..gap.offset as usize]);
            copied = gap.offset as usize;
            let GapKind::Branch { flag, target } = gap.kind else {
                self.nops(gap.size);
                continue;
            };
            let distance = bound(&self.labels, target).offset.wrapping_sub(self.offset() + gap.size);
            if gap.size == SHORT_BRANCH {
                self.short_branch(flag, distance as i8);
            } else {
                self.long_branch_opcode(flag);
                self.put(distance.into(), 4);
            }
        }
        self.data(&fixed[copied..]);
    }
}

fn bound(labels: &[Point], label: Label) -> Point {
    let point = labels[label.0 as usize];
    assert!(point != UNBOUND, "{label:?} is used but never bound");
    point
}

fn padding(offset: u32, boundary: u32, most: u32) -> u32 {
    let needed = offset.next_multiple_of(boundary) - offset;
    if needed <= most { needed } else { 0 }
}
