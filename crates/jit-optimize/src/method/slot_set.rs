//! Sets of slots whose size depends on what is in them, not on how many slots the method has.

use cilica_jit_api::slot_ir::Slot;

/// Some of the 64 slots from `64 * number` on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Word {
    number: u32,
    bits: u64,
}

/// Its words are in order, and none is empty.
#[derive(Default)]
pub(super) struct SlotSet(pub Vec<Word>);

const fn word_of(slot: Slot) -> Word {
    Word { number: slot.0 / 64, bits: 1 << (slot.0 % 64) }
}

fn find(words: &[Word], number: u32) -> Result<usize, usize> {
    words.binary_search_by_key(&number, |word| word.number)
}

impl SlotSet {
    pub fn insert(&mut self, slot: Slot) {
        self.add(&[word_of(slot)]);
    }

    pub fn remove(&mut self, slot: Slot) {
        let Word { number, bits } = word_of(slot);
        let Ok(position) = find(&self.0, number) else { return };
        self.0[position].bits &= !bits;
        if self.0[position].bits == 0 {
            self.0.remove(position);
        }
    }

    #[inline]
    pub fn add(&mut self, words: &[Word]) {
        for &word in words {
            match find(&self.0, word.number) {
                Ok(position) => self.0[position].bits |= word.bits,
                Err(position) => self.0.insert(position, word),
            }
        }
    }
}

pub(super) fn contains(words: &[Word], slot: Slot) -> bool {
    let Word { number, bits } = word_of(slot);
    find(words, number).is_ok_and(|position| words[position].bits & bits != 0)
}

/// In order, those of `first` but for `except`, and those of `second`.
pub(super) fn for_each_in_union(
    mut first: &[Word],
    except: Option<Slot>,
    mut second: &[Word],
    mut visit: impl FnMut(Slot),
) {
    let except = except.map(word_of);
    while let Some(number) = first.first().into_iter().chain(second.first()).map(|word| word.number).min() {
        let take = |words: &mut &[Word]| {
            let word = words.first().copied().filter(|word| word.number == number);
            *words = &words[usize::from(word.is_some())..];
            word.map_or(0, |word| word.bits)
        };
        let excluded = except.filter(|word| word.number == number).map_or(0, |word| word.bits);
        let mut bits = take(&mut first) & !excluded | take(&mut second);
        while bits != 0 {
            visit(Slot(number * 64 + bits.trailing_zeros()));
            bits &= bits - 1;
        }
    }
}
