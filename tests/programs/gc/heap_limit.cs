// Filling a limited heap ends in an exception that can be caught, again and again and on several threads.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;

static class Program
{
    sealed class Link { public Link Next; public long A, B; }

    static bool Exhausts(Action fill)
    {
        try { fill(); return false; }
        catch (OutOfMemoryException) { return true; }
    }

    static void Links() { Link head = null; for (;;) head = new Link { Next = head }; }
    static void Arrays(int size) { var kept = new List<byte[]>(); for (;;) kept.Add(new byte[size]); }
    static void Pinned() { var kept = new List<byte[]>(); for (;;) kept.Add(GC.AllocateArray<byte>(4000, pinned: true)); }
    static void Doubling() { string text = "x"; for (;;) text += text; }

    static void Main()
    {
        AppContext.SetData("GCHeapHardLimit", 48UL << 20);
        GC.RefreshMemoryLimit();
        Console.WriteLine($"links {Exhausts(Links)}");
        foreach (int size in new[] { 3000, 20_000, 1 << 20 }) Console.WriteLine($"arrays of {size} {Exhausts(() => Arrays(size))}");
        Console.WriteLine($"pinned {Exhausts(Pinned)}");
        Console.WriteLine($"doubling {Exhausts(Doubling)}");

        // Once the threads go, nothing may allocate but what catches the exception.
        int exhausted = 0;
        bool go = false;
        Action fill = () => Arrays(3000);
        var threads = Enumerable.Range(0, 3).Select(_ => new Thread(() =>
        {
            while (!Volatile.Read(ref go)) Thread.Sleep(1);
            if (Exhausts(fill)) Interlocked.Increment(ref exhausted);
        })).ToArray();
        foreach (var thread in threads) thread.Start();
        Volatile.Write(ref go, true);
        foreach (var thread in threads) thread.Join();
        Console.WriteLine($"threads {exhausted}");

        // Garbage alone must never exhaust it, even beside live data that takes most of the room.
        byte[][] live = Enumerable.Range(0, 6000).Select(_ => new byte[4000]).ToArray();
        for (int i = 0; i < 100_000; i++) live[i * 7919L % live.Length] = new byte[3000 + i % 2000];
        Console.WriteLine($"survived {live.Length}");
    }
}
