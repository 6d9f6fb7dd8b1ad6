//! The instruction sets that programs are told of. They decide the size of `Vector<T>`.

use cilica_abi::convention::Target;

/// x86's. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VectorLevel {
    None,
    Sse2,
    /// With SSE3, SSSE3 and POPCNT.
    Sse42,
    Avx,
    /// With FMA, BMI and LZCNT.
    Avx2,
    /// F, BW, CD, DQ and VL.
    Avx512,
    Avx512Vbmi,
    Avx512Vbmi2,
    Avx10v1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionSets {
    pub target: Target,
    pub level: VectorLevel,
    /// With PCLMULQDQ.
    pub aes: bool,
    /// Those two on more than 128 bits.
    pub wide_aes: bool,
    pub gfni: bool,
    pub vnni: bool,
    /// The longest vector that is reported as accelerated.
    pub accelerated_bytes: u8,
    /// The size of `Vector<T>`.
    pub vector_bytes: u8,
}

impl InstructionSets {
    /// The levels of the x86-64 psABI that code can be compiled for. Every such processor has AES.
    pub const LEVELS: [(&str, Self); 2] =
        [("x86-64-v3", Self::at(VectorLevel::Avx2, 32)), ("x86-64-v4", Self::at(VectorLevel::Avx512, 64))];

    const fn at(level: VectorLevel, accelerated_bytes: u8) -> Self {
        Self {
            target: Target::X64,
            level,
            aes: true,
            wide_aes: false,
            gfni: false,
            vnni: false,
            accelerated_bytes,
            vector_bytes: 32,
        }
    }

    /// All arm64 processors are treated alike.
    pub const ARM64: Self =
        Self { target: Target::Arm64, aes: false, vector_bytes: 16, ..Self::at(VectorLevel::None, 16) };

    #[cfg(target_arch = "aarch64")]
    pub fn of_processor() -> Self {
        Self::ARM64
    }

    #[cfg(target_arch = "x86_64")]
    pub fn of_processor() -> Self {
        use std::arch::x86_64::__cpuid_count;

        use VectorLevel::*;
        macro_rules! has {
            ($($feature:tt),*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        // The stubs ask the processor whether the upper halves of the 512-bit registers are in use.
        let tells_what_is_in_use = || __cpuid_count(0xD, 1).eax & 1 << 2 != 0;
        let steps: [(VectorLevel, &dyn Fn() -> bool); 4] = [
            (Avx512, &|| has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl") && tells_what_is_in_use()),
            (Avx512Vbmi, &|| has!("avx512vbmi", "avx512ifma")),
            (Avx512Vbmi2, &|| has!("avx512vbmi2", "avx512bitalg", "avx512vnni", "avx512vpopcntdq")),
            (Avx10v1, &|| has!("avx512fp16") && __cpuid_count(7, 1).edx & 1 << 19 != 0),
        ];
        let level = steps.into_iter().take_while(|(_, is_present)| is_present()).last().map_or(Avx2, |step| step.0);
        Self {
            target: Target::X64,
            aes: has!("aes", "pclmulqdq"),
            wide_aes: has!("vaes", "vpclmulqdq"),
            gfni: has!("gfni"),
            vnni: has!("avxvnni"),
            // Those with AVX-512 but without VBMI2 lower their clocks for 512-bit instructions.
            accelerated_bytes: if level >= Avx512Vbmi2 { 64 } else { 32 },
            level,
            vector_bytes: 32,
        }
    }

    /// Whether code for the other sets can run where these are.
    pub fn includes(self, other: Self) -> bool {
        self.target == other.target && self.level >= other.level && other.flags() & !self.flags() == 0
    }

    /// What is left under the `DOTNET_` variables, which `setting` gives by the rest of their names.
    pub fn limited(self, setting: impl Fn(&str) -> Option<u64>) -> Self {
        use VectorLevel::*;
        let is_enabled = |name| setting(name) != Some(0);
        if self.target == Target::Arm64 {
            let accelerated_bytes = if is_enabled("EnableHWIntrinsic") { self.accelerated_bytes } else { 0 };
            return Self { accelerated_bytes, ..self };
        }
        let below = [
            ("EnableHWIntrinsic", None),
            ("EnableSSE42", Sse2),
            ("EnableAVX", Sse42),
            ("EnableAVX2", Avx),
            ("EnableAVX512", Avx2),
            ("EnableAVX512v2", Avx512),
            ("EnableAVX512v3", Avx512Vbmi),
            ("EnableAVX10v1", Avx512Vbmi2),
        ];
        let level =
            below.into_iter().find(|&(name, _)| !is_enabled(name)).map_or(self.level, |it| it.1.min(self.level));
        let longest = if level >= Avx512 { 64 } else { 16 << u8::from(level >= Avx2) };
        // These two are decimal, where every other is hexadecimal.
        let bytes = |name| match setting(name)? {
            0x512.. => Some(64),
            0x256.. => Some(32),
            0x128.. => Some(16),
            _ => Option::None,
        };
        let preferred = bytes("PreferredVectorBitWidth");
        let aes = self.aes && level > None && is_enabled("EnableAES");
        Self {
            target: self.target,
            level,
            aes,
            wide_aes: self.wide_aes && aes && level >= Avx && is_enabled("EnableVAES"),
            gfni: self.gfni && level >= Sse42 && is_enabled("EnableGFNI"),
            vnni: self.vnni && level >= Avx2 && is_enabled("EnableAVXVNNI"),
            accelerated_bytes: if level == None { 0 } else { preferred.unwrap_or(self.accelerated_bytes).min(longest) },
            vector_bytes: bytes("MaxVectorTBitWidth")
                .unwrap_or(self.vector_bytes)
                .min(preferred.unwrap_or(longest))
                .min(longest),
        }
    }

    /// Code that was compiled for one number must not run under another.
    pub fn number(self) -> u32 {
        u32::from_le_bytes([
            (self.target as u8) << 6 | self.level as u8,
            self.flags(),
            self.accelerated_bytes,
            self.vector_bytes,
        ])
    }

    fn flags(self) -> u8 {
        [self.aes, self.wide_aes, self.gfni, self.vnni].into_iter().fold(0, |all, flag| all << 1 | u8::from(flag))
    }

    pub fn has_avx512(self) -> bool {
        self.level >= VectorLevel::Avx512
    }
}
