// Structs of awkward sizes and layouts, passed, returned, boxed and stored through every kind of call.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

struct Empty { }
record struct Three(byte A, byte B, byte C);
record struct Floats(float X, float Y, float Z);
record struct Mixed(double D, int I, string S, float F);
record struct Five(long A, object B, short C, double D, string E);
record struct Nested(Three T, Empty E, Floats F, bool? Flag);
[StructLayout(LayoutKind.Sequential, Pack = 1)] record struct Packed(byte A, long B, short C);
[StructLayout(LayoutKind.Sequential, Size = 21)] record struct Padded(int A);
[StructLayout(LayoutKind.Auto)] record struct Auto(byte A, long B, byte C);

[StructLayout(LayoutKind.Explicit)]
struct Union
{
    [FieldOffset(0)] public double Real;
    [FieldOffset(0)] public int Low;
    [FieldOffset(3)] public short Middle;
    [FieldOffset(8)] public string Name;
    [FieldOffset(8)] public object Thing;
    public override string ToString() => $"{Real} {Low} {Middle} {Thing}";
}

unsafe struct Buffer
{
    public fixed char Text[7];
    public override string ToString() { fixed (char* text = Text) return new string(text, 0, 7); }
}

interface IPass { T Pass<T>(int a, T first, double b, T second, long c, T third); }
class Passer : IPass { public virtual T Pass<T>(int a, T first, double b, T second, long c, T third) => a + b + c == 6 ? third : first; }
struct ValuePasser : IPass { public long Calls; public T Pass<T>(int a, T first, double b, T second, long c, T third) { Calls++; return second; } }
class Holder<T> { public byte Before = 1; public T Value; public byte After = 2; public static T Shared; [ThreadStatic] public static T Mine; }

static unsafe class Program
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static T Last<T>(T a, T b, T c, T d, T e, T f, T g, T h, T i, T j) => j;

    static T Same<T>(T value) => value;
    static T Through<P, T>(ref P passer, T value) where P : IPass => passer.Pass(1, default, 2, value, 3, value);

    static T Travel<T>(T value) where T : struct
    {
        IPass passer = new Passer(), boxed = new ValuePasser();
        var unboxed = new ValuePasser();
        Func<int, T, double, T, long, T, T> bound = boxed.Pass;
        Func<T, T> multicast = Same;
        multicast += Same;
        delegate*<T, T> pointer = &Same<T>;
        value = Last(default, default, default, default, default, default, default, default, default, value);
        value = Through(ref unboxed, Through(ref passer, pointer(multicast(bound(1, default, 2, value, 3, default)))));
        T? optional = (T?)(object)value;
        var grid = new T[2, 2];
        grid[1, 1] = optional.Value;
        var holder = new Holder<T> { Value = new List<T> { default, grid[1, 1] }[1] };
        Holder<T>.Mine = Holder<T>.Shared = holder.Value;
        return holder.Before + holder.After == 3 ? Same((1, Holder<T>.Mine)).Item2 : default;
    }

    static void Report<T>(T value) where T : struct
    {
        T last = value;
        for (int round = 0; round < 4; round++)
        {
            for (int i = 0; i < 1500; i++) last = Travel(last);
            GC.Collect(0);
            Thread.Sleep(5);
        }
        Console.WriteLine($"{Unsafe.SizeOf<T>()} {Unsafe.SizeOf<T?>()} {RuntimeHelpers.IsReferenceOrContainsReferences<T>()} {last}");
    }

    static void Main()
    {
        var buffer = new Buffer();
        "abcdefg".CopyTo(new Span<char>(buffer.Text, 7));
        Report(new Empty());
        Report((sbyte)-3);
        Report(1.5f);
        Report(new Three(1, 2, 255));
        Report(new Floats(1, -0f, 3));
        Report(new Mixed(1.5, -2, new string('s', 2), 4));
        Report(new Five(-1, 2, -3, 4, new string('e', 2)));
        Report(new Nested(new(1, 2, 3), default, new(4, 5, 6), true));
        Report(new Packed(1, long.MinValue + 2, -3));
        Report(new Padded(7));
        Report(new Auto(1, 2, 3));
        Report(new Union { Real = Math.PI, Name = new string('u', 3) });
        Report(buffer);
        Report(-1.25m);
        Report(Int128.MinValue);
        Report(System.Runtime.Intrinsics.Vector256.Create(1L, 2, 3, 4));
        Report((Half)2);
        Report(new DateTimeOffset(2020, 1, 2, 3, 4, 5, TimeSpan.FromHours(1)));
        Report((DayOfWeek.Friday, 'c', (1.0, "x"), 5UL, (short)-6, 7f, (byte)8, 9));
    }
}
