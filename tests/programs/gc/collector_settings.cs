// The calls that tune the collector or ask about it, and interning at scale.
using System;
using System.Linq;
using System.Runtime;
using System.Threading;

static class Program
{
    static object sink;

    static void Try(string title, Func<object> action)
    {
        try { Console.WriteLine($"{title}: {action()}"); }
        catch (Exception e) { Console.WriteLine($"{title}: {e.GetType().Name}"); }
    }

    static void Try(string title, Action action) => Try(title, () => { action(); return "done"; });
    static void Allocate(int megabytes) { for (int i = 0; i < megabytes * 1024; i++) sink = new byte[1000]; }
    static string Literal() => "made at run time";

    static void Main()
    {
        Try("latency", () => GCSettings.LatencyMode);
        Try("set latency", () => { GCSettings.LatencyMode = GCLatencyMode.Batch; return GCSettings.LatencyMode; });
        GCSettings.LargeObjectHeapCompactionMode = GCLargeObjectHeapCompactionMode.CompactOnce;
        Try("compact once", () => { var before = GCSettings.LargeObjectHeapCompactionMode; GC.Collect(); return (before, GCSettings.LargeObjectHeapCompactionMode); });

        Try("end no region", () => GC.EndNoGCRegion());
        Try("callback with no region", () => GC.RegisterNoGCRegionCallback(1000, () => { }));
        Try("huge region", () => GC.TryStartNoGCRegion(1L << 50));
        Try("start", () => GC.TryStartNoGCRegion(30 << 20));
        Try("latency in the region", () => GCSettings.LatencyMode);
        Try("set latency in the region", () => GCSettings.LatencyMode = GCLatencyMode.Interactive);
        Try("collections in the region", () => { int before = GC.CollectionCount(0); Allocate(20); return GC.CollectionCount(0) - before; });
        Try("end", () => GC.EndNoGCRegion());
        Try("start twice", () => GC.TryStartNoGCRegion(1 << 20) && GC.TryStartNoGCRegion(1 << 20));
        Try("induced", () => { GC.TryStartNoGCRegion(10 << 20); GC.Collect(); GC.EndNoGCRegion(); });
        Try("exceeded", () => { GC.TryStartNoGCRegion(1 << 20); Allocate(300); GC.EndNoGCRegion(); });
        Try("latency afterwards", () => GCSettings.LatencyMode);

        var called = new ManualResetEventSlim();
        GC.TryStartNoGCRegion(30 << 20);
        Try("callback", () => GC.RegisterNoGCRegionCallback(5 << 20, called.Set));
        Try("second callback", () => GC.RegisterNoGCRegionCallback(6 << 20, () => { }));
        Try("called early", () => { Allocate(1); return called.Wait(10); });
        Try("called", () => { Allocate(15); return called.Wait(20_000); });
        Try("end", () => GC.EndNoGCRegion());

        Try("approach unregistered", () => GC.WaitForFullGCApproach(0));
        Try("register", () => GC.RegisterForFullGCNotification(10, 10));
        Try("complete", () => GC.WaitForFullGCComplete(1));
        Try("cancel", () => { GC.CancelFullGCNotification(); return GC.WaitForFullGCApproach(0); });

        Try("configuration", () => GC.GetConfigurationVariables()["ServerGC"]);
        GC.Collect();
        GCMemoryInfo info = GC.GetGCMemoryInfo(GCKind.FullBlocking);
        Try("last full", () => (info.Generation, info.Concurrent, info.Index > 0, info.GenerationInfo.Length, info.PauseDurations[0] > TimeSpan.Zero));
        Try("background", () => GC.GetGCMemoryInfo(GCKind.Background) is { Index: 0, Concurrent: false } or { Index: > 0, Concurrent: true });

        string made = string.Join(' ', "made", "at", "run", "time");
        Try("interned", () => (string.IsInterned(made) == null, ReferenceEquals(string.Intern(made), made)));
        string[] many = Enumerable.Range(0, 100_000).Select(i => string.Intern("word" + i)).ToArray();
        Allocate(20);
        GC.Collect();
        Try("still interned", () => (ReferenceEquals(Literal(), made), many.All(word => ReferenceEquals(string.IsInterned(new string(word.AsSpan())), word))));
        many = null;
        GC.Collect(2, GCCollectionMode.Aggressive, true, true);

        AppContext.SetData("GCHeapHardLimit", 1000UL);
        Try("a limit below what is in use", () => GC.RefreshMemoryLimit());
        AppContext.SetData("GCHeapHardLimit", 200UL << 20);
        Try("a new limit", () => { GC.RefreshMemoryLimit(); return GC.GetGCMemoryInfo().TotalAvailableMemoryBytes; });
        Try("beyond it", () => new byte[250 << 20].Length);
        Try("within it", () => new byte[20 << 20].Length);
    }
}
