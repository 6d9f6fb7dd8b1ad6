using System;
using System.Runtime.CompilerServices;

static class Program
{
    // Tests find this method's code by its constant.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Marked() => 0x12345678;

    static void Main()
    {
        try { Console.WriteLine(Marked()); }
        catch (InvalidProgramException e) { Console.WriteLine("invalid: " + e.Message); }
    }
}
