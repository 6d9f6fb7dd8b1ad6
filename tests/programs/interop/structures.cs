// Native layouts through Marshal, and the exceptions for what cannot be marshalled.
using System;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text;
using Microsoft.Win32.SafeHandles;

struct Mixed { public byte Tag; public bool Flag; public char Letter; public double Real; [MarshalAs(UnmanagedType.ByValTStr, SizeConst = 5)] public string Name; }
[StructLayout(LayoutKind.Sequential, Pack = 1, CharSet = CharSet.Unicode)] struct Packed { public byte Tag; public char Letter; public DateTime Date; public decimal Money; }
[StructLayout(LayoutKind.Explicit, Size = 13)] struct Sized { [FieldOffset(2)] public bool Flag; [FieldOffset(2)] public short Half; }
[StructLayout(LayoutKind.Sequential)] class Nothing { }
[StructLayout(LayoutKind.Sequential)] class OnNothing : Nothing { public short Value = 1; }
[StructLayout(LayoutKind.Sequential)] class Parent { public long Wide = 1; public byte Small = 2; }
[StructLayout(LayoutKind.Sequential)] class Child : Parent { public byte More = 3; }
[StructLayout(LayoutKind.Sequential)] class FlaggedChild : Parent { public bool More = true; }
[StructLayout(LayoutKind.Explicit)] class Overlay { [FieldOffset(0)] public long Wide = 1; [FieldOffset(8)] public byte Small = 2; }
[StructLayout(LayoutKind.Sequential)] class Link { public Link Next; }
struct Nest { public byte Tag; public Parent Inner; public Guid Id; }
unsafe struct Buffers { public fixed char Letters[3]; public fixed short Numbers[2]; }
[InlineArray(3)] struct Flags { public bool First; }
struct Wide { public byte Tag; public Int128 Value; }
struct Owner { public int Tag; public string Text; [MarshalAs(UnmanagedType.ByValArray, SizeConst = 2)] public string[] More; public Action Callback; }
struct WithHandle { public SafeFileHandle Handle; }
struct WithObject { public object Anything; }
struct WithArray { public int[] Items; }
struct Around { public WithArray Inner; }
struct Generic<T> { public T Value; }
[StructLayout(LayoutKind.Auto)] struct Loose { public int First, Second; }
abstract class Vague() : SafeHandle(0, true);

static unsafe class Refused
{
    const string Library = "libc";
    [DllImport(Library)] static extern void A(object value);
    [DllImport(Library)] static extern void B(int first, [MarshalAs(UnmanagedType.I2)] int second);
    [DllImport(Library)] static extern int[] C();
    [DllImport(Library)] static extern void D(Generic<bool> value);
    [DllImport(Library)] static extern void E(Func<int> callback);
    [DllImport(Library)] static extern void F(Loose value);
    [DllImport(Library)] static extern void G(ref Around value);
    [DllImport(Library)] static extern void H(out Vague handle);
    [DllImport(Library)] static extern void I(ref HandleRef handle);
    [DllImport(Library)] static extern void J(int[][] items);
    [DllImport(Library)] static extern void K(Wide value);
    [DllImport(Library, CharSet = CharSet.Unicode)] static extern void L([Out] string text);
    [DllImport(Library, PreserveSig = false)] static extern Guid M();
    [DllImport(Library)] static extern void N([MarshalAs(UnmanagedType.LPArray, SizeParamIndex = 3)] int[] items);
    [DllImport(Library)] static extern void P([MarshalAs(UnmanagedType.BStr)] StringBuilder text);
    [DllImport(Library)] static extern ref int Q();
    [DllImport(Library), LCIDConversion(2)] static extern void R();
    [DllImport(Library, CallingConvention = CallingConvention.FastCall)] static extern void S();
    [DllImport(Library)] static extern void T(Span<byte> bytes);
    [DllImport(Library)] static extern void O(int fine);

    public static void CallOne() => A(null);
    public static void CallPointer() => ((delegate* unmanaged<object, void>)1)(null);
}

static unsafe class Program
{
    static void Try(string what, Func<object> action)
    {
        try { Console.WriteLine($"{what}: {action()}"); }
        catch (Exception error) { Console.WriteLine($"{what}: {error.GetType().Name}: {error.Message}"); }
    }

    static string Bytes(object value)
    {
        var bytes = new byte[Marshal.SizeOf(value)];
        Array.Fill(bytes, (byte)0xEE);
        fixed (byte* start = bytes) Marshal.StructureToPtr(value, (nint)start, false);
        return Convert.ToHexString(bytes);
    }

    static void Main()
    {
        Type[] types =
        [
            typeof(Mixed), typeof(Packed), typeof(Sized), typeof(Nothing), typeof(OnNothing), typeof(Child), typeof(FlaggedChild),
            typeof(Overlay), typeof(Link), typeof(Nest), typeof(Buffers), typeof(Flags), typeof(Wide), typeof(Owner), typeof(WithObject),
            typeof(Around), typeof(Loose), typeof(bool), typeof(char), typeof(int*), typeof(void), typeof(DayOfWeek), typeof(string), typeof(int[]),
        ];
        foreach (Type type in types)
        {
            Try($"size of {type}", () => Marshal.SizeOf(type));
            if (type.Namespace == null)
                foreach (FieldInfo field in type.GetFields()) Try($"  {field.Name}", () => Marshal.OffsetOf(type, field.Name));
        }

        var (buffers, flags) = (new Buffers(), new Flags());
        (buffers.Letters[0], buffers.Letters[1], buffers.Numbers[1], flags[0], flags[2]) = ('a', 'b', 5, true, true);
        object[] values =
        [
            new Mixed { Tag = 1, Flag = true, Letter = 'x', Real = 1, Name = "too long" }, new Mixed { Name = "ééé" },
            new Packed { Letter = '€', Date = new DateTime(1900, 1, 1), Money = -1.5m }, new Packed { Date = new DateTime(50, 1, 1) },
            new Sized { Flag = true }, new OnNothing(), new FlaggedChild(), new Nest { Tag = 9 }, buffers, flags, true, 'c',
            new WithHandle { Handle = new SafeFileHandle(0, false) }, new Around(),
        ];
        foreach (object value in values) Try($"bytes of {value.GetType()}", () => Bytes(value));

        nint memory = (nint)NativeMemory.AllocZeroed(64);
        Action callback = () => { };
        Marshal.StructureToPtr(new Owner { Tag = 1, Text = "first", More = ["a", "b"] }, memory, false);
        Marshal.StructureToPtr(new Owner { Tag = 2, Text = "second", More = ["c", null, "e"], Callback = callback }, memory, true);
        Owner back = Marshal.PtrToStructure<Owner>(memory);
        Console.WriteLine($"{back.Tag} {back.Text} {string.Join('+', back.More)} {ReferenceEquals(back.Callback, callback)}");
        Marshal.DestroyStructure<Owner>(memory);
        Console.WriteLine($"destroyed: {Marshal.ReadInt32(memory)} {Marshal.ReadIntPtr(memory, 8) == 0}");
        Try("nested class", () => Marshal.PtrToStructure<Nest>(memory).Inner.Small);
        Try("handle field", () => Marshal.PtrToStructure<WithHandle>(memory));
        Try("no layout", () => { Marshal.StructureToPtr(new Loose(), memory, false); return 0; });
        Try("bad field", () => Marshal.PtrToStructure<WithObject>(memory));

        for (char name = 'A'; name <= 'T'; name++)
            Try($"{name}", () => { Marshal.Prelink(typeof(Refused).GetMethod($"{name}", BindingFlags.Static | BindingFlags.NonPublic)); return "links"; });
        for (int round = 0; round < 2; round++) Try("called", () => { Refused.CallOne(); return 0; });
        try { throw new Exception(); }
        catch { Console.WriteLine($"code {Marshal.GetExceptionCode():x}"); }
        Console.WriteLine($"code {Marshal.GetExceptionCode():x}");
        Try("calli", () => { Refused.CallPointer(); return 0; });
        Try("generic delegate", () => Marshal.GetFunctionPointerForDelegate(new Func<int>(() => 0)));
        foreach (uint code in (uint[])[0x80004003, 0x80070057, 0x80131509, 0x800A0009, 0x80001234, 0x800704D2])
            Try($"{code:x}", () => Marshal.GetExceptionForHR((int)code) is var error ? $"{error.GetType()} {error.HResult:x} {error.Message}" : null);
    }
}
