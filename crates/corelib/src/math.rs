//! `Math` and `MathF`. The stock runtime calls the C library's functions too, so the results agree to
//! the bit. Managed code calls them directly.

use cilica_vm::{Implementation, RuntimeCall};

macro_rules! c_functions {
    ($($name:literal => $double:ident, $single:ident;)*) => {
        // Only their addresses are taken here; the callers know the signatures.
        #[link(name = "m")]
        unsafe extern "C" {
            $(fn $double(); fn $single();)*
        }

        pub(crate) const CALLS: &[RuntimeCall] = &[$(
            (concat!("Math::", $name), Implementation::C($double)),
            (concat!("MathF::", $name), Implementation::C($single)),
        )*];
    };
}

c_functions! {
    "Acos" => acos, acosf;
    "Acosh" => acosh, acoshf;
    "Asin" => asin, asinf;
    "Asinh" => asinh, asinhf;
    "Atan" => atan, atanf;
    "Atan2" => atan2, atan2f;
    "Atanh" => atanh, atanhf;
    "Cbrt" => cbrt, cbrtf;
    "Cos" => cos, cosf;
    "Cosh" => cosh, coshf;
    "Exp" => exp, expf;
    "Log" => log, logf;
    "Log10" => log10, log10f;
    "Log2" => log2, log2f;
    "ModF" => modf, modff;
    "Pow" => pow, powf;
    "Sin" => sin, sinf;
    "SinCos" => sincos, sincosf;
    "Sinh" => sinh, sinhf;
    "Tan" => tan, tanf;
    "Tanh" => tanh, tanhf;
}
