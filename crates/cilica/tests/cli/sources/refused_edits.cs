// Updates that must fail. With the argument `damaged`, also those that stock .NET does not survive.
using System;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Reflection.Metadata;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using static System.Console;

struct Point
{
    public int X;
#if V3
    public int Y;
#endif
}

public class Counter
{
#if V2
    public string Added;
#endif
    public override string ToString() =>
#if V2
        Added += "third";
#elif V1
        "second";
#else
        "first";
#endif
}

static class Program
{
    static readonly Assembly Own = typeof(Program).Assembly;
    static readonly byte[] Metadata = Updater.Read(Own, 1, "meta"), Code = Updater.Read(Own, 1, "il");

    static void Try(string what, Assembly assembly, byte[] metadata, byte[] code) =>
        WriteLine($"{what}: {Updater.Outcome(() => MetadataUpdater.ApplyUpdate(assembly, metadata, code, []))} ({new Counter()})");

    static void Main(string[] args)
    {
        WriteLine($"{MetadataUpdater.IsSupported} {new Point { X = 1 }.X}");
        Try("null", null, Metadata, Code);
        Try("CoreLib", typeof(object).Assembly, Metadata, Code);
        Try("optimized", typeof(Updater).Assembly, Metadata, Code);
        var builder = AssemblyBuilder.DefineDynamicAssembly(new("Emitted"), AssemblyBuilderAccess.Run);
        Try("builder", builder, Metadata, Code);
        Try("emitted", builder.DefineDynamicModule("Emitted").DefineType("Empty").CreateType().Assembly, Metadata, Code);
        if (args is ["damaged"]) Damaged();
        Try("own", Own, Metadata, Code);
        if (!MetadataUpdater.IsSupported) return;
        var context = EditCopy();
        for (int tries = 0; tries < 20 && context.IsAlive; tries++) { GC.Collect(); GC.WaitForPendingFinalizers(); }
        if (args is not ["damaged"]) return;
        WriteLine($"copy unloaded: {!context.IsAlive}");
        Try("again", Own, Metadata, Code);
        Updater.Apply(Own, 2);
        Try("struct", Own, Updater.Read(Own, 3, "meta"), Updater.Read(Own, 3, "il"));
    }

    static void Damaged()
    {
        Try("empty", Own, [], []);
        Try("truncated", Own, Metadata[..^40], Code);
        Try("no IL", Own, Metadata, Code[..5]);
        Try("skipped", Own, Updater.Read(Own, 2, "meta"), Updater.Read(Own, 2, "il"));
        var foreign = Metadata.ToArray();
        foreign[foreign.AsSpan().IndexOf(Own.ManifestModule.ModuleVersionId.ToByteArray())]++;
        Try("foreign", Own, foreign, Code);
    }

    // Another copy of the assembly has generations of its own.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference EditCopy()
    {
        var context = new AssemblyLoadContext("copy", isCollectible: true);
        var copy = context.LoadFromStream(new MemoryStream(File.ReadAllBytes(Own.Location)));
        object counter = copy.CreateInstance("Counter");
        for (int generation = 0; generation <= 2; generation++)
        {
            if (generation > 0) Updater.Apply(copy, generation);
            WriteLine($"copy: {counter} {counter} ({new Counter()})");
        }
        context.Unload();
        return new(context);
    }
}
