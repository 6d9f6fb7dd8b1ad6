// Old objects that only handles and the finalization table know, while handles change under concurrent collections.
using System;
using System.Runtime;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

sealed class Item(int number)
{
    public static int Finalized, FinalizedEarly;
    public readonly int Number = number;
    public bool IsDropped;

    ~Item() => Interlocked.Increment(ref IsDropped ? ref Finalized : ref FinalizedEarly);
}

static class Program
{
    const int Count = 3000;
    static readonly GCHandle[] strong = new GCHandle[Count], weak = new GCHandle[Count];
    static readonly DependentHandle[] dependent = new DependentHandle[Count];

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Build()
    {
        for (int i = 0; i < Count; i++)
        {
            var item = new Item(i);
            (strong[i], weak[i], dependent[i]) = (GCHandle.Alloc(item), GCHandle.Alloc(item, GCHandleType.Weak), new(item, new[] { i }));
        }
    }

    // An object passes from handles that a cycle has yet to see to ones that it has seen, and the reverse.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Shuffle(Random random)
    {
        for (int n = 0; n < 100; n++)
        {
            int first = random.Next(Count), second = random.Next(Count);
            object moved = strong[first].Target;
            strong[first].Target = strong[second].Target;
            strong[second].Free();
            strong[second] = GCHandle.Alloc(moved);
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Drop(int number)
    {
        foreach (ref GCHandle handle in strong.AsSpan())
            if (handle.Target is Item item && item.Number % 10 == number) (item.IsDropped, handle.Target) = (true, null);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Intact()
    {
        int intact = 0;
        for (int i = 0; i < Count; i++)
            if (weak[i].Target is Item item && item.Number == i && dependent[i].Target == item && ((int[])dependent[i].Dependent)[0] == i) intact++;
        return intact;
    }

    static void Main()
    {
        GCSettings.LatencyMode = GCLatencyMode.SustainedLowLatency;
        Build();
        GC.Collect();
        GC.Collect();
        var random = new Random(1);
        for (int round = 0; round < 3; round++)
        {
            Drop(round);
            for (int goal = GC.CollectionCount(2) + 3; GC.CollectionCount(2) < goal; Thread.Sleep(1))
            {
                GC.Collect(2, GCCollectionMode.Forced, blocking: false);
                Shuffle(random);
            }
            GC.WaitForPendingFinalizers();
            Console.WriteLine($"{Intact()} intact, {Item.Finalized} finalized, {Item.FinalizedEarly} too early");
        }
    }
}
