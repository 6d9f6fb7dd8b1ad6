//! The table of x86's vector instructions, named by their mnemonics without the leading `v`, and of the
//! integer instructions that only intrinsics reach.
//!
//! An AVX-512 *mask* is an `I64` with a bit for each lane. It is in a mask register only within one row.

use serde::{Deserialize, Serialize};

use super::neon::NeonOp;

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
    /// `[if clear, if set, mask]`, all vectors; none in memory.
    Blend,
    /// Three sources, of which the result replaces the first.
    Fused,
    /// `crc32`: `[checksum, data]`, neither in memory; the result replaces the first.
    Checksum,
    /// `div`: `[lower, upper, divisor]`, in `rax`, `rdx` and a register. It is valid only after a test
    /// that the upper half is below the divisor.
    Quotient,

    // The rest have nothing in memory that they do not name.
    /// Two vectors to a mask; the second may be in memory.
    Compare,
    /// One vector to a mask.
    ToMask,
    FromMask,
    /// `[if clear, if set, mask]`
    MaskBlend,
    /// `[old, source, mask]`; the result replaces the first.
    Merge,
    /// The same, with the source in the register field.
    MergeExtract,
    /// `[old, address, mask]`; the result replaces the first.
    MaskedLoad,
    /// `[vector, address, mask]`; the result is the first.
    MaskedStore,
}

impl Form {
    pub const fn replaces_first(self) -> bool {
        matches!(self, Self::Fused | Self::Checksum | Self::Merge | Self::MergeExtract) || self.accesses_memory()
    }

    /// As its last operand.
    pub const fn takes_mask(self) -> bool {
        matches!(self, Self::FromMask | Self::MaskBlend | Self::Merge | Self::MergeExtract) || self.accesses_memory()
    }

    pub const fn gives_mask(self) -> bool {
        matches!(self, Self::Compare | Self::ToMask)
    }

    pub const fn accesses_memory(self) -> bool {
        matches!(self, Self::MaskedLoad | Self::MaskedStore)
    }
}

#[derive(Clone, Copy)]
pub struct Encoding {
    pub form: Form,
    /// The legacy prefix, or zero.
    pub prefix: u8,
    /// The last escape byte.
    pub map: u8,
    pub kind: Kind,
    pub opcode: u8,
}

/// The prefixes that an instruction has, and the W bit in them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// VEX, and EVEX if there is a 512-bit form.
    W0,
    W1,
    /// W0 under VEX, W1 under EVEX.
    W01,
    /// EVEX only.
    E0,
    E1,
}

impl Encoding {
    pub const fn has_immediate(self) -> bool {
        self.map == 0x3A || self.map == 0x0F && matches!(self.opcode, 0x70..=0x73 | 0xC2 | 0xC4..=0xC6)
    }

    pub const fn needs_evex(self) -> bool {
        matches!(self.kind, Kind::E0 | Kind::E1)
    }

    pub const fn is_wide(self, evex: bool) -> bool {
        matches!((self.kind, evex), (Kind::W1 | Kind::E1, _) | (Kind::W01, true))
    }
}

impl Instruction {
    /// With a memory operand, it selects another lane than with a register, is another instruction, or
    /// needs alignment.
    pub const fn reads_memory_otherwise(self) -> bool {
        matches!(self, Self::Insertps | Self::Movlhps | Self::Movhlps | Self::Movaps)
    }

    /// It reads only as much of its last operand as it needs, which is at most half of its length.
    pub const fn reads_half(self) -> bool {
        use Instruction::*;
        let Encoding { map, opcode, .. } = self.encoding();
        map == 0x38 && matches!(opcode, 0x20..=0x25 | 0x30..=0x35)
            || matches!(self, Inserti128 | Inserti256 | Cvtps2pd | Cvtdq2pd)
    }
}

macro_rules! instructions {
    ($(($form:expr, $prefix:literal, $map:literal, $kind:ident) { $($name:ident = $opcode:literal),* $(,)? })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Instruction {
            $($($name,)*)*
            /// From arm64's table.
            Neon(NeonOp),
        }

        impl Instruction {
            /// Of x86.
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            pub const fn form(self) -> Form {
                if let Self::Neon(op) = self { op.row.row().form } else { self.encoding().form }
            }

            /// Of an x86 instruction.
            pub const fn encoding(self) -> Encoding {
                use Form::*;
                match self {
                    $($(Self::$name => Encoding { form: $form, prefix: $prefix, map: $map, kind: Kind::$kind, opcode: $opcode },)*)*
                    Self::Neon(_) => panic!("an arm64 instruction has no x86 encoding"),
                }
            }
        }
    };
}

// A name that ends in `By` is the form with an immediate, and a number is the width of an integer.
instructions! {
    (Quotient, 0x00, 0x00, W0) { Div32 = 0xF7 }
    (Quotient, 0x00, 0x00, W1) { Div64 = 0xF7 }
    (Binary, 0x00, 0x0F, W0) {
        Subps = 0x5C, Minps = 0x5D, Divps = 0x5E, Maxps = 0x5F, Cmpps = 0xC2, Shufps = 0xC6, Movlhps = 0x16,
        Movhlps = 0x12,
    }
    (Commutative, 0x00, 0x0F, W0) { Addps = 0x58, Mulps = 0x59 }
    (FromRegister, 0x00, 0x0F, W0) { Movmskps = 0x50 }
    (Unary, 0x00, 0x0F, W0) {
        Sqrtps = 0x51, Movaps = 0x28, Cvtdq2ps = 0x5B, Cvtps2pd = 0x5A, Rcpps = 0x53, Rsqrtps = 0x52,
    }
    (Binary, 0x66, 0x0F, W0) {
        Cmppd = 0xC2, Pandn = 0xDF, Psubb = 0xF8, Psubw = 0xF9, Psubd = 0xFA, Psubsb = 0xE8, Psubsw = 0xE9,
        Psubusb = 0xD8, Psubusw = 0xD9, Pcmpgtb = 0x64, Pcmpgtw = 0x65, Pcmpgtd = 0x66, Packsswb = 0x63,
        Packuswb = 0x67, Pinsrw = 0xC4, Psllw = 0xF1, Pslld = 0xF2, Psrlw = 0xD1, Psrld = 0xD2, Psraw = 0xE1,
        Psrad = 0xE2, Addsubpd = 0xD0, Haddpd = 0x7C, Hsubpd = 0x7D, Packssdw = 0x6B, Punpcklbw = 0x60,
        Punpcklwd = 0x61, Punpckldq = 0x62, Punpckhbw = 0x68, Punpckhwd = 0x69, Punpckhdq = 0x6A,
    }
    (Binary, 0x66, 0x0F, W01) {
        Subpd = 0x5C, Minpd = 0x5D, Divpd = 0x5E, Maxpd = 0x5F, Shufpd = 0xC6, Psubq = 0xFB, Punpckhqdq = 0x6D,
        Psllq = 0xF3, Psrlq = 0xD3, Punpcklqdq = 0x6C,
    }
    (Commutative, 0x66, 0x0F, W0) {
        Pand = 0xDB, Por = 0xEB, Pxor = 0xEF, Paddb = 0xFC, Paddw = 0xFD, Paddd = 0xFE, Paddsb = 0xEC, Paddsw = 0xED,
        Paddusb = 0xDC, Paddusw = 0xDD, Pmullw = 0xD5, Pcmpeqb = 0x74, Pcmpeqw = 0x75, Pcmpeqd = 0x76, Pminub = 0xDA,
        Pminsw = 0xEA, Pmaxub = 0xDE, Pmaxsw = 0xEE, Pavgb = 0xE0, Pavgw = 0xE3, Pmaddwd = 0xF5, Pmulhw = 0xE5,
        Pmulhuw = 0xE4, Psadbw = 0xF6,
    }
    (Commutative, 0x66, 0x0F, W01) { Addpd = 0x58, Mulpd = 0x59, Paddq = 0xD4, Pmuludq = 0xF4 }
    (FromRegister, 0x66, 0x0F, W0) { Movmskpd = 0x50, Pmovmskb = 0xD7 }
    (Shift(2), 0x66, 0x0F, W0) { PsrlwBy = 0x71, PsrldBy = 0x72 }
    (Shift(2), 0x66, 0x0F, W01) { PsrlqBy = 0x73 }
    (Shift(3), 0x66, 0x0F, W0) { Psrldq = 0x73 }
    (Shift(4), 0x66, 0x0F, W0) { PsrawBy = 0x71, PsradBy = 0x72 }
    (Shift(6), 0x66, 0x0F, W0) { PsllwBy = 0x71, PslldBy = 0x72 }
    (Shift(6), 0x66, 0x0F, W01) { PsllqBy = 0x73 }
    (Shift(7), 0x66, 0x0F, W0) { Pslldq = 0x73 }
    (Unary, 0x66, 0x0F, W0) { Pshufd = 0x70, Movd = 0x6E, Cvtps2dq = 0x5B }
    (Unary, 0x66, 0x0F, W01) { Sqrtpd = 0x51, Cvtpd2ps = 0x5A, Cvttpd2dq = 0xE6 }
    (Unary, 0x66, 0x0F, W1) { Movq = 0x6E }
    (Binary, 0xF2, 0x0F, W0) { Cmpsd = 0xC2, Addsubps = 0xD0, Haddps = 0x7C, Hsubps = 0x7D, Cvtsi2sd32 = 0x2A }
    (Binary, 0xF2, 0x0F, W01) {
        Addsd = 0x58, Mulsd = 0x59, Subsd = 0x5C, Minsd = 0x5D, Divsd = 0x5E, Maxsd = 0x5F, Sqrtsd = 0x51,
        Cvtsd2ss = 0x5A,
    }
    (Unary, 0xF2, 0x0F, W0) { Pshuflw = 0x70, Cvtsd2si32 = 0x2D, Cvttsd2si32 = 0x2C }
    (Unary, 0xF2, 0x0F, W01) { Movddup = 0x12, Cvtpd2dq = 0xE6 }
    (Binary, 0xF2, 0x0F, W1) { Cvtsi2sd64 = 0x2A }
    (Unary, 0xF2, 0x0F, W1) { Cvtsd2si64 = 0x2D, Cvttsd2si64 = 0x2C }
    (Binary, 0xF3, 0x0F, W0) {
        Addss = 0x58, Mulss = 0x59, Subss = 0x5C, Minss = 0x5D, Divss = 0x5E, Maxss = 0x5F, Sqrtss = 0x51, Cmpss = 0xC2,
        Rcpss = 0x53, Rsqrtss = 0x52, Cvtss2sd = 0x5A, Cvtsi2ss32 = 0x2A,
    }
    (Unary, 0xF3, 0x0F, W0) {
        Cvttps2dq = 0x5B, Cvtdq2pd = 0xE6, Movsldup = 0x12, Movshdup = 0x16, MovqLow = 0x7E, Pshufhw = 0x70,
        Cvtss2si32 = 0x2D, Cvttss2si32 = 0x2C,
    }
    (Binary, 0xF3, 0x0F, W1) { Cvtsi2ss64 = 0x2A }
    (Unary, 0xF3, 0x0F, W1) { Cvtss2si64 = 0x2D, Cvttss2si64 = 0x2C }
    (Binary, 0x00, 0x38, W0) { Andn32 = 0xF2, Bextr32 = 0xF7, Bzhi32 = 0xF5 }
    (Checksum, 0x00, 0x38, W0) { Crc8 = 0xF0, Crc32 = 0xF1 }
    (Shift(1), 0x00, 0x38, W0) { Blsr32 = 0xF3 }
    (Shift(2), 0x00, 0x38, W0) { Blsmsk32 = 0xF3 }
    (Shift(3), 0x00, 0x38, W0) { Blsi32 = 0xF3 }
    (Binary, 0x00, 0x38, W1) { Andn64 = 0xF2, Bextr64 = 0xF7, Bzhi64 = 0xF5 }
    (Checksum, 0x00, 0x38, W1) { Crc64 = 0xF1 }
    (Shift(1), 0x00, 0x38, W1) { Blsr64 = 0xF3 }
    (Shift(2), 0x00, 0x38, W1) { Blsmsk64 = 0xF3 }
    (Shift(3), 0x00, 0x38, W1) { Blsi64 = 0xF3 }
    (Binary, 0x66, 0x38, W0) {
        Pcmpgtq = 0x37, Packusdw = 0x2B, Pshufb = 0x00, Permilps = 0x0C, Permd = 0x36, Phaddw = 0x01, Phaddd = 0x02,
        Phaddsw = 0x03, Pmaddubsw = 0x04, Phsubw = 0x05, Phsubd = 0x06, Phsubsw = 0x07, Psignb = 0x08, Psignw = 0x09,
        Psignd = 0x0A, Pmulhrsw = 0x0B, Psrlvd = 0x45, Psravd = 0x46, Psllvd = 0x47, Aesenc = 0xDC, Aesenclast = 0xDD,
        Aesdec = 0xDE, Aesdeclast = 0xDF,
    }
    (Binary, 0x66, 0x38, W01) { Permilpd = 0x0D }
    (Checksum, 0x66, 0x38, W0) { Crc16 = 0xF1 }
    (Commutative, 0x66, 0x38, W0) {
        Pmulld = 0x40, Pcmpeqq = 0x29, Pminsb = 0x38, Pminsd = 0x39, Pminuw = 0x3A, Pminud = 0x3B, Pmaxsb = 0x3C,
        Pmaxsd = 0x3D, Pmaxuw = 0x3E, Pmaxud = 0x3F, Gf2p8mulb = 0xCF,
    }
    (Commutative, 0x66, 0x38, W01) { Pmuldq = 0x28 }
    (Fused, 0x66, 0x38, W0) {
        Fmaddps = 0xB8, Fmadd213ps = 0xA8, Fmadd213ss = 0xA9, Fmsub213ps = 0xAA, Fmsub213ss = 0xAB, Fnmadd213ps = 0xAC,
        Fnmadd213ss = 0xAD, Fnmsub213ps = 0xAE, Fnmsub213ss = 0xAF, Fmaddsub213ps = 0xA6, Fmsubadd213ps = 0xA7,
        Pdpbusd = 0x50, Pdpbusds = 0x51, Pdpwssd = 0x52, Pdpwssds = 0x53,
    }
    (Unary, 0x66, 0x38, W0) {
        Pabsb = 0x1C, Pabsw = 0x1D, Pabsd = 0x1E, Pmovsxbw = 0x20, Pmovsxbd = 0x21, Pmovsxwd = 0x23, Pmovsxdq = 0x25,
        Pmovzxbw = 0x30, Pmovzxbd = 0x31, Pmovzxwd = 0x33, Pmovzxdq = 0x35, Pbroadcastb = 0x78, Pbroadcastw = 0x79,
        Pbroadcastd = 0x58, Phminposuw = 0x41, Pmovsxbq = 0x22, Pmovsxwq = 0x24, Pmovzxbq = 0x32, Pmovzxwq = 0x34,
        Aesimc = 0xDB,
    }
    (Unary, 0x66, 0x38, W01) { Pbroadcastq = 0x59 }
    (Binary, 0x66, 0x38, W1) { Psrlvq = 0x45, Psllvq = 0x47 }
    (Fused, 0x66, 0x38, W1) {
        Fmaddpd = 0xB8, Fmadd213pd = 0xA8, Fmadd213sd = 0xA9, Fmsub213pd = 0xAA, Fmsub213sd = 0xAB, Fnmadd213pd = 0xAC,
        Fnmadd213sd = 0xAD, Fnmsub213pd = 0xAE, Fnmsub213sd = 0xAF, Fmaddsub213pd = 0xA6, Fmsubadd213pd = 0xA7,
    }
    (Binary, 0xF2, 0x38, W0) { Pdep32 = 0xF5 }
    (Binary, 0xF2, 0x38, W1) { Pdep64 = 0xF5 }
    (Binary, 0xF3, 0x38, W0) { Pext32 = 0xF5 }
    (Binary, 0xF3, 0x38, W1) { Pext64 = 0xF5 }
    (Binary, 0x66, 0x3A, W0) {
        Pinsrb = 0x20, Insertps = 0x21, Pinsrd = 0x22, Inserti128 = 0x38, Blendps = 0x0C, Blendpd = 0x0D,
        Roundss = 0x0A, Roundsd = 0x0B, Pblendw = 0x0E, Palignr = 0x0F, Dpps = 0x40, Dppd = 0x41, Mpsadbw = 0x42,
        Pclmulqdq = 0x44, Perm2i128 = 0x46,
    }
    (Blend, 0x66, 0x3A, W0) { Pblendvb = 0x4C, Blendvps = 0x4A, Blendvpd = 0x4B }
    (Extract, 0x66, 0x3A, W0) { Pextrb = 0x14, Pextrw = 0x15, Pextrd = 0x16, Extracti128 = 0x39 }
    (Unary, 0x66, 0x3A, W0) { Roundps = 0x08, Aeskeygenassist = 0xDF }
    (Unary, 0x66, 0x3A, W01) { Roundpd = 0x09, PermilpdBy = 0x05 }
    (Binary, 0x66, 0x3A, W1) { Pinsrq = 0x22, Gf2p8affineqb = 0xCE, Gf2p8affineinvqb = 0xCF }
    (Extract, 0x66, 0x3A, W1) { Pextrq = 0x16 }
    (Unary, 0x66, 0x3A, W1) { Permq = 0x00 }

    // AVX-512.
    (Unary, 0x00, 0x0F, E0) { Cvtps2udq = 0x79, Cvttps2udq = 0x78 }
    (Unary, 0x00, 0x0F, E1) { Cvtpd2udq = 0x79, Cvttpd2udq = 0x78, Cvtqq2ps = 0x5B }
    (Compare, 0x00, 0x0F, E0) { CmppsToMask = 0xC2 }
    (Compare, 0x66, 0x0F, E1) { CmppdToMask = 0xC2 }
    (Unary, 0x66, 0x0F, E0) { Cvtps2qq = 0x7B, Cvttps2qq = 0x7A, Cvtps2uqq = 0x79, Cvttps2uqq = 0x78 }
    (Unary, 0x66, 0x0F, E1) { Cvtpd2qq = 0x7B, Cvttpd2qq = 0x7A, Cvtpd2uqq = 0x79, Cvttpd2uqq = 0x78 }
    (Binary, 0x66, 0x0F, E1) { Psraq = 0xE2 }
    (Shift(0), 0x66, 0x0F, E0) { Prord = 0x72 }
    (Shift(0), 0x66, 0x0F, E1) { Prorq = 0x72 }
    (Shift(1), 0x66, 0x0F, E0) { Prold = 0x72 }
    (Shift(1), 0x66, 0x0F, E1) { Prolq = 0x72 }
    (Shift(4), 0x66, 0x0F, E1) { PsraqBy = 0x72 }
    (Unary, 0xF2, 0x0F, E0) { Cvtudq2ps = 0x7A, Cvtsd2usi32 = 0x79, Cvttsd2usi32 = 0x78 }
    (Unary, 0xF2, 0x0F, E1) { Cvtuqq2ps = 0x7A, Cvtsd2usi64 = 0x79, Cvttsd2usi64 = 0x78 }
    (Binary, 0xF2, 0x0F, E0) { Cvtusi2sd32 = 0x7B }
    (Binary, 0xF2, 0x0F, E1) { Cvtusi2sd64 = 0x7B }
    (MaskedLoad, 0xF2, 0x0F, E0) { Movdqu8Load = 0x6F }
    (MaskedLoad, 0xF2, 0x0F, E1) { Movdqu16Load = 0x6F }
    (MaskedStore, 0xF2, 0x0F, E0) { Movdqu8Store = 0x7F }
    (MaskedStore, 0xF2, 0x0F, E1) { Movdqu16Store = 0x7F }
    (Unary, 0xF3, 0x0F, E0) { Cvtudq2pd = 0x7A, Cvtss2usi32 = 0x79, Cvttss2usi32 = 0x78 }
    (Unary, 0xF3, 0x0F, E1) { Cvtuqq2pd = 0x7A, Cvtqq2pd = 0xE6, Cvtss2usi64 = 0x79, Cvttss2usi64 = 0x78 }
    (Binary, 0xF3, 0x0F, E0) { Cvtusi2ss32 = 0x7B }
    (Binary, 0xF3, 0x0F, E1) { Cvtusi2ss64 = 0x7B }
    (MaskedLoad, 0xF3, 0x0F, E0) { Movdqu32Load = 0x6F }
    (MaskedLoad, 0xF3, 0x0F, E1) { Movdqu64Load = 0x6F }
    (MaskedStore, 0xF3, 0x0F, E0) { Movdqu32Store = 0x7F }
    (MaskedStore, 0xF3, 0x0F, E1) { Movdqu64Store = 0x7F }
    (Unary, 0x66, 0x38, E0) { Getexpps = 0x42, Rcp14ps = 0x4C, Rsqrt14ps = 0x4E, Pconflictd = 0xC4, Plzcntd = 0x44 }
    (Unary, 0x66, 0x38, E1) {
        Getexppd = 0x42, Rcp14pd = 0x4C, Rsqrt14pd = 0x4E, Pconflictq = 0xC4, Plzcntq = 0x44, Pabsq = 0x1F,
    }
    (Binary, 0x66, 0x38, E0) {
        Getexpss = 0x43, Rcp14ss = 0x4D, Rsqrt14ss = 0x4F, Scalefps = 0x2C, Scalefss = 0x2D, Prolvd = 0x15,
        Prorvd = 0x14, Permb = 0x8D,
    }
    (Binary, 0x66, 0x38, E1) {
        Getexpsd = 0x43, Rcp14sd = 0x4D, Rsqrt14sd = 0x4F, Scalefpd = 0x2C, Scalefsd = 0x2D, Prolvq = 0x15,
        Prorvq = 0x14, Permw = 0x8D, PermqVariable = 0x36, Psravq = 0x46, Psllvw = 0x12, Psrlvw = 0x10, Psravw = 0x11,
        Pmultishiftqb = 0x83,
    }
    (Commutative, 0x66, 0x38, E1) { Pmullq = 0x40, Pminsq = 0x39, Pminuq = 0x3B, Pmaxsq = 0x3D, Pmaxuq = 0x3F }
    (Fused, 0x66, 0x38, E0) { Permt2b = 0x7D, Permt2d = 0x7E }
    (Fused, 0x66, 0x38, E1) { Permt2w = 0x7D, Permt2q = 0x7E }
    (MaskBlend, 0x66, 0x38, E0) { Pblendmb = 0x66, Pblendmd = 0x64 }
    (MaskBlend, 0x66, 0x38, E1) { Pblendmw = 0x66, Pblendmq = 0x64 }
    (Merge, 0x66, 0x38, E0) { Pexpandb = 0x62, Pexpandd = 0x89 }
    (Merge, 0x66, 0x38, E1) { Pexpandw = 0x62, Pexpandq = 0x89 }
    (MergeExtract, 0x66, 0x38, E0) { Pcompressb = 0x63, Pcompressd = 0x8B }
    (MergeExtract, 0x66, 0x38, E1) { Pcompressw = 0x63, Pcompressq = 0x8B }
    (MaskedLoad, 0x66, 0x38, E0) { PexpandbLoad = 0x62, PexpanddLoad = 0x89 }
    (MaskedLoad, 0x66, 0x38, E1) { PexpandwLoad = 0x62, PexpandqLoad = 0x89 }
    (MaskedStore, 0x66, 0x38, E0) { PcompressbStore = 0x63, PcompressdStore = 0x8B }
    (MaskedStore, 0x66, 0x38, E1) { PcompresswStore = 0x63, PcompressqStore = 0x8B }
    (Extract, 0xF3, 0x38, E0) {
        Pmovwb = 0x30, Pmovdb = 0x31, Pmovqb = 0x32, Pmovdw = 0x33, Pmovqw = 0x34, Pmovqd = 0x35, Pmovswb = 0x20,
        Pmovsdb = 0x21, Pmovsqb = 0x22, Pmovsdw = 0x23, Pmovsqw = 0x24, Pmovsqd = 0x25, Pmovuswb = 0x10,
        Pmovusdb = 0x11, Pmovusqb = 0x12, Pmovusdw = 0x13, Pmovusqw = 0x14, Pmovusqd = 0x15,
    }
    (ToMask, 0xF3, 0x38, E0) { Pmovb2m = 0x29, Pmovd2m = 0x39 }
    (ToMask, 0xF3, 0x38, E1) { Pmovw2m = 0x29, Pmovq2m = 0x39 }
    (FromMask, 0xF3, 0x38, E0) { Pmovm2b = 0x28, Pmovm2d = 0x38 }
    (FromMask, 0xF3, 0x38, E1) { Pmovm2w = 0x28, Pmovm2q = 0x38 }
    (Unary, 0x66, 0x3A, E0) { Getmantps = 0x26, Reduceps = 0x56, Rndscaleps = 0x08 }
    (Unary, 0x66, 0x3A, E1) { Getmantpd = 0x26, Reducepd = 0x56, Rndscalepd = 0x09 }
    (Binary, 0x66, 0x3A, E0) {
        Getmantss = 0x27, Reducess = 0x57, Rndscaless = 0x0A, Rangeps = 0x50, Rangess = 0x51, Alignd = 0x03,
        Dbpsadbw = 0x42, Shufi128 = 0x43, Inserti256 = 0x3A,
    }
    (Binary, 0x66, 0x3A, E1) {
        Getmantsd = 0x27, Reducesd = 0x57, Rndscalesd = 0x0B, Rangepd = 0x50, Rangesd = 0x51, Alignq = 0x03,
    }
    (Fused, 0x66, 0x3A, E0) { Pternlogd = 0x25, Fixupimmps = 0x54, Fixupimmss = 0x55 }
    (Fused, 0x66, 0x3A, E1) { Fixupimmpd = 0x54, Fixupimmsd = 0x55 }
    (Extract, 0x66, 0x3A, E0) { Extracti256 = 0x3B }
    (Compare, 0x66, 0x3A, E0) { Pcmpb = 0x3F, Pcmpub = 0x3E, Pcmpd = 0x1F, Pcmpud = 0x1E }
    (Compare, 0x66, 0x3A, E1) { Pcmpw = 0x3F, Pcmpuw = 0x3E, Pcmpq = 0x1F, Pcmpuq = 0x1E }
    (ToMask, 0x66, 0x3A, E0) { Fpclassps = 0x66, Fpclassss = 0x67 }
    (ToMask, 0x66, 0x3A, E1) { Fpclasspd = 0x66, Fpclasssd = 0x67 }
}
