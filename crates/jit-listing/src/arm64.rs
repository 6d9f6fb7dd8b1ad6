//! arm64. A word that is no instruction is shown as `.word`.

use cilica_abi::convention::arm64::THREAD;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

use crate::{Line, number_text, with_thread_word};

pub(crate) fn decode(code: &[u8]) -> impl Iterator<Item = Line> {
    (0..).step_by(4).zip(code.as_chunks::<4>().0).map(|(offset, word)| {
        let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(word)) else {
            let text = format!(".word {:#010x}", u32::from_le_bytes(*word));
            return Line { offset, text, target: None, is_breakpoint: false };
        };
        let (mut text, mut target) = (instruction.to_string(), None);
        for operand in instruction.operands {
            match operand {
                Operand::PCOffset(distance) => {
                    let place = *target.insert(offset.wrapping_add(distance as u32));
                    text = text.replace(&operand.to_string(), &number_text(place));
                }
                Operand::RegPreIndex(base, field, false) if base == THREAD.number().into() => {
                    text = with_thread_word(text, field as u32);
                }
                _ => {}
            }
        }
        Line { offset, text, target, is_breakpoint: instruction.opcode == Opcode::BRK }
    })
}
