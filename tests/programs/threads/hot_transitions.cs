// Hot loops keep objects across native calls and in thread-static fields while another thread collects.
using System;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

sealed class Box(long value) { public long Value = value; }

static class PerThread<T>
{
    [ThreadStatic] public static Box Held;
    [ThreadStatic] public static (long Count, Box Last) Tally;
}

static unsafe class Program
{
    [DllImport("libc")] static extern long labs(long value);
    [DllImport("libc")] static extern int sched_yield();
    [DllImport("libc")] static extern void qsort(int* items, nuint count, nuint size, delegate* unmanaged<int*, int*, int> compare);
    [DllImport("libc", SetLastError = true)] static extern int close(int descriptor);
    [DllImport("libm.so.6")] static extern double ldexp(double value, int exponent);

    [UnmanagedCallersOnly]
    static int Compare(int* left, int* right) => (int)new Box(labs(*left) - labs(*right)).Value;

    static long CallNative(int turns)
    {
        Box first = new(1), second = new(2);
        int[] items = new int[3];
        double sum = 0;
        for (int i = 0; i < turns; i++)
        {
            (first, second) = (second, new Box(first.Value + labs(-i)));
            sum += ldexp(i, 1);
            if (i % 64 != 0)
                continue;
            sched_yield();
            (items[0], items[1], items[2]) = (-9, 5, -1);
            fixed (int* start = items)
                qsort(start, 3, sizeof(int), &Compare);
            first.Value += items[0] + close(-1) + Marshal.GetLastPInvokeError();
        }
        return first.Value + second.Value + (long)sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Count<T>(int turns)
    {
        for (int i = 0; i < turns; i++)
        {
            PerThread<T>.Held = new Box((PerThread<T>.Held?.Value ?? 0) + 2);
            PerThread<T>.Tally = (PerThread<T>.Tally.Count + 1, PerThread<T>.Held);
        }
        return PerThread<T>.Tally.Count + PerThread<T>.Tally.Last.Value;
    }

    // Every level has fields of its own, which is more than fit in a thread's context.
    static long CountLevels<T>(int levels) => levels == 0 ? Count<T>(20_000) : Count<T>(2) + CountLevels<Tuple<T>>(levels - 1);

    static void Main()
    {
        // The second round starts new threads in code that is already optimized.
        for (int round = 0; round < 2; round++)
        {
            string[] results = new string[2];
            Thread[] workers = [.. Enumerable.Range(0, 2).Select(number => new Thread(() =>
                results[number] = $"{Count<int>(50_000 + number)} {CountLevels<int>(140)} {CallNative(50_000 + number)}"))];
            Array.ForEach(workers, worker => worker.Start());
            foreach (Thread worker in workers)
                while (!worker.Join(1))
                    GC.Collect(0);
            Console.WriteLine(string.Join(", ", results));
        }
    }
}
