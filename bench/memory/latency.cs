// A request loop over a churning cache. Usage: latency SHAPE LIVE_MEGABYTES SECONDS
// `handles` gives every session a weak reference. `floor` serves nothing, and so shows the machine's own pauses.
// Prints requests a second, the count of pauses, their median, 99.9th percentile and maximum in milliseconds, and the
// collections of the old generation.
// A pause is a request that took over 50 microseconds, for whatever reason; the others take about one.
using System;
using System.Diagnostics;
using System.Globalization;

sealed record Line(int Product, int Quantity, string Note);

sealed class Session
{
    public long Key;
    public string Name;
    public Line[] Lines;
    public byte[] State;
    public Customer Customer;
    public WeakReference<Session> Link;
}

sealed class Customer { public long Visits; }

static class Program
{
    const int SessionBytes = 678, PauseMicroseconds = 50;
    static Session[] cache;
    static Customer[] customers;
    static ulong seed = 1;
    static bool hasHandles, isFloor;

    static int Random(int bound) => (int)(((seed = seed * 6364136223846793005 + 1442695040888963407) >> 32) * (ulong)bound >> 32);

    static Session Load(long key)
    {
        var lines = new Line[2 + Random(5)];
        for (int i = 0; i < lines.Length; i++) lines[i] = new Line(Random(1000), i + 1, $"item {key + i}");
        var session = new Session { Key = key, Name = $"session {key}", Lines = lines, State = new byte[64 + Random(256)], Customer = customers[Random(customers.Length)] };
        if (hasHandles) session.Link = new(session);
        return session;
    }

    // One request in five misses and replaces a session; one in twenty moves a session to another customer.
    static int Serve()
    {
        int slot = Random(cache.Length), kind = Random(20);
        Session session = kind < 4 ? cache[slot] = Load(slot) : cache[slot];
        if (kind == 4) session.Customer = customers[Random(customers.Length)];
        if (session.Key != slot) throw new InvalidOperationException("the cache is damaged");
        session.Customer.Visits++;
        var parts = new string[session.Lines.Length];
        for (int i = 0; i < parts.Length; i++) parts[i] = $"{session.Lines[i].Note} x{session.Lines[i].Quantity}";
        return System.Text.Encoding.UTF8.GetBytes($"{session.Name}: {string.Join(", ", parts)}").Length;
    }

    static (long Requests, int Count) Run(double seconds, long[] pauses)
    {
        long last = Stopwatch.GetTimestamp(), end = last + (long)(seconds * Stopwatch.Frequency), requests = 0;
        long threshold = PauseMicroseconds * Stopwatch.Frequency / 1_000_000;
        int count = 0;
        for (; last < end; requests++)
        {
            if (!isFloor) Serve();
            long now = Stopwatch.GetTimestamp();
            if (now - last > threshold) pauses[count++] = now - last;
            last = now;
        }
        return (requests, count);
    }

    static void Main(string[] args)
    {
        CultureInfo.CurrentCulture = CultureInfo.InvariantCulture;
        (hasHandles, isFloor) = (args[0] == "handles", args[0] == "floor");
        double seconds = double.Parse(args[2]);
        cache = new Session[(long.Parse(args[1]) << 20) / SessionBytes];
        customers = Array.ConvertAll(new int[cache.Length / 100], _ => new Customer());
        var pauses = new long[(int)((seconds + 1) * 1_000_000 / PauseMicroseconds)];
        for (int i = 0; i < cache.Length; i++) cache[i] = Load(i);
        Run(1, pauses);
        int oldBefore = GC.CollectionCount(2);
        var (requests, count) = Run(seconds, pauses);
        int oldCollections = GC.CollectionCount(2) - oldBefore;
        Array.Sort(pauses, 0, count);
        double Percentile(double share) => count == 0 ? 0 : pauses[(int)Math.Ceiling(share * count) - 1] * 1000.0 / Stopwatch.Frequency;
        Console.WriteLine($"{requests / seconds:F0} {count} {Percentile(0.5):F3} {Percentile(0.999):F3} {Percentile(1):F3} {oldCollections}");
    }
}
