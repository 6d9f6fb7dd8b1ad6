// An exception cannot pass through native frames: it is unhandled, whatever waits beyond them.
using System;
using System.Runtime.InteropServices;

static class Program
{
    delegate int Comparison(nint left, nint right);

    [DllImport("libc")] static extern void qsort(int[] items, nuint count, nuint size, Comparison compare);

    static void Main()
    {
        AppDomain.CurrentDomain.UnhandledException += (_, failure) => Console.WriteLine(((Exception)failure.ExceptionObject).Message);
        try { qsort([2, 1], 2, sizeof(int), (_, _) => throw new InvalidOperationException("from the callback")); }
        catch (Exception) { Console.WriteLine("caught"); }
    }
}
