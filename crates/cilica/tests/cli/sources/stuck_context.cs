// Loads itself into a collectible context, which it then keeps alive in the way that the argument names.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;

public sealed class Plugin { }

static class Program
{
    static readonly List<object> plugins = [null];

    [MethodImpl(MethodImplOptions.NoInlining)]
    static (WeakReference, object) Load(string way)
    {
        var context = new AssemblyLoadContext("plug-ins", isCollectible: true);
        object plugin = context.LoadFromAssemblyPath(typeof(Plugin).Assembly.Location).CreateInstance(nameof(Plugin));
        if (way == "static") plugins.Add(plugin);
        if (way == "handle") GCHandle.Alloc(plugin);
        context.Unload();
        return (new WeakReference(context), way == "local" ? plugin : null);
    }

    static void Main(string[] args)
    {
        var (context, kept) = Load(args[0]);
        for (int i = 0; i < 10 && context.IsAlive; i++)
        {
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
        Console.WriteLine(context.IsAlive ? "alive" : "unloaded");
        GC.KeepAlive(kept);
    }
}
