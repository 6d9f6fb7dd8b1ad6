// With runtime marshalling disabled, values go as they are in memory, and nothing else goes at all.
using System;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

[assembly: DisableRuntimeMarshalling]

struct Small { public bool Flag; public char Letter; }
struct Generic<T> { public T Value; }
struct Dated { public DateTime Date; }

static unsafe class Program
{
    [DllImport("libc")] static extern int abs(Small value);
    [DllImport("libc")] static extern char abs([MarshalAs(UnmanagedType.U1)] char value);
    [DllImport("libc")] static extern Generic<bool> abs(int value);

    [DllImport("libc", EntryPoint = "abs")] static extern void A(string text);
    [DllImport("libc", EntryPoint = "abs")] static extern void B(ref int value);
    [DllImport("libc", EntryPoint = "abs")] static extern void C(Dated value);
    [DllImport("libc", EntryPoint = "abs")] static extern void D(Generic<string> value);
    [DllImport("libc", EntryPoint = "abs")] static extern void E(Int128 value);
    [DllImport("libc", EntryPoint = "abs")] static extern void F(int? value);
    [DllImport("libc", EntryPoint = "abs", SetLastError = true)] static extern void G();
    [DllImport("libc", EntryPoint = "abs", PreserveSig = false)] static extern void H();
    [DllImport("libc", EntryPoint = "abs"), LCIDConversion(0)] static extern void I();

    [UnmanagedCallersOnly] static Small Next(Small value, bool flag) => new() { Flag = flag, Letter = ++value.Letter };

    static void Main()
    {
        Console.WriteLine($"{abs(new Small { Flag = true, Letter = '€' }) & ~0xFF00:x} {(int)abs('€'):x} {abs(0x100).Value} {abs(1).Value}");
        delegate* unmanaged<Small, bool, Small> next = &Next;
        Small result = next(new Small { Letter = 'α' }, true);
        Console.WriteLine($"{result.Flag} {(int)result.Letter:x}");
        for (char name = 'A'; name <= 'I'; name++)
        {
            try { Marshal.Prelink(typeof(Program).GetMethod($"{name}", BindingFlags.Static | BindingFlags.NonPublic)); Console.WriteLine($"{name} links"); }
            catch (Exception error) { Console.WriteLine($"{name} {error.GetType().Name}: {error.Message}"); }
        }
    }
}
