// Live data of 80% of the limit can be churned, whatever the objects' size; more than the limit is refused, harmlessly.
// Stock .NET 10.0.12 runs out of memory in the first round.
using System;
using System.Collections.Generic;

static class Program
{
    const long Limit = 32 << 20;

    static string Churn(int smallest, int largest, int turns)
    {
        var random = new Random(1);
        var live = new byte[Limit * 8 / 10 / ((smallest + largest) / 2 + 32)][];
        for (long i = 0; i < turns * live.Length; i++)
        {
            int slot = i < live.Length ? (int)i : random.Next(live.Length);
            if (live[slot] is [byte first, ..] && first != (byte)slot) return "damaged";
            live[slot] = null;
            (live[slot] = new byte[random.Next(smallest, largest + 1)])[0] = (byte)slot;
        }
        try { for (var more = new List<byte[]>(); ;) more.Add(new byte[largest]); }
        catch (OutOfMemoryException) { }
        GC.KeepAlive(live);
        return "finished";
    }

    static void Main(string[] args)
    {
        AppContext.SetData("GCHeapHardLimit", (ulong)Limit);
        GC.RefreshMemoryLimit();
        foreach (var (smallest, largest) in new[] { (200, 1000), (3700, 3700), (6600, 6600), (1000, 40_000), (1 << 19, 1 << 19) })
            Console.WriteLine($"{smallest} to {largest} bytes: {Churn(smallest, largest, 2)}");
    }
}
