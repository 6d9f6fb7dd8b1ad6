// LargeObjectHeapCompactionMode moves large objects, with their references and identity, but not pinned ones.
using System;
using System.Linq;
using System.Runtime;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

unsafe class Program
{
    static nint Address(byte[] bytes) { fixed (byte* start = bytes) return (nint)start; }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static byte[][] EveryOther()
    {
        var all = Enumerable.Range(0, 60).Select(n => Enumerable.Repeat((byte)n, 90_000).ToArray()).ToArray();
        return all.Where((_, index) => index % 2 == 1).ToArray();
    }

    static void Main()
    {
        var arrays = EveryOther();
        var holder = new object[20_000];
        var weak = new WeakReference(holder);
        byte[] born = GC.AllocateArray<byte>(100_000, pinned: true);
        GC.Collect();

        var pin = GCHandle.Alloc(arrays[3], GCHandleType.Pinned);
        var (before, bornAt, hash) = (arrays.Select(Address).ToArray(), Address(born), RuntimeHelpers.GetHashCode(holder));
        ref byte inside = ref arrays[20][500];
        (holder[0], holder[1], holder[19_999]) = (holder, arrays[25], new string('y', 3));
        GCSettings.LargeObjectHeapCompactionMode = GCLargeObjectHeapCompactionMode.CompactOnce;
        GC.Collect();
        GC.Collect(0);

        inside = 200;
        Console.WriteLine($"some moved: {!arrays.Select(Address).SequenceEqual(before)}");
        Console.WriteLine($"pinned stayed: {Address(arrays[3]) == before[3] && Address(born) == bornAt}");
        Console.WriteLine($"sum: {arrays.SelectMany(array => array).Aggregate(0L, (sum, value) => sum + value)}");
        Console.WriteLine($"{holder[0] == holder} {holder[1] == arrays[25]} {holder[19_999]} {weak.Target == holder}");
        Console.WriteLine($"same hash: {RuntimeHelpers.GetHashCode(holder) == hash}");
        pin.Free();
    }
}
