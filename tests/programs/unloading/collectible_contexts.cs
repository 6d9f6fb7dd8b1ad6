// A collectible context stays while anything uses it, and then gives back its types, statics and code.
using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;

public class Plugin : IComparable
{
    static readonly byte[] ballast = new byte[50_000];
    [ThreadStatic] static Plugin current;
    struct Pair { public Plugin Owner; public int Value; }

    public int CompareTo(object turns)
    {
        current = this;
        var pairs = new List<Pair>();
        for (int i = 0; i < (int)turns; i++) pairs.Add(new Pair { Owner = current, Value = i % 7 });
        return pairs.Count(pair => pair.Owner == this && pair.Value > 2) + ballast.Length;
    }

    public static object Instance() => new Plugin();
    public static object EmptyArray() => new Pair[0];
    public static object Generic() => new List<Plugin>();
    public static object TypeObject() => typeof(Pair);
    public static object Callback() => new Func<object>(Instance);
    public static object Failure() { try { Fail(); } catch (Exception e) { return e; } return null; }
    [MethodImpl(MethodImplOptions.NoInlining)] static void Fail() => throw new FormatException();
}

static class Program
{
    static object held;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference LoadAndHold(string maker)
    {
        var context = new AssemblyLoadContext("plugin", isCollectible: true);
        Assembly assembly = context.LoadFromAssemblyPath(typeof(Program).Assembly.Location);
        held = assembly.GetType("Plugin").GetMethod(maker).Invoke(null, null);
        context.Unload();
        return new WeakReference(context, trackResurrection: true);
    }

    static bool Dies(WeakReference context)
    {
        for (int i = 0; i < 8 && context.IsAlive; i++) { GC.Collect(); GC.WaitForPendingFinalizers(); }
        return !context.IsAlive;
    }

    // This call site's profile sees the type of every plugin.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Use(int turns) => ((IComparable)held).CompareTo(turns);

    static long Churn(int count)
    {
        long sum = 0;
        for (int i = 0; i < count; i++)
        {
            WeakReference context = LoadAndHold("Instance");
            sum += Use(i % 50 == 0 ? 20_000 : 10);
            held = null;
            if (i % 20 == 0 && !Dies(context)) Console.WriteLine("a context stayed");
        }
        return sum;
    }

    static void Main()
    {
        foreach (string maker in new[] { "Instance", "EmptyArray", "Generic", "TypeObject", "Callback", "Failure" })
        {
            WeakReference context = LoadAndHold(maker);
            bool diedEarly = Dies(context);
            held = null;
            Console.WriteLine($"{maker}: dies while held {diedEarly}, afterwards {Dies(context)}");
        }
        long sum = Churn(200);
        long before = Environment.WorkingSet;
        sum += Churn(1000);
        long growth = Environment.WorkingSet - before;
        Console.WriteLine(sum);
        Console.WriteLine(growth < 12 << 20 ? "memory is flat" : $"memory grew by {growth >> 10} KB");
    }
}
