using System;
using System.Collections.Generic;
using System.Reflection.Emit;
using System.Runtime;
using System.Threading;

static class Program
{
    struct Pair<T> { public int Count(T[,] items, List<T> more) => items.Length + more.Count; }

    static int Work() => new Pair<string>().Count(new string[2, 2], ["a"]) + new Pair<(int, byte[])>().Count(new (int, byte[])[1, 5], []);

    // They are freed, and their memory is used again, before the profile is written.
    static void RunDynamicMethods()
    {
        for (int i = 0; i < 2000; i++)
        {
            var method = new DynamicMethod(new string('m', 1 + i % 200), null, null);
            method.GetILGenerator().Emit(OpCodes.Ret);
            method.CreateDelegate<Action>()();
            if (i % 100 == 0) { GC.Collect(); GC.WaitForPendingFinalizers(); }
        }
    }

    static void Main()
    {
        _ = new List<int>();
        ProfileOptimization.SetProfileRoot(".");
        ProfileOptimization.StartProfile("start");
        Thread.Sleep(1500);
        long before = JitInfo.GetCompiledMethodCount(currentThread: true);
        int sum = Work();
        long compiled = JitInfo.GetCompiledMethodCount(currentThread: true) - before;
        Console.WriteLine("sum " + sum);
        // A profile leaves out stubs.
        Console.WriteLine("compiled ahead: " + (compiled < 5));
        RunDynamicMethods();
    }
}
