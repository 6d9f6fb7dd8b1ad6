using System.Runtime.InteropServices;

// The tests patch each of these numbers in the assembly.
[StructLayout(LayoutKind.Explicit)]
public struct Inner
{
    [FieldOffset(0x1358)] public long Value;
}

public static class Rules
{
    public static readonly int Limit = 0x2A3B4C5D;

    public static long Mix(long value) => value ^ 0x1B2C3D4E;
}
