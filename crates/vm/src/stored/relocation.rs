//! Finds the addresses in optimized code, by compiling it twice with made-up ones.
//!
//! The optimizer treats an address as a number, and may fold it into anything. In the second compilation every address
//! has all its bits flipped, but for the three that alignment fixes. If the two results differ only in whole words that
//! are one address plus one offset, then nothing else depends on the addresses, and those words are the relocations.
//! Otherwise the code is not stored. So the optimizer needs no second mode, and no change to it can break this.

use cilica_jit_api::optimized_code::{FrameState, OptimizedCode, StateValue};
use serde::{Deserialize, Serialize};

pub(super) const ALIGNMENT_BITS: u64 = 7;
const MARK: u64 = 1 << 46;
/// Made-up addresses are too far apart for one to be a 32-bit displacement from another.
const SPACING_BITS: u32 = 33;
pub(super) const MOST_TARGETS: usize = (MARK >> SPACING_BITS) as usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    First,
    Second,
}

impl Pass {
    fn flipped_bits(self) -> u64 {
        if self == Self::First { 0 } else { (MARK - 1) & !ALIGNMENT_BITS }
    }

    pub fn address(self, target: usize, low_bits: u8) -> u64 {
        let scatter = (target as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 34 & !ALIGNMENT_BITS;
        (MARK | (target as u64) << SPACING_BITS | 1 << (SPACING_BITS - 1) | scatter | u64::from(low_bits))
            ^ self.flipped_bits()
    }

    /// The target that a number would be near, if it were an address.
    pub fn target_near(self, address: u64) -> Option<usize> {
        ((address ^ self.flipped_bits()).checked_sub(MARK)).map(|offset| (offset >> SPACING_BITS) as usize)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Relocation {
    /// An offset in the code, or the number of a constant among those of the frame states.
    pub place: u32,
    pub target: u32,
    pub addend: i32,
}

impl Relocation {
    fn between(place: usize, first: u64, second: u64, low_bits: &[u8]) -> Option<Self> {
        let target = Pass::First.target_near(first)?;
        let low_bits = *low_bits.get(target)?;
        let addend = first.wrapping_sub(Pass::First.address(target, low_bits));
        (second.wrapping_sub(Pass::Second.address(target, low_bits)) == addend).then_some(())?;
        Some(Self { place: place as u32, target: target as u32, addend: i32::try_from(addend as i64).ok()? })
    }

    pub fn value(self, addresses: &[u64]) -> u64 {
        addresses[self.target as usize].wrapping_add_signed(self.addend.into())
    }

    pub fn apply(self, code: &mut [u8], addresses: &[u64]) {
        code[self.place as usize..][..8].copy_from_slice(&self.value(addresses).to_le_bytes());
    }
}

pub(super) fn constants(states: &mut [FrameState]) -> impl Iterator<Item = &mut i64> {
    let values = states.iter_mut().flat_map(|FrameState { activations, objects }| {
        let in_slots = activations.iter_mut().flat_map(|activation| {
            let in_memory = activation.in_memory.iter_mut().map(|(_, address)| address);
            activation.parts.iter_mut().map(|(_, part)| &mut part.value).chain(in_memory)
        });
        in_slots.chain(objects.iter_mut().flat_map(|object| &mut object.parts).map(|part| &mut part.value))
    });
    values.filter_map(|value| if let StateValue::Const(bits) = value { Some(bits) } else { None })
}

/// The relocations of the code and of the frame states, whose places are zeroed. `low_bits` has each target's.
pub(super) fn find(
    first: &mut OptimizedCode,
    mut second: OptimizedCode,
    low_bits: &[u8],
) -> Option<[Vec<Relocation>; 2]> {
    let (mut in_code, mut in_states) = (Vec::new(), Vec::new());
    // A little-endian address differs in its first byte, whatever is added to it.
    for place in 0..first.code.len().min(second.code.len()) {
        if first.code[place] != second.code[place] {
            let take = |code: &mut [u8]| Some(u64::from_le_bytes(std::mem::take(code[place..].first_chunk_mut()?)));
            in_code.push(Relocation::between(place, take(&mut first.code)?, take(&mut second.code)?, low_bits)?);
        }
    }
    for (place, (one, other)) in constants(&mut first.states).zip(constants(&mut second.states)).enumerate() {
        if one != other {
            in_states.push(Relocation::between(
                place,
                std::mem::take(one) as u64,
                std::mem::take(other) as u64,
                low_bits,
            )?);
        }
    }
    (*first == second).then_some([in_code, in_states])
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOW_BITS: [u8; 2] = [0, 2];

    /// `word` stands for what the optimizer makes of two addresses.
    fn relocations(word: fn(u64, u64) -> u64) -> Option<Vec<Relocation>> {
        let [mut first, second] = [Pass::First, Pass::Second].map(|pass| {
            let word = word(pass.address(0, LOW_BITS[0]), pass.address(1, LOW_BITS[1]));
            OptimizedCode { code: [&[0x48, 0xB8][..], &word.to_le_bytes(), &[0xC3; 8]].concat(), ..Default::default() }
        });
        find(&mut first, second, &LOW_BITS).map(|[in_code, _]| in_code)
    }

    #[test]
    fn an_address_with_an_offset_is_a_relocation() {
        assert_eq!(relocations(|_, other| other - 40), Some(vec![Relocation { place: 2, target: 1, addend: -40 }]));
        assert_eq!(relocations(|_, other| other & 2), Some(vec![]));
        assert_eq!(relocations(|_, _| Pass::First.address(0, 0)), Some(vec![]));
    }

    #[test]
    fn any_other_use_of_an_address_is_refused() {
        let uses: [fn(u64, u64) -> u64; 6] = [
            |one, _| one as u32 as u64,
            |one, _| one >> 4 & 1,
            |one, _| one & !31,
            |one, other| other.wrapping_sub(one),
            |one, other| u64::from(one < other),
            |one, _| one.wrapping_mul(31),
        ];
        assert_eq!(uses.map(relocations), [const { None }; 6]);
    }
}
