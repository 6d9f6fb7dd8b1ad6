// Threads move the only reference to old objects between fields, arrays, handles and stacks while the old generation
// is marked, evacuated and swept behind them. Usage: concurrent_marking [THREADS [STEPS]]
using System;
using System.Linq;
using System.Runtime;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

sealed class Parcel
{
    public readonly int Id;
    public readonly int[] Contents;
    public Parcel Inner;
    public Parcel(int id) => Array.Fill(Contents = new int[id % 97 == 0 ? 2000 : 1 + id % 23], Id = id);

    public void Check()
    {
        for (Parcel parcel = this; parcel != null; parcel = parcel.Inner)
            if (parcel.Contents[0] != parcel.Id || parcel.Contents[^1] != parcel.Id) Environment.FailFast($"parcel {parcel.Id} is damaged");
    }
}

// Puts its parcel back on a shelf when it dies.
sealed class Boomerang(Parcel parcel, Parcel[] shelf)
{
    ~Boomerang() { parcel.Check(); shelf[parcel.Id % shelf.Length] = parcel; }
}

static unsafe class Program
{
    record struct Labelled(long Label, Parcel Parcel);

    static readonly Parcel[] shared = new Parcel[20_000];
    static readonly ConditionalWeakTable<Parcel, Parcel> notes = new();

    static void Work(int seed, int steps)
    {
        var random = new Random(seed);
        var (rows, boomerangs, weak) = (new Labelled[600], new Boomerang[50], new WeakReference<Parcel>[50]);
        var handles = Array.ConvertAll(new int[50], _ => GCHandle.Alloc(null));
        Parcel hand = new(seed);
        for (int step = 0; step < steps; step++)
        {
            int slot = random.Next(shared.Length), near = slot % 50;
            hand = Interlocked.Exchange(ref shared[slot], hand) ?? new Parcel(random.Next());
            hand.Check();
            if (notes.TryGetValue(hand, out Parcel note) && note.Id != ~hand.Id >>> 1) Environment.FailFast("a note is damaged");
            switch (random.Next(16))
            {
                case 0: hand = new Parcel(random.Next()) { Inner = hand.Inner == null ? hand : null }; break;
                case 1: (hand.Inner, hand) = (null, hand.Inner ?? hand); break;
                case 2: (rows[slot % 600], hand) = (new(step, hand), rows[slot % 600].Parcel); break;
                case 3: Array.Copy(rows, near, rows, slot % 500, 50); break;
                case 4: (handles[near].Target, hand) = (hand, (Parcel)handles[near].Target); break;
                case 5: weak[near] = new(hand, trackResurrection: step % 2 == 0); break;
                case 6: weak[near]?.TryGetTarget(out hand); break;
                case 7 when near == 0: (boomerangs[step % 50], hand) = (new(hand, shared), null); break;
                case 8 when near < 5: notes.TryAdd(hand, new Parcel(~hand.Id >>> 1)); break;
                case 9:
                    fixed (int* pinned = hand.Contents) Hold(ref *pinned, hand.Id);
                    break;
                case 10:
                    (int[] contents, int id, hand) = (hand.Contents, hand.Id, null);
                    Hold(ref contents[^1], id);
                    break;
            }
        }
        foreach (GCHandle handle in handles) handle.Free();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Hold(ref int element, int expected)
    {
        GC.KeepAlive(new byte[2000]);
        if (element != expected) Environment.FailFast("a pointer has lost its array");
    }

    static void Main(string[] args)
    {
        int threads = args.Length > 0 ? int.Parse(args[0]) : 32, steps = args.Length > 1 ? int.Parse(args[1]) : 8000;
        GCSettings.LatencyMode = GCLatencyMode.SustainedLowLatency;
        var workers = Enumerable.Range(1, threads).Select(seed => new Thread(() => Work(seed, steps))).ToList();
        workers.ForEach(worker => worker.Start());
        foreach (Thread worker in workers)
            while (!worker.Join(5)) GC.Collect(2, GCCollectionMode.Forced, blocking: false);
        foreach (Parcel parcel in shared) parcel?.Check();
        Console.WriteLine("all parcels are whole");
    }
}
