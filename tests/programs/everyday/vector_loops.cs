// Loops that can run several turns at once give what they give turn by turn: at every length, and when their arrays overlap.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

class Data
{
    public int[] A, B;
    public long[] Longs;
    public byte[] Bytes, Other;
    public short[] Shorts;
    public float[] Floats;
    public double[] Doubles, More;
    public int N, K;

    public Data(int seed)
    {
        var random = new Random(seed);
        T[] Make<T>(Func<T> next) { var all = new T[200]; for (int i = 0; i < all.Length; i++) all[i] = next(); return all; }
        int Number() => random.Next(8) switch { 0 => int.MinValue + random.Next(3), 1 => int.MaxValue - random.Next(3), 2 or 3 => random.Next(), _ => random.Next(-300, 600) };
        double Real() => random.Next(20) switch { 0 => -0.0, 1 => 1e30, _ => random.NextDouble() * 600 - 300 };
        (A, Longs, Bytes, Shorts) = (Make(Number), Make(() => (long)Number() * Number()), Make(() => (byte)Number()), Make(() => (short)Number()));
        (Floats, Doubles) = (Make(() => (float)Real()), Make(Real));
        bool shared = seed % 50 == 49;
        (B, Other, More) = shared ? (A, Bytes, Doubles) : (Make(Number), Make(() => (byte)Number()), Make(Real));
        (N, K) = (seed % 3 == 0 ? random.Next(20) : random.Next(100, 170), random.Next(1, 14));
    }

    public ulong Hash(long result)
    {
        ulong hash = (ulong)result;
        void Add<T>(T[] all) where T : struct { foreach (byte next in MemoryMarshal.AsBytes(all.AsSpan())) hash = hash * 1099511628211 ^ next; }
        Add(A); Add(B); Add(Longs); Add(Bytes); Add(Other); Add(Shorts); Add(Floats); Add(Doubles); Add(More);
        return hash;
    }
}

static class Program
{
    static readonly (string, Func<Data, long>)[] Loops =
    {
        ("fill", d => { for (int i = d.K; i < d.N; i++) d.A[i] = i * 3 - d.K; return 0; }),
        ("fill backwards", d => { for (int i = d.N; i >= d.K; i--) d.Shorts[i] = (short)(i * i); return 0; }),
        ("scale and add", d => { for (int i = 0; i < d.N; i++) d.Doubles[i] += d.More[3] * d.More[i + 1]; return 0; }),
        ("shift down", d => { for (int i = 0; i < d.N; i++) d.A[i] = d.A[i + d.K] + 1; return 0; }),
        ("shift up", d => { for (int i = 0; i < d.N; i++) d.A[i + d.K] = d.B[i] ^ d.A[i]; return 0; }),
        ("recurrence", d => { for (int i = 3; i < d.N; i++) d.A[i] = d.A[i - 3] + 1; return 0; }),
        ("distant recurrence", d => { for (int i = 8; i < d.N; i++) d.Bytes[i] += d.Bytes[i - 8]; return 0; }),
        ("store then load", d => { for (int i = 0; i < d.N; i++) { d.A[i] = i; d.Longs[i] = d.A[i + d.K]; } return 0; }),
        ("knapsack", d => { for (int w = d.N; w >= d.K; w--) d.A[w] = Math.Max(d.A[w], d.A[w - d.K] + d.B[5]); return 0; }),
        ("shift down backwards", d => { for (int i = d.N; i > 0; i--) d.A[i] = d.A[i + d.K] >> 1; return 0; }),
        ("sum", d => { int sum = 7; for (int i = 0; i <= d.N; i++) sum += d.A[i] * d.Shorts[i]; return sum; }),
        ("long sum", d => { long sum = 1; for (int i = 0; i < d.N; i++) sum -= d.A[i] + d.Longs[i] * (uint)d.B[i]; return sum; }),
        ("running sum", d => { int sum = 0; for (int i = 0; i < d.N; i++) d.A[i] = sum += d.B[i]; return sum; }),
        ("float sum", d => { double sum = 0; for (int i = 0; i < d.N; i++) sum += d.Doubles[i]; return BitConverter.DoubleToInt64Bits(sum); }),
        ("count", d => { int count = 0; for (int i = 0; i < d.N; i++) if (d.Bytes[i] > 100 && d.Doubles[i] < 5) count++; return count; }),
        ("parity", d => { int bits = 5; for (int i = 0; i != d.N; i++) bits ^= d.A[i] >>> d.K; return bits; }),
        ("largest", d => { int most = -5; for (int i = 0; i < d.N; i++) most = Math.Max(most, d.Shorts[i]); return most; }),
        ("least unsigned", d => { ulong least = 1UL << 63; for (int i = 0; i < d.N; i++) if ((ulong)d.Longs[i] < least) least = (ulong)d.Longs[i]; return (long)least; }),
        ("clamp", d => { for (int i = 0; i < d.N; i++) d.Bytes[i] = (byte)Math.Clamp(d.A[i] / (d.K - 20), 0, 255); return 0; }),
        ("divide", d => { for (int i = 0; i < d.N; i++) d.A[i] = d.A[i] / d.K + d.Bytes[i] * 300 / 7 + d.B[i] / 255; return 0; }),
        ("narrow", d => { for (int i = 0; i < d.N; i++) d.A[i] = (sbyte)d.Longs[i] + (ushort)d.B[i] + (d.Longs[i] < 0 ? 1 : 0); return 0; }),
        ("bytes and doubles", d => { for (int i = 0; i < d.N; i++) { d.Doubles[i] = d.Bytes[i] * 0.5 + d.Floats[i]; d.Other[i]++; d.Shorts[i] -= 9; } return 0; }),
        ("floats", d => { for (int i = 0; i < d.N; i++) { d.A[i] = (int)(d.Floats[i] * 3); d.Floats[i] = MathF.Sqrt(MathF.Abs(d.Floats[i])) - d.B[i]; } return 0; }),
        ("choose floats", d => { for (int i = 0; i < d.N; i++) { double x = d.Doubles[i], y = d.More[i]; d.Floats[i] = (float)(!(x > y) ? -x : Math.Floor(y)); } return 0; }),
        ("overlapping spans", d => Add(d.A.AsSpan(d.K, d.N), d.A.AsSpan(7, d.N))),
        ("punned spans", d => Widen(MemoryMarshal.AsBytes(d.A.AsSpan()).Slice(d.K * 40, d.N), d.A.AsSpan(20, d.N))),
        ("runs off the end", d => { try { for (int i = 0; i < d.N + d.K * 3; i++) d.A[i] = d.B[i] + 1; } catch (IndexOutOfRangeException) { return 1; } return 0; }),
    };

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Add(Span<int> to, ReadOnlySpan<int> from) { for (int i = 0; i < to.Length; i++) to[i] += from[i]; return 0; }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Widen(ReadOnlySpan<byte> from, Span<int> to) { for (int i = 0; i < to.Length; i++) to[i] = from[i] + 1; return 0; }

    static void Main()
    {
        foreach (var (name, loop) in Loops)
        {
            var warm = new Data(1);
            for (int i = 0; i < 1500; i++) loop(warm);
        }
        Thread.Sleep(100);
        foreach (var (name, loop) in Loops)
        {
            ulong hash = 0;
            for (int seed = 0; seed < 60; seed++)
            {
                var data = new Data(seed);
                hash = hash * 31 + data.Hash(loop(data));
            }
            Console.WriteLine($"{hash:x16} {name}");
        }
    }
}
