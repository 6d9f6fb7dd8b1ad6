// Collections interrupt loops that call nothing, and move the arrays that those loops walk.
using System;
using System.Runtime.CompilerServices;
using System.Threading;

static class Program
{
    const int Length = 20_000;
    static volatile bool done;

    struct Triple { public byte A, B, C; }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static uint Count(int start, int limit)
    {
        uint hash = 1;
        for (int i = start; i < limit; i++) hash = hash * 31 + (uint)i;
        return hash;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static uint CountOtherWays(int top, int turns, int step)
    {
        uint hash = 1;
        for (int i = top; i >= top - turns; i -= 3) hash = hash * 31 + (uint)i;
        for (int i = top - turns; i != top; i++) hash = hash * 31 + (uint)i;
        for (int i = top; i != top - turns; i -= 2) hash = hash * 31 + (uint)i;
        for (uint i = (uint)(top - turns); i < (uint)top; i++) hash = hash * 31 + i;
        for (uint i = (uint)top; i > (uint)(top - turns); i--) hash = hash * 31 + i;
        for (int i = top - turns; i <= top - step; i += step) hash = hash * 31 + (uint)i;
        return hash;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Walk(int[] numbers, Triple[] from, Triple[] to, Span<short> shorts, int step)
    {
        long sum = 0;
        try
        {
            for (int i = 0; i < numbers.Length; i++) numbers[i] = i * step;
            for (int i = 1; i < numbers.Length - 1; i++) numbers[i] = numbers[i - 1] * 3 + numbers[i + 1];
            for (int i = 0; i < numbers.Length; i++) from[i].B = (byte)numbers[i];
            for (int i = 1; i < from.Length; i++) to[i].C = (byte)(from[i].B + to[i - 1].C);
            for (int i = shorts.Length - 1; i >= 0; i--) shorts[i] = (short)(numbers[i] >> 3);
            for (int i = 0; i < numbers.Length; i += step) sum = sum * 3 + numbers[i] + to[i].C + shorts[i];
        }
        finally
        {
            numbers[0] = 0;
        }
        return sum;
    }

    static long WalkNewArrays() => Walk(new int[Length], new Triple[Length], new Triple[Length], new short[Length], 2);

    static void Main()
    {
        foreach (int top in new[] { 50_000, int.MaxValue, int.MinValue + 40_000 })
        {
            uint hash = 0;
            for (int round = 0; round < 40; round++) hash += Count(top - 40_000, top) + CountOtherWays(top, 39_996, 1 + round % 3);
            Console.WriteLine($"up to {top}: {hash}");
        }

        long expected = WalkNewArrays();
        var collector = new Thread(() =>
        {
            while (!done)
            {
                GC.Collect(0);
                Thread.SpinWait(3000);
            }
        });
        collector.Start();
        int wrong = 0;
        for (int round = 0; round < 1000; round++) wrong += WalkNewArrays() == expected ? 0 : 1;
        Console.WriteLine($"sum {expected}, wrong {wrong} times");

        bool interrupted = false;
        for (int attempt = 0; attempt < 500 && !interrupted; attempt++)
        {
            int before = GC.CollectionCount(0);
            Count(0, 20_000_000);
            interrupted = GC.CollectionCount(0) - before > 5;
        }
        Console.WriteLine($"collections inside one loop: {interrupted}");
        done = true;
        collector.Join();
    }
}
