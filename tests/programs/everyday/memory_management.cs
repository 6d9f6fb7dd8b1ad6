// What single-threaded programs ask of the collector: weak references, finalizers, handles and large objects.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

static class Program
{
    static int finalized;
    static readonly ConditionalWeakTable<object, string> Notes = new();

    class Resource : IDisposable
    {
        ~Resource() => finalized++;
        public void Dispose() => GC.SuppressFinalize(this);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference Abandon()
    {
        new Resource();
        new Resource().Dispose();
        var key = new object();
        Notes.Add(key, "dropped");
        return new WeakReference(key);
    }

    static void Main()
    {
        var kept = new List<string> { "kept" };
        int hash = RuntimeHelpers.GetHashCode(kept);
        var weak = new WeakReference<List<string>>(kept);
        Notes.Add(kept, "held");
        WeakReference dead = Abandon();
        byte[] buffer = new byte[10];
        GCHandle pin = GCHandle.Alloc(buffer, GCHandleType.Pinned);
        nint address = pin.AddrOfPinnedObject();

        long allocated = GC.GetAllocatedBytesForCurrentThread();
        var survivors = new object[20_000];
        for (int i = 0; i < 60_000; i++) survivors[i * 7 % survivors.Length] = i % 5000 == 0 ? new double[50_000] : i.ToString();
        Console.WriteLine(GC.GetAllocatedBytesForCurrentThread() - allocated > 4_000_000);

        int collections = GC.CollectionCount(GC.MaxGeneration);
        GC.Collect();
        GC.WaitForPendingFinalizers();
        GC.Collect();
        Console.WriteLine($"{finalized} {dead.IsAlive} {weak.TryGetTarget(out var target) && target == kept} {string.Join(",", Notes.Select(pair => pair.Value))}");
        Console.WriteLine($"{hash == kept.GetHashCode()} {address == pin.AddrOfPinnedObject()} {GC.CollectionCount(GC.MaxGeneration) >= collections + 2} {GC.GetGeneration(kept) > 0}");
        Console.WriteLine($"{survivors.OfType<string>().Sum(long.Parse)} {survivors.OfType<double[]>().Count()} {GC.GetTotalMemory(true) > 1_000_000}");
        Console.WriteLine($"{GC.AllocateUninitializedArray<int>(5000).Length} {GC.AllocateArray<long>(3, pinned: true).Sum()} {GC.GetGCMemoryInfo().HeapSizeBytes > 0}");
        pin.Free();
        GC.KeepAlive(kept);
        GC.KeepAlive(survivors);
    }
}
