//! The instruction sets that programs are told of. They decide the size of `Vector<T>`.

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VectorLevel {
    None,
    Sse2,
    /// With SSE3, SSSE3 and POPCNT.
    Sse42,
    Avx,
    /// With FMA, BMI and LZCNT.
    Avx2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstructionSets {
    pub level: VectorLevel,
    /// With PCLMULQDQ.
    pub aes: bool,
}

impl InstructionSets {
    /// What the processor has, without the sets that `is_disabled` names as `DOTNET_Enable…` does.
    pub fn detect(is_disabled: impl Fn(&str) -> bool) -> Self {
        use VectorLevel::*;
        let below = [("HWIntrinsic", None), ("SSE42", Sse2), ("AVX", Sse42), ("AVX2", Avx)];
        let level = below.into_iter().find(|(name, _)| is_disabled(name)).map_or(Avx2, |(_, level)| level);
        let has_aes = is_x86_feature_detected!("aes") && is_x86_feature_detected!("pclmulqdq");
        Self { level, aes: has_aes && level > None && !is_disabled("AES") }
    }

    /// Code that was compiled for one number must not run under another.
    pub fn number(self) -> u32 {
        (self.level as u32) << 1 | u32::from(self.aes)
    }

    pub fn has_long_vectors(self) -> bool {
        self.level >= VectorLevel::Avx2
    }
}
