// Spends time, memory or calls in known proportions, as the argument says.
using System;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

static class Program
{
    const string Markup = "</script><img src=x onerror=\"document.title='ran'\">";
    static object kept;

    [DllImport("libc")] static extern int kill(int process, int signal);

    static ulong Step(ulong x) => x * x / (x % 1000 + 3) + 7;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static ulong Spin(ulong x)
    {
        for (int i = 0; i < 1000; i++) x = Step(x);
        return x;
    }

    [MethodImpl(MethodImplOptions.NoInlining)] static void Keep(object value) => kept = value;
    static object Small() => new long[10];
    static object Large() => new byte[300];

    static int Fib(int n) => n < 2 ? n : Fib(n - 1) + Fib(n - 2);
    static void Fail() => throw new InvalidOperationException(Markup);
    static void Reflected() => Fib(1);

    static void Work()
    {
        for (int i = 0; i < 50; i++)
        {
            try { Fail(); } catch (InvalidOperationException) { Fib(10); }
            typeof(Program).GetMethod(nameof(Reflected), BindingFlags.Static | BindingFlags.NonPublic).Invoke(null, null);
        }
    }

    static void Main(string[] args)
    {
        switch (args[0])
        {
            case "time":
                for (ulong i = 0, x = 1; i < 60_000; i++) Keep(x = Spin(x + i));
                break;
            case "memory":
                var random = new Random(1);
                for (int i = 0; i < 2_000_000; i++) Keep(random.Next(2) == 0 ? Small() : Large());
                break;
            case "calls":
                var threads = Enumerable.Range(0, 4).Select(_ => new Thread(Work)).ToList();
                threads.ForEach(thread => thread.Start());
                threads.ForEach(thread => thread.Join());
                var method = new DynamicMethod(Markup, null, null);
                method.GetILGenerator().Emit(OpCodes.Ret);
                var action = method.CreateDelegate<Action>();
                for (int i = 0; i < 20_000; i++) action();
                break;
            case "dynamic":
                for (int i = 0; i < 3000; i++)
                {
                    var made = new DynamicMethod("Made" + i, null, null);
                    made.GetILGenerator().Emit(OpCodes.Ret);
                    made.CreateDelegate<Action>()();
                }
                break;
            case "throw":
                Fail();
                break;
            default:
                Console.WriteLine(Fib(5));
                kill(Environment.ProcessId, int.Parse(args[0]));
                Thread.Sleep(Timeout.Infinite);
                break;
        }
    }
}
