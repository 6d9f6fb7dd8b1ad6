// Times one of the runtime's basic operations, once the code around it is fully optimized.
// Prints the nanoseconds that one takes. Without an argument, lists the operations.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

static class Program
{
    // Each loop does its operation `count` times, and returns `count` if every one gave the right result.
    static readonly Dictionary<string, Func<int, int>> Loops = new()
    {
        ["lock_object"] = LockObject,
        ["lock_type"] = LockType,
        ["thread_static"] = ThreadStatic,
        ["native_call"] = NativeCall,
        ["delegate_call"] = DelegateCall,
        ["static_delegate"] = StaticDelegate,
        ["method_invoke"] = MethodInvoke,
        ["throw_catch"] = ThrowCatch,
    };

    static void Main(string[] args)
    {
        if (args.Length == 0)
        {
            Console.WriteLine(string.Join("\n", Loops.Keys));
            return;
        }
        Func<int, int> loop = Loops[args[0]];
        int count = 16;
        double best = double.MaxValue;
        // Batches grow to about a millisecond, and the fastest counts. The run outlasts stock's tiering delays.
        for (var total = Stopwatch.StartNew(); total.ElapsedMilliseconds < 700;)
        {
            long start = Stopwatch.GetTimestamp();
            if (loop(count) != count)
                throw new InvalidOperationException($"{args[0]} gave a wrong result");
            double nanoseconds = (Stopwatch.GetTimestamp() - start) * 1e9 / Stopwatch.Frequency;
            if (nanoseconds < 500_000)
                count *= 2;
            else
                best = Math.Min(best, nanoseconds / count);
        }
        Console.WriteLine(best.ToString("F3", System.Globalization.CultureInfo.InvariantCulture));
    }

    static readonly object Gate = new();
    static readonly Lock TypedGate = new();

    static int LockObject(int count)
    {
        int done = 0;
        for (int i = 0; i < count; i++)
            lock (Gate)
                done++;
        return done;
    }

    static int LockType(int count)
    {
        int done = 0;
        for (int i = 0; i < count; i++)
            lock (TypedGate)
                done++;
        return done;
    }

    [ThreadStatic] static int perThread;

    // Not inlined, so that the field's address cannot be found once for the whole loop.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int ReadPerThread() => perThread;

    static int ThreadStatic(int count)
    {
        perThread = 1;
        int done = 0;
        for (int i = 0; i < count; i++)
            done += ReadPerThread();
        return done;
    }

    [DllImport("libc")]
    static extern int abs(int value);

    static int NativeCall(int count)
    {
        int done = 0;
        for (int i = 0; i < count; i++)
            done += abs(-1);
        return done;
    }

    public sealed class Counter
    {
        readonly int step = 1;

        [MethodImpl(MethodImplOptions.NoInlining)]
        public int Next(int value) => value + step;

        [MethodImpl(MethodImplOptions.NoInlining)]
        public static int Successor(int value) => value + 1;
    }

    static Func<int, int> closed = new Counter().Next, open = Counter.Successor;

    static int DelegateCall(int count)
    {
        int done = 0;
        for (int i = 0; i < count; i++)
            done = closed(done);
        return done;
    }

    static int StaticDelegate(int count)
    {
        int done = 0;
        for (int i = 0; i < count; i++)
            done = open(done);
        return done;
    }

    static int MethodInvoke(int count)
    {
        MethodInfo next = typeof(Counter).GetMethod(nameof(Counter.Next));
        var counter = new Counter();
        object[] arguments = [0];
        for (int i = 0; i < count; i++)
            arguments[0] = next.Invoke(counter, arguments);
        return (int)arguments[0];
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Fail() => throw new InvalidOperationException("expected");

    static int ThrowCatch(int count)
    {
        int done = 0;
        for (int i = 0; i < count; i++)
        {
            try { Fail(); }
            catch (InvalidOperationException) { done++; }
        }
        return done;
    }
}
