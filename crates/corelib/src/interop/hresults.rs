//! `Marshal.GetExceptionForHR`, which `PreserveSig = false` also throws through.

use cilica_vm::{Handle, Mutator, RuntimeCall, Thrown, runtime_calls};

pub(crate) const CALLS: &[RuntimeCall] = runtime_calls! {
    "MarshalNative_GetExceptionForHR" => exception_for,
    // Only a Windows structured exception has any.
    "Marshal::GetExceptionPointers" => |_: &Mutator| 0usize,
    "Marshal::GetExceptionCode" => |thread: &mut Mutator| if thread.is_handling_exception() { MANAGED_EXCEPTION } else { 0 },
};

/// The structured exception code that stands for any managed exception.
const MANAGED_EXCEPTION: u32 = 0xE043_4352;

/// Each class, below `System`, and its codes, as the stock runtime was seen to pair them.
const EXCEPTIONS: &[(&str, &[u32])] = &[
    ("ApplicationException", &[0x8013_1600]),
    ("ArgumentException", &[0x8007_0057, 0x800A_01C1, 0x800A_01C2]),
    ("ArgumentOutOfRangeException", &[0x8007_0459, 0x8013_1502]),
    ("ArithmeticException", &[0x8007_0216]),
    ("ArrayTypeMismatchException", &[0x8013_1503]),
    (
        "BadImageFormatException",
        &[
            0x8007_000B,
            0x8007_00B6,
            0x8007_00C0,
            0x8007_00C1,
            0x8007_03E6,
            0x8007_0482,
            0x8007_0570,
            0x8013_1018,
            0x8013_101B,
            0x8013_1058,
            0x8013_1107,
            0x8013_110E,
            0x8013_1124,
            0x8013_1192,
            0x8013_141D,
        ],
    ),
    ("DataMisalignedException", &[0x8013_1541]),
    ("Diagnostics.Contracts.ContractException", &[0x8013_1542]),
    ("DivideByZeroException", &[0x8002_0012, 0x800A_000B]),
    ("DllNotFoundException", &[0x8013_1524]),
    ("DuplicateWaitObjectException", &[0x8013_1529]),
    ("EntryPointNotFoundException", &[0x8013_1523]),
    ("Exception", &[0x8013_1500]),
    ("ExecutionEngineException", &[0x8013_1506]),
    ("FieldAccessException", &[0x8013_1507]),
    ("FormatException", &[0x8013_1537]),
    ("IO.DirectoryNotFoundException", &[0x8003_0003, 0x8007_0003, 0x800A_004C]),
    ("IO.EndOfStreamException", &[0x8007_0026, 0x800A_003E]),
    (
        "IO.FileLoadException",
        &[
            0x8007_0004,
            0x8007_0020,
            0x8007_0021,
            0x8007_006E,
            0x8007_03ED,
            0x8007_03EE,
            0x8007_045A,
            0x8007_0571,
            0x8013_1016,
            0x8013_1040,
            0x8013_1047,
            0x8013_1621,
        ],
    ),
    (
        "IO.FileNotFoundException",
        &[
            0x8007_0002,
            0x8007_0015,
            0x8007_0035,
            0x8007_0043,
            0x8007_007B,
            0x8007_007E,
            0x8007_0485,
            0x8007_0574,
            0x800A_0035,
        ],
    ),
    ("IO.IOException", &[0x800A_0039, 0x8013_1620]),
    ("IO.PathTooLongException", &[0x8007_00CE]),
    ("IndexOutOfRangeException", &[0x800A_0009, 0x8013_1508]),
    ("InsufficientExecutionStackException", &[0x8013_1578]),
    ("InvalidCastException", &[0x8000_4002]),
    ("InvalidOperationException", &[0x8013_1509]),
    ("InvalidProgramException", &[0x8013_153A]),
    ("MemberAccessException", &[0x8013_151A]),
    ("MethodAccessException", &[0x8013_11E6, 0x8013_1510]),
    ("MissingFieldException", &[0x8013_1511]),
    ("MissingMemberException", &[0x800A_01CD, 0x8013_1512]),
    ("MissingMethodException", &[0x8013_1513]),
    ("MulticastNotSupportedException", &[0x8013_1514]),
    ("NotFiniteNumberException", &[0x8013_1528]),
    ("NotImplementedException", &[0x8000_4001]),
    ("NotSupportedException", &[0x800A_01B6, 0x800A_01BD, 0x800A_01CA, 0x800A_01CB, 0x8013_1515]),
    ("NullReferenceException", &[0x8000_4003]),
    ("ObjectDisposedException", &[0x8013_1622]),
    ("OperationCanceledException", &[0x8013_153B]),
    ("OutOfMemoryException", &[0x8007_000E, 0x800A_0007]),
    ("OverflowException", &[0x800A_0006, 0x8013_1516]),
    ("PlatformNotSupportedException", &[0x8013_1539]),
    ("RankException", &[0x8013_1517]),
    ("Reflection.CustomAttributeFormatException", &[0x8013_1605]),
    ("Reflection.InvalidFilterCriteriaException", &[0x8013_1601]),
    ("Reflection.TargetException", &[0x8013_1603]),
    ("Reflection.TargetParameterCountException", &[0x8002_000E]),
    ("Resources.MissingManifestResourceException", &[0x8013_1532]),
    ("Runtime.AmbiguousImplementationException", &[0x8013_106A]),
    ("Runtime.InteropServices.InvalidOleVariantTypeException", &[0x8013_1531]),
    ("Runtime.InteropServices.MarshalDirectiveException", &[0x8013_1535]),
    ("Runtime.Serialization.SerializationException", &[0x8013_150C]),
    ("Security.Cryptography.CryptographicException", &[0x8013_1430]),
    ("Security.SecurityException", &[0x800A_0046, 0x800A_01A3, 0x8013_141A, 0x8013_141E, 0x8013_1420, 0x8013_150A]),
    ("Security.VerificationException", &[0x8013_150D]),
    ("StackOverflowException", &[0x8007_03E9, 0x800A_001C]),
    ("SystemException", &[0x8013_1501]),
    ("Threading.SynchronizationLockException", &[0x8013_1518]),
    ("Threading.ThreadAbortException", &[0x8013_1530]),
    ("Threading.ThreadInterruptedException", &[0x8013_1519]),
    ("Threading.ThreadStartException", &[0x8013_1525]),
    ("Threading.ThreadStateException", &[0x8013_1520]),
    ("TypeAccessException", &[0x8013_1543]),
    ("TypeInitializationException", &[0x8013_1534]),
    ("TypeLoadException", &[0x8013_1522]),
    ("TypeUnloadedException", &[0x8013_1013]),
    ("UnauthorizedAccessException", &[0x8007_0005, 0x800A_004B, 0x800A_014F]),
];

/// An exception whose own code this is has its usual message. Any other gives the code.
fn exception_for(thread: &mut Mutator, code: u32, _error_info: usize, result: Handle) -> Result<(), Thrown> {
    const WIN32_ERRORS: u32 = 0x8007_0000;
    let known = EXCEPTIONS.iter().find(|exception| exception.1.contains(&code));
    let class = format!("System.{}", known.map_or("Runtime.InteropServices.COMException", |exception| exception.0));
    result.set(thread.construct(&class, &[], &[])?);
    let [code_field, message_field] =
        ["_HResult", "_message"].map(|name| thread.runtime().core_field_offset("System.Exception", name));
    if result.obj(thread).get::<u32>(code_field) != code {
        let number = if code & 0xFFFF_0000 == WIN32_ERRORS { code & 0xFFFF } else { code };
        let message = thread.new_string(&format!("Error {number} (0x{code:08X})"))?;
        result.obj(thread).set_reference(message_field, message);
        result.obj(thread).set(code_field, code);
    }
    Ok(())
}
