//! The methods that only the AVX-512 classes have, or that mean something else there.

use cilica_jit_api::intrinsic::{Immediate, MachineIntrinsic, Operands, VectorIntrinsic};
use cilica_jit_api::vector::Instruction::{self, *};
use cilica_jit_api::vector::Length;

use super::Call;

/// The immediates of `Range` and `GetMantissa` have four bits.
const NIBBLE_VALUES: u8 = 16;

impl Call<'_> {
    pub(super) fn in_avx512(&self) -> Option<VectorIntrinsic> {
        let unmasked = || {
            let mut intrinsic = self.row(self.of_floats().or_else(|| self.of_integers())?);
            if matches!(self.name, "Range" | "GetMantissa") {
                intrinsic.immediate = Immediate::Below(NIBBLE_VALUES);
            }
            Some(self.arranged(intrinsic))
        };
        self.masked().or_else(unmasked).map(VectorIntrinsic::Machine)
    }

    fn masked(&self) -> Option<MachineIntrinsic> {
        use Operands::*;
        let (by_size, operands) = match self.name {
            // On shorter vectors `dotnet` takes AVX's, which looks at each byte of an integer.
            "BlendVariable" if self.length == Length::L512 => (Instruction::MASK_BLEND, InOrder),
            "Compress" => ([Pcompressb, Pcompressw, Pcompressd, Pcompressq], MaskInMiddle),
            "Expand" => ([Pexpandb, Pexpandw, Pexpandd, Pexpandq], MaskInMiddle),
            "CompressStore" => ([PcompressbStore, PcompresswStore, PcompressdStore, PcompressqStore], MaskedAccess),
            "ExpandLoad" => ([PexpandbLoad, PexpandwLoad, PexpanddLoad, PexpandqLoad], MaskedAccess),
            "MaskLoad" | "MaskLoadAligned" => ([Movdqu8Load, Movdqu16Load, Movdqu32Load, Movdqu64Load], MaskedAccess),
            "MaskStore" | "MaskStoreAligned" => {
                ([Movdqu8Store, Movdqu16Store, Movdqu32Store, Movdqu64Store], MaskedAccess)
            }
            _ => return None,
        };
        Some(MachineIntrinsic { operands, ..self.row(by_size[self.lane.size_class()]) })
    }

    fn of_floats(&self) -> Option<Instruction> {
        self.float(&match self.name {
            "Classify" => [Fpclassps, Fpclasspd, Fpclassss, Fpclasssd],
            "Fixup" => [Fixupimmps, Fixupimmpd, Fixupimmss, Fixupimmsd],
            "GetExponent" => [Getexpps, Getexppd, Getexpss, Getexpsd],
            "GetMantissa" => [Getmantps, Getmantpd, Getmantss, Getmantsd],
            "Range" => [Rangeps, Rangepd, Rangess, Rangesd],
            "Reciprocal14" => [Rcp14ps, Rcp14pd, Rcp14ss, Rcp14sd],
            "ReciprocalSqrt14" => [Rsqrt14ps, Rsqrt14pd, Rsqrt14ss, Rsqrt14sd],
            "Reduce" => [Reduceps, Reducepd, Reducess, Reducesd],
            "RoundScale" => [Rndscaleps, Rndscalepd, Rndscaless, Rndscalesd],
            "Scale" => [Scalefps, Scalefpd, Scalefss, Scalefsd],
            _ => return None,
        })
    }

    fn of_integers(&self) -> Option<Instruction> {
        match self.name {
            "AlignRight32" => Some(Alignd),
            "AlignRight64" => Some(Alignq),
            "DetectConflicts" => self.integer(4, &[Pconflictd, Pconflictq]),
            "ExtractVector256" => Some(Extracti256),
            "InsertVector256" => Some(Inserti256),
            "LeadingZeroCount" => self.integer(4, &[Plzcntd, Plzcntq]),
            "MultiShift" => Some(Pmultishiftqb),
            "RotateLeft" => self.integer(4, &[Prold, Prolq]),
            "RotateLeftVariable" => self.integer(4, &[Prolvd, Prolvq]),
            "RotateRight" => self.integer(4, &[Prord, Prorq]),
            "RotateRightVariable" => self.integer(4, &[Prorvd, Prorvq]),
            "Shuffle2x128" | "Shuffle4x128" => Some(Shufi128),
            "SumAbsoluteDifferencesInBlock32" => Some(Dbpsadbw),
            "TernaryLogic" => Some(Pternlogd),
            // These choose within each 128 bits, as AVX's do.
            "PermuteVar2x64" | "PermuteVar4x32" => None,
            name if name.starts_with("PermuteVar") && name.ends_with("x2") => {
                self.integer(1, &[Permt2b, Permt2w, Permt2d, Permt2q])
            }
            name if name.starts_with("PermuteVar") => self.integer(1, &[Permb, Permw, Permd, PermqVariable]),
            name if name.starts_with("BroadcastPairScalar") => Some(Pbroadcastq),
            _ => None,
        }
    }
}
