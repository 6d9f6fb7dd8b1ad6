//! The table of vector instructions, named by their mnemonics without the leading `v`.

use serde::{Deserialize, Serialize};

/// Where an instruction's operands go. The last source may be in memory, unless that says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Unary,
    Binary,
    Commutative,
    /// One source, never in memory.
    FromRegister,
    /// The same, with the source in the register field.
    Extract,
    /// The same, with this extension of the opcode.
    Shift(u8),
    /// `[if clear, if set, mask]`; none in memory.
    Blend,
    /// `[addend, left, right]`; the result replaces the addend.
    Fused,
}

#[derive(Clone, Copy)]
pub struct Encoding {
    pub form: Form,
    /// The legacy prefix, or zero.
    pub prefix: u8,
    /// The last escape byte.
    pub map: u8,
    pub wide: bool,
    pub opcode: u8,
}

impl Encoding {
    pub const fn has_immediate(self) -> bool {
        self.map == 0x3A || self.map == 0x0F && matches!(self.opcode, 0x70..=0x73 | 0xC2 | 0xC4..=0xC6)
    }
}

impl Instruction {
    /// With a memory operand, it selects another lane than with a register, or is another instruction.
    pub const fn reads_memory_otherwise(self) -> bool {
        matches!(self, Self::Insertps | Self::Movlhps)
    }

    /// It reads only as much of its last operand as it needs, which is at most half of its length.
    pub const fn reads_half(self) -> bool {
        use Instruction::*;
        let Encoding { map, opcode, .. } = self.encoding();
        map == 0x38 && matches!(opcode, 0x20..=0x25 | 0x30..=0x35) || matches!(self, Inserti128 | Cvtps2pd | Cvtdq2pd)
    }
}

const W0: bool = false;
const W1: bool = true;

macro_rules! instructions {
    ($(($form:expr, $prefix:literal, $map:literal, $wide:ident) { $($name:ident = $opcode:literal),* $(,)? })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Instruction {
            $($($name,)*)*
        }

        impl Instruction {
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            pub const fn encoding(self) -> Encoding {
                use Form::*;
                const TABLE: &[Encoding] =
                    &[$($(Encoding { form: $form, prefix: $prefix, map: $map, wide: $wide, opcode: $opcode },)*)*];
                TABLE[self as usize]
            }
        }
    };
}

// A shift whose name ends in `By` takes its count as the immediate.
instructions! {
    (Binary, 0x00, 0x0F, W0) {
        Subps = 0x5C, Minps = 0x5D, Divps = 0x5E, Maxps = 0x5F, Cmpps = 0xC2, Shufps = 0xC6, Movlhps = 0x16,
    }
    (Commutative, 0x00, 0x0F, W0) { Addps = 0x58, Mulps = 0x59 }
    (FromRegister, 0x00, 0x0F, W0) { Movmskps = 0x50 }
    (Unary, 0x00, 0x0F, W0) { Sqrtps = 0x51, Movaps = 0x28, Cvtdq2ps = 0x5B, Cvtps2pd = 0x5A }
    (Binary, 0x66, 0x0F, W0) {
        Subpd = 0x5C, Minpd = 0x5D, Divpd = 0x5E, Maxpd = 0x5F, Cmppd = 0xC2, Shufpd = 0xC6, Pandn = 0xDF, Psubb = 0xF8,
        Psubw = 0xF9, Psubd = 0xFA, Psubq = 0xFB, Psubsb = 0xE8, Psubsw = 0xE9, Psubusb = 0xD8, Psubusw = 0xD9,
        Pcmpgtb = 0x64, Pcmpgtw = 0x65, Pcmpgtd = 0x66, Packsswb = 0x63, Packuswb = 0x67, Punpckhqdq = 0x6D,
        Pinsrw = 0xC4, Psllw = 0xF1, Pslld = 0xF2, Psllq = 0xF3, Psrlw = 0xD1, Psrld = 0xD2, Psrlq = 0xD3, Psraw = 0xE1,
        Psrad = 0xE2,
    }
    (Commutative, 0x66, 0x0F, W0) {
        Addpd = 0x58, Mulpd = 0x59, Pand = 0xDB, Por = 0xEB, Pxor = 0xEF, Paddb = 0xFC, Paddw = 0xFD, Paddd = 0xFE,
        Paddq = 0xD4, Paddsb = 0xEC, Paddsw = 0xED, Paddusb = 0xDC, Paddusw = 0xDD, Pmullw = 0xD5, Pmuludq = 0xF4,
        Pcmpeqb = 0x74, Pcmpeqw = 0x75, Pcmpeqd = 0x76, Pminub = 0xDA, Pminsw = 0xEA, Pmaxub = 0xDE, Pmaxsw = 0xEE,
    }
    (FromRegister, 0x66, 0x0F, W0) { Movmskpd = 0x50, Pmovmskb = 0xD7 }
    (Shift(2), 0x66, 0x0F, W0) { PsrlwBy = 0x71, PsrldBy = 0x72, PsrlqBy = 0x73 }
    (Shift(3), 0x66, 0x0F, W0) { Psrldq = 0x73 }
    (Shift(4), 0x66, 0x0F, W0) { PsrawBy = 0x71, PsradBy = 0x72 }
    (Shift(6), 0x66, 0x0F, W0) { PsllwBy = 0x71, PslldBy = 0x72, PsllqBy = 0x73 }
    (Unary, 0x66, 0x0F, W0) { Sqrtpd = 0x51, Cvtpd2ps = 0x5A, Cvttpd2dq = 0xE6, Pshufd = 0x70, Movd = 0x6E }
    (Unary, 0x66, 0x0F, W1) { Movq = 0x6E }
    (Unary, 0xF3, 0x0F, W0) { Cvttps2dq = 0x5B, Cvtdq2pd = 0xE6 }
    (Binary, 0x66, 0x38, W0) {
        Pcmpgtq = 0x37, Packusdw = 0x2B, Pshufb = 0x00, Permilps = 0x0C, Permilpd = 0x0D, Permd = 0x36,
    }
    (Commutative, 0x66, 0x38, W0) {
        Pmulld = 0x40, Pmuldq = 0x28, Pcmpeqq = 0x29, Pminsb = 0x38, Pminsd = 0x39, Pminuw = 0x3A, Pminud = 0x3B,
        Pmaxsb = 0x3C, Pmaxsd = 0x3D, Pmaxuw = 0x3E, Pmaxud = 0x3F,
    }
    (Fused, 0x66, 0x38, W0) { Fmaddps = 0xB8 }
    (Unary, 0x66, 0x38, W0) {
        Pabsb = 0x1C, Pabsw = 0x1D, Pabsd = 0x1E, Pmovsxbw = 0x20, Pmovsxbd = 0x21, Pmovsxwd = 0x23, Pmovsxdq = 0x25,
        Pmovzxbw = 0x30, Pmovzxbd = 0x31, Pmovzxwd = 0x33, Pmovzxdq = 0x35, Pbroadcastb = 0x78, Pbroadcastw = 0x79,
        Pbroadcastd = 0x58, Pbroadcastq = 0x59,
    }
    (Fused, 0x66, 0x38, W1) { Fmaddpd = 0xB8 }
    (Binary, 0x66, 0x3A, W0) {
        Pinsrb = 0x20, Insertps = 0x21, Pinsrd = 0x22, Inserti128 = 0x38, Blendps = 0x0C, Blendpd = 0x0D,
    }
    (Blend, 0x66, 0x3A, W0) { Pblendvb = 0x4C }
    (Extract, 0x66, 0x3A, W0) { Pextrb = 0x14, Pextrw = 0x15, Pextrd = 0x16, Extracti128 = 0x39 }
    (Unary, 0x66, 0x3A, W0) { Roundps = 0x08, Roundpd = 0x09 }
    (Binary, 0x66, 0x3A, W1) { Pinsrq = 0x22 }
    (Extract, 0x66, 0x3A, W1) { Pextrq = 0x16 }
    (Unary, 0x66, 0x3A, W1) { Permq = 0x00 }
}
