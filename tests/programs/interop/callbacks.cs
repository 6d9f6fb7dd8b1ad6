// Function pointers of delegates over their lives, structs in callbacks, and threads that native code starts.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

record struct Mixed(double Real, long Whole);
record struct Large(long A, long B, long C, long D, long E);

static unsafe class Program
{
    delegate int Step(int value);
    delegate int OtherStep(int value);
    delegate void Visit(int index);

    [DllImport("callbacks")] static extern int apply(Step step, int value);
    [DllImport("callbacks")] static extern int apply(nint step, int value);
    [DllImport("callbacks")] static extern void on_threads(Visit visit, int threads, int count);
    [DllImport("callbacks")]
    static extern double exchange(delegate* unmanaged<Mixed, float, Mixed> mixed, delegate* unmanaged<int, int, int, int, int, Mixed, Large, Large> large);

    [UnmanagedCallersOnly] static Mixed Scale(Mixed value, float by) => new(value.Real * by, value.Whole + 1);
    [UnmanagedCallersOnly] static Large Shift(int a, int b, int c, int d, int e, Mixed mixed, Large large) => large with { A = a + b + c + d + e + mixed.Whole, E = large.D };

    [ThreadStatic] static int visits;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference UseAndForget(int amount)
    {
        Step step = value => value + amount;
        if (apply(step, 1) != amount + 1) Console.WriteLine($"wrong result for {amount}");
        return new WeakReference(step);
    }

    static int Descend(int depth)
    {
        var kept = new int[] { depth };
        if (depth % 10 == 0) GC.Collect();
        try { return depth == 0 ? throw new InvalidOperationException() : apply(Descend, depth - 1) + kept[0]; }
        catch (InvalidOperationException) { return 1000; }
    }

    static void Main()
    {
        Console.WriteLine(exchange(&Scale, &Shift));
        Console.WriteLine(Descend(30));

        Step twice = value => 2 * value;
        nint pointer = Marshal.GetFunctionPointerForDelegate(twice);
        GC.Collect();
        Console.WriteLine($"{pointer == Marshal.GetFunctionPointerForDelegate(twice)} {pointer == Marshal.GetFunctionPointerForDelegate((Step)twice.Clone())}");
        Console.WriteLine(ReferenceEquals(Marshal.GetDelegateForFunctionPointer<Step>(pointer), twice));
        Console.WriteLine(Marshal.GetDelegateForFunctionPointer(pointer, typeof(OtherStep)).GetType());

        nint negate = NativeLibrary.GetExport(NativeLibrary.Load("callbacks", typeof(Program).Assembly, null), "negate");
        Step wrapped = Marshal.GetDelegateForFunctionPointer<Step>(negate), again = Marshal.GetDelegateForFunctionPointer<Step>(negate);
        Console.WriteLine($"{wrapped(3)} {wrapped.DynamicInvoke(4)} {wrapped.Equals(again)} {wrapped.Equals(twice)} {wrapped.Target == null} {wrapped.Method.Name}");
        Console.WriteLine($"{Marshal.GetFunctionPointerForDelegate(wrapped) == negate} {apply(twice + wrapped, 5)} {(wrapped + twice).GetInvocationList().Length}");

        // Dead delegates give up their function pointers; those that live keep theirs.
        var survivors = new List<(Step Step, nint Pointer, int Amount)>();
        WeakReference first = UseAndForget(0);
        for (int i = 1; i <= 600; i++)
        {
            int amount = i;
            UseAndForget(amount);
            if (i % 100 != 0) continue;
            Step step = value => value * amount;
            survivors.Add((step, Marshal.GetFunctionPointerForDelegate(step), amount));
            GC.Collect();
        }
        Console.WriteLine($"{first.IsAlive} {survivors.Count(it => apply(it.Pointer, 2) == 2 * it.Amount)} {apply(pointer, 21)}");
        GC.KeepAlive(twice);

        var seen = new ConcurrentDictionary<Thread, int>();
        on_threads(index =>
        {
            if (index % 20 == 0) GC.Collect();
            seen[Thread.CurrentThread] = Thread.CurrentThread.IsBackground ? ++visits : -1;
        }, 4, 50);
        Console.WriteLine($"{string.Join(' ', seen.Values)} {seen.Keys.Count(thread => thread.Join(10_000))} {visits}");
    }
}
