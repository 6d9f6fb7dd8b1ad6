// A gather takes only the scales 1, 2, 4 and 8, and a comparison only 32 modes.
using System;
using System.Runtime.Intrinsics;
using System.Runtime.Intrinsics.X86;

unsafe class Program
{
    static bool Accepts(int* table, byte scale)
    {
        if (!Avx2.IsSupported) return scale is 1 or 2 or 4 or 8;
        try { Avx2.GatherVector128(table, Vector128<int>.Zero, scale); return true; }
        catch (ArgumentOutOfRangeException) { return false; }
    }

    static bool Compares(byte mode)
    {
        if (!Avx.IsSupported) return mode < 32;
        try { Avx.Compare(Vector128<float>.Zero, Vector128<float>.One, (FloatComparisonMode)mode); return true; }
        catch (ArgumentOutOfRangeException) { return false; }
    }

    static void Main()
    {
        int* table = stackalloc int[1];
        for (int scale = 0; scale < 256; scale++)
            if (Accepts(table, (byte)scale)) Console.WriteLine(scale);
        Console.WriteLine($"{Compares(31)} {Compares(32)} {Compares(255)}");
    }
}
