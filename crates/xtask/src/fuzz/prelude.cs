using System;
using System.Runtime.Intrinsics;
using System.Runtime.CompilerServices;
using System.Threading;
using static Support;

interface IStep { long Step(int x); }

class Node : IStep
{
    public int A;
    public long B;
    public double C;
    public byte D;
    public S0 Inner;
    public Node Next;

    public Node(int a) { A = a; B = a * 3L; C = a / 4.0; D = (byte)a; }
    public virtual long Step(int x) => A + x;
}

class Doubler(int a) : Node(a) { public override long Step(int x) => B += 2L * x; }

sealed class Divider(int a) : Doubler(a) { public override long Step(int x) => A++ / (x % 23); }

struct Counter : IStep
{
    public int Count;
    public long Step(int x) => Count += x;
}

class Scale(long factor) : IStep
{
    public long[] Table = [factor, -factor];
    public long Step(int x) => Table[x & 1] * factor;
}

static class Support
{
    public static ulong Hash;

    public static void Mix(long value) => Hash = (Hash ^ (ulong)value) * 1099511628211 + (Hash >> 29);
    public static void Mix(ulong value) => Mix((long)value);
    public static void Mix(bool value) => Mix(value ? 1L : 2L);
    // Which NaN an operation gives is not specified.
    public static void Mix(double value) => Mix(double.IsNaN(value) ? 7 : BitConverter.DoubleToInt64Bits(value));
    public static void Mix(Exception error) => Mix((long)error.HResult);

    public static void Mix(Node node)
    {
        Mix(node == null);
        if (node == null) return;
        Mix((long)node.A + node.D); Mix(node.B); Mix(node.C); node.Inner.MixFields(); Mix(node.Next?.B ?? 0L);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static T Opaque<T>(T value) => value;

    public static T Pick<T>(bool first, T left, T right) => first ? left : right;
    public static void Swap<T>(ref T left, ref T right) => (left, right) = (right, left);
    public static long Twice<T>(T step, int x) where T : IStep => step.Step(x) ^ step.Step(1);
    public static long Apply(Func<int, long> function, int x) => function(x);
    public static Node NewNode(int kind) => (kind & 15) switch { 15 => null, > 11 => new Divider(kind), > 7 => new Doubler(kind), _ => new Node(kind) };

    // Tame arguments give one kind, and extreme ones others whose fields lie differently.
    public static IStep NewStep(int kind) => (uint)kind < 7 ? new Scale(kind) : kind % 2 == 0 ? new Counter() : NewNode(kind);

    public static Func<int, long> NewFunction(int kind)
    {
        if ((uint)kind >= 7) return kind % 3 == 0 ? static x => x : NewStep(kind).Step;
        int[] captured = [kind];
        return x => captured[0] += x;
    }

    static readonly long[] Extremes =
    [
        0, 1, -1, 2, 7, 12, 15, 31, 32, 63, 64, 127, 128, -128, 255, 256, 32767, -32768, 65535, int.MaxValue, int.MinValue,
        uint.MaxValue, 1L << 32, long.MaxValue, long.MinValue, 123456789, -987654321012345,
    ];

    static readonly double[] Reals =
        [0.0, -0.0, 0.5, -1.5, 1e-310, 3e9, -3e9, 1e19, 1e300, double.NaN, double.PositiveInfinity, double.NegativeInfinity];

    static uint state = 1;
    static bool isWild;

    static int Below(int limit) => (int)((state = state * 1664525 + 1013904223) >> 8) % limit;
    public static long Integer() => isWild && Below(2) == 0 ? Extremes[Below(Extremes.Length)] : 1 + Below(6);
    public static double Real() => isWild && Below(2) == 0 ? Reals[Below(Reals.Length)] : Integer() * 0.75;

    public static T[] Fill<T>(Func<T> next)
    {
        if (isWild && Below(16) == 0) return null;
        var values = new T[isWild ? Below(24) : 3 + 64 / Unsafe.SizeOf<T>()];
        for (int i = 0; i < values.Length; i++) values[i] = next();
        return values;
    }

    public static void DriveBriefly(string name, Action reset, params Action[] methods)
    {
        (isWild, state) = (false, 1);
        reset();
        Hash = 0;
        for (int round = 0; round < 50; round++)
        {
            isWild = round >= 26;
            foreach (Action method in methods)
            {
                reset();
                try { method(); }
                catch (Exception error) { Mix(error); }
            }
        }
        Console.WriteLine(name + " " + Hash);
    }

    // The pauses let a background compiler finish.
    public static void Drive(Action reset, params Action[] methods)
    {
        for (int phase = 0; phase < 4; phase++)
        {
            isWild = phase >= 2;
            for (int method = 0; method < methods.Length; method++)
            {
                Hash = 0;
                state = (uint)(phase * 100 + method);
                int thrown = 0;
                for (int round = 0; round < (isWild ? 100 : 400); round++)
                {
                    reset();
                    try { methods[method](); }
                    catch (Exception error) { Mix(error); thrown++; }
                }
                Console.WriteLine("phase " + phase + " M" + method + ": " + Hash + ", thrown " + thrown);
            }
            Thread.Sleep(15);
        }
    }
}
