//! The CIL opcodes of Partition III, with what follows each and where control goes next.

/// What follows an opcode in the code stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandKind {
    None,
    I8,
    U8,
    I32,
    I64,
    F32,
    F64,
    ShortVariable,
    Variable,
    ShortBranch,
    Branch,
    Switch,
    Method,
    Field,
    Type,
    Signature,
    String,
    /// A type, method or field.
    Token,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call,
    Prefix,
    /// Always goes to its target: `br` and `leave`.
    Branch,
    /// May also fall through; `switch` is one.
    Conditional,
    /// Leaves the method, or ends a `finally`, `fault` or filter.
    Return,
    Throw,
}

macro_rules! opcodes {
    ($($code:literal $opcode:ident $name:literal $operand:ident $flow:ident)*) => {
        /// Numbered densely, so that a `match` is one jump table; [`Opcode::code`] is the encoding.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u8)]
        pub enum Opcode { $($opcode),* }

        impl Opcode {
            pub const ALL: &[Self] = &[$(Self::$opcode),*];

            /// Two-byte opcodes have 0xFE in the high byte.
            pub const fn code(self) -> u16 {
                match self { $(Self::$opcode => $code),* }
            }

            pub const fn name(self) -> &'static str {
                match self { $(Self::$opcode => $name),* }
            }

            #[inline]
            pub const fn operand_kind(self) -> OperandKind {
                match self { $(Self::$opcode => OperandKind::$operand),* }
            }

            #[inline]
            pub const fn flow(self) -> Flow {
                match self { $(Self::$opcode => Flow::$flow),* }
            }
        }
    };
}

impl Opcode {
    /// The first byte of every two-byte opcode.
    pub const ESCAPE: u8 = 0xFE;

    #[inline]
    pub const fn from_code(code: u16) -> Option<Self> {
        static BY_CODE: [[Option<Opcode>; 256]; 2] = {
            let mut table = [[None; 256]; 2];
            let mut index = 0;
            while index < Opcode::ALL.len() {
                let code = Opcode::ALL[index].code();
                table[(code > 0xFF) as usize][code as usize & 0xFF] = Some(Opcode::ALL[index]);
                index += 1;
            }
            table
        };
        match code.to_be_bytes() {
            [0, low] => BY_CODE[0][low as usize],
            [Self::ESCAPE, low] => BY_CODE[1][low as usize],
            _ => None,
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|opcode| opcode.name() == name)
    }

    pub const fn falls_through(self) -> bool {
        !matches!(self.flow(), Flow::Branch | Flow::Return | Flow::Throw)
    }
}

opcodes! {
    0x00 Nop "nop" None Next
    0x01 Break "break" None Next
    0x02 Ldarg0 "ldarg.0" None Next
    0x03 Ldarg1 "ldarg.1" None Next
    0x04 Ldarg2 "ldarg.2" None Next
    0x05 Ldarg3 "ldarg.3" None Next
    0x06 Ldloc0 "ldloc.0" None Next
    0x07 Ldloc1 "ldloc.1" None Next
    0x08 Ldloc2 "ldloc.2" None Next
    0x09 Ldloc3 "ldloc.3" None Next
    0x0A Stloc0 "stloc.0" None Next
    0x0B Stloc1 "stloc.1" None Next
    0x0C Stloc2 "stloc.2" None Next
    0x0D Stloc3 "stloc.3" None Next
    0x0E LdargS "ldarg.s" ShortVariable Next
    0x0F LdargaS "ldarga.s" ShortVariable Next
    0x10 StargS "starg.s" ShortVariable Next
    0x11 LdlocS "ldloc.s" ShortVariable Next
    0x12 LdlocaS "ldloca.s" ShortVariable Next
    0x13 StlocS "stloc.s" ShortVariable Next
    0x14 Ldnull "ldnull" None Next
    0x15 LdcI4M1 "ldc.i4.m1" None Next
    0x16 LdcI4_0 "ldc.i4.0" None Next
    0x17 LdcI4_1 "ldc.i4.1" None Next
    0x18 LdcI4_2 "ldc.i4.2" None Next
    0x19 LdcI4_3 "ldc.i4.3" None Next
    0x1A LdcI4_4 "ldc.i4.4" None Next
    0x1B LdcI4_5 "ldc.i4.5" None Next
    0x1C LdcI4_6 "ldc.i4.6" None Next
    0x1D LdcI4_7 "ldc.i4.7" None Next
    0x1E LdcI4_8 "ldc.i4.8" None Next
    0x1F LdcI4S "ldc.i4.s" I8 Next
    0x20 LdcI4 "ldc.i4" I32 Next
    0x21 LdcI8 "ldc.i8" I64 Next
    0x22 LdcR4 "ldc.r4" F32 Next
    0x23 LdcR8 "ldc.r8" F64 Next
    0x25 Dup "dup" None Next
    0x26 Pop "pop" None Next
    0x27 Jmp "jmp" Method Return
    0x28 Call "call" Method Call
    0x29 Calli "calli" Signature Call
    0x2A Ret "ret" None Return
    0x2B BrS "br.s" ShortBranch Branch
    0x2C BrfalseS "brfalse.s" ShortBranch Conditional
    0x2D BrtrueS "brtrue.s" ShortBranch Conditional
    0x2E BeqS "beq.s" ShortBranch Conditional
    0x2F BgeS "bge.s" ShortBranch Conditional
    0x30 BgtS "bgt.s" ShortBranch Conditional
    0x31 BleS "ble.s" ShortBranch Conditional
    0x32 BltS "blt.s" ShortBranch Conditional
    0x33 BneUnS "bne.un.s" ShortBranch Conditional
    0x34 BgeUnS "bge.un.s" ShortBranch Conditional
    0x35 BgtUnS "bgt.un.s" ShortBranch Conditional
    0x36 BleUnS "ble.un.s" ShortBranch Conditional
    0x37 BltUnS "blt.un.s" ShortBranch Conditional
    0x38 Br "br" Branch Branch
    0x39 Brfalse "brfalse" Branch Conditional
    0x3A Brtrue "brtrue" Branch Conditional
    0x3B Beq "beq" Branch Conditional
    0x3C Bge "bge" Branch Conditional
    0x3D Bgt "bgt" Branch Conditional
    0x3E Ble "ble" Branch Conditional
    0x3F Blt "blt" Branch Conditional
    0x40 BneUn "bne.un" Branch Conditional
    0x41 BgeUn "bge.un" Branch Conditional
    0x42 BgtUn "bgt.un" Branch Conditional
    0x43 BleUn "ble.un" Branch Conditional
    0x44 BltUn "blt.un" Branch Conditional
    0x45 Switch "switch" Switch Conditional
    0x46 LdindI1 "ldind.i1" None Next
    0x47 LdindU1 "ldind.u1" None Next
    0x48 LdindI2 "ldind.i2" None Next
    0x49 LdindU2 "ldind.u2" None Next
    0x4A LdindI4 "ldind.i4" None Next
    0x4B LdindU4 "ldind.u4" None Next
    0x4C LdindI8 "ldind.i8" None Next
    0x4D LdindI "ldind.i" None Next
    0x4E LdindR4 "ldind.r4" None Next
    0x4F LdindR8 "ldind.r8" None Next
    0x50 LdindRef "ldind.ref" None Next
    0x51 StindRef "stind.ref" None Next
    0x52 StindI1 "stind.i1" None Next
    0x53 StindI2 "stind.i2" None Next
    0x54 StindI4 "stind.i4" None Next
    0x55 StindI8 "stind.i8" None Next
    0x56 StindR4 "stind.r4" None Next
    0x57 StindR8 "stind.r8" None Next
    0x58 Add "add" None Next
    0x59 Sub "sub" None Next
    0x5A Mul "mul" None Next
    0x5B Div "div" None Next
    0x5C DivUn "div.un" None Next
    0x5D Rem "rem" None Next
    0x5E RemUn "rem.un" None Next
    0x5F And "and" None Next
    0x60 Or "or" None Next
    0x61 Xor "xor" None Next
    0x62 Shl "shl" None Next
    0x63 Shr "shr" None Next
    0x64 ShrUn "shr.un" None Next
    0x65 Neg "neg" None Next
    0x66 Not "not" None Next
    0x67 ConvI1 "conv.i1" None Next
    0x68 ConvI2 "conv.i2" None Next
    0x69 ConvI4 "conv.i4" None Next
    0x6A ConvI8 "conv.i8" None Next
    0x6B ConvR4 "conv.r4" None Next
    0x6C ConvR8 "conv.r8" None Next
    0x6D ConvU4 "conv.u4" None Next
    0x6E ConvU8 "conv.u8" None Next
    0x6F Callvirt "callvirt" Method Call
    0x70 Cpobj "cpobj" Type Next
    0x71 Ldobj "ldobj" Type Next
    0x72 Ldstr "ldstr" String Next
    0x73 Newobj "newobj" Method Call
    0x74 Castclass "castclass" Type Next
    0x75 Isinst "isinst" Type Next
    0x76 ConvRUn "conv.r.un" None Next
    0x79 Unbox "unbox" Type Next
    0x7A Throw "throw" None Throw
    0x7B Ldfld "ldfld" Field Next
    0x7C Ldflda "ldflda" Field Next
    0x7D Stfld "stfld" Field Next
    0x7E Ldsfld "ldsfld" Field Next
    0x7F Ldsflda "ldsflda" Field Next
    0x80 Stsfld "stsfld" Field Next
    0x81 Stobj "stobj" Type Next
    0x82 ConvOvfI1Un "conv.ovf.i1.un" None Next
    0x83 ConvOvfI2Un "conv.ovf.i2.un" None Next
    0x84 ConvOvfI4Un "conv.ovf.i4.un" None Next
    0x85 ConvOvfI8Un "conv.ovf.i8.un" None Next
    0x86 ConvOvfU1Un "conv.ovf.u1.un" None Next
    0x87 ConvOvfU2Un "conv.ovf.u2.un" None Next
    0x88 ConvOvfU4Un "conv.ovf.u4.un" None Next
    0x89 ConvOvfU8Un "conv.ovf.u8.un" None Next
    0x8A ConvOvfIUn "conv.ovf.i.un" None Next
    0x8B ConvOvfUUn "conv.ovf.u.un" None Next
    0x8C Box "box" Type Next
    0x8D Newarr "newarr" Type Next
    0x8E Ldlen "ldlen" None Next
    0x8F Ldelema "ldelema" Type Next
    0x90 LdelemI1 "ldelem.i1" None Next
    0x91 LdelemU1 "ldelem.u1" None Next
    0x92 LdelemI2 "ldelem.i2" None Next
    0x93 LdelemU2 "ldelem.u2" None Next
    0x94 LdelemI4 "ldelem.i4" None Next
    0x95 LdelemU4 "ldelem.u4" None Next
    0x96 LdelemI8 "ldelem.i8" None Next
    0x97 LdelemI "ldelem.i" None Next
    0x98 LdelemR4 "ldelem.r4" None Next
    0x99 LdelemR8 "ldelem.r8" None Next
    0x9A LdelemRef "ldelem.ref" None Next
    0x9B StelemI "stelem.i" None Next
    0x9C StelemI1 "stelem.i1" None Next
    0x9D StelemI2 "stelem.i2" None Next
    0x9E StelemI4 "stelem.i4" None Next
    0x9F StelemI8 "stelem.i8" None Next
    0xA0 StelemR4 "stelem.r4" None Next
    0xA1 StelemR8 "stelem.r8" None Next
    0xA2 StelemRef "stelem.ref" None Next
    0xA3 Ldelem "ldelem" Type Next
    0xA4 Stelem "stelem" Type Next
    0xA5 UnboxAny "unbox.any" Type Next
    0xB3 ConvOvfI1 "conv.ovf.i1" None Next
    0xB4 ConvOvfU1 "conv.ovf.u1" None Next
    0xB5 ConvOvfI2 "conv.ovf.i2" None Next
    0xB6 ConvOvfU2 "conv.ovf.u2" None Next
    0xB7 ConvOvfI4 "conv.ovf.i4" None Next
    0xB8 ConvOvfU4 "conv.ovf.u4" None Next
    0xB9 ConvOvfI8 "conv.ovf.i8" None Next
    0xBA ConvOvfU8 "conv.ovf.u8" None Next
    0xC2 Refanyval "refanyval" Type Next
    0xC3 Ckfinite "ckfinite" None Next
    0xC6 Mkrefany "mkrefany" Type Next
    0xD0 Ldtoken "ldtoken" Token Next
    0xD1 ConvU2 "conv.u2" None Next
    0xD2 ConvU1 "conv.u1" None Next
    0xD3 ConvI "conv.i" None Next
    0xD4 ConvOvfI "conv.ovf.i" None Next
    0xD5 ConvOvfU "conv.ovf.u" None Next
    0xD6 AddOvf "add.ovf" None Next
    0xD7 AddOvfUn "add.ovf.un" None Next
    0xD8 MulOvf "mul.ovf" None Next
    0xD9 MulOvfUn "mul.ovf.un" None Next
    0xDA SubOvf "sub.ovf" None Next
    0xDB SubOvfUn "sub.ovf.un" None Next
    0xDC Endfinally "endfinally" None Return
    0xDD Leave "leave" Branch Branch
    0xDE LeaveS "leave.s" ShortBranch Branch
    0xDF StindI "stind.i" None Next
    0xE0 ConvU "conv.u" None Next
    0xFE00 Arglist "arglist" None Next
    0xFE01 Ceq "ceq" None Next
    0xFE02 Cgt "cgt" None Next
    0xFE03 CgtUn "cgt.un" None Next
    0xFE04 Clt "clt" None Next
    0xFE05 CltUn "clt.un" None Next
    0xFE06 Ldftn "ldftn" Method Next
    0xFE07 Ldvirtftn "ldvirtftn" Method Next
    0xFE09 Ldarg "ldarg" Variable Next
    0xFE0A Ldarga "ldarga" Variable Next
    0xFE0B Starg "starg" Variable Next
    0xFE0C Ldloc "ldloc" Variable Next
    0xFE0D Ldloca "ldloca" Variable Next
    0xFE0E Stloc "stloc" Variable Next
    0xFE0F Localloc "localloc" None Next
    0xFE11 Endfilter "endfilter" None Return
    0xFE12 Unaligned "unaligned." U8 Prefix
    0xFE13 Volatile "volatile." None Prefix
    0xFE14 Tail "tail." None Prefix
    0xFE15 Initobj "initobj" Type Next
    0xFE16 Constrained "constrained." Type Prefix
    0xFE17 Cpblk "cpblk" None Next
    0xFE18 Initblk "initblk" None Next
    0xFE19 No "no." U8 Prefix
    0xFE1A Rethrow "rethrow" None Throw
    0xFE1C Sizeof "sizeof" Type Next
    0xFE1D Refanytype "refanytype" None Next
    0xFE1E Readonly "readonly." None Prefix
}
