// ComWrappers: identity, counting, custom queries from any thread, and cycles through a reference tracker.
using System;
using System.Collections;
using System.Runtime.InteropServices;
using System.Threading;

unsafe class Program
{
    static readonly Guid Unknown = new("00000000-0000-0000-c000-000000000046"), Secret = new("11111111-0000-0000-0000-000000000001");
    static readonly Guid Target = new("64bd43f8-bfee-4ec4-b7eb-2935158dae21"), Tracker = new("11d3b13a-180e-4789-a8be-7712882893e6");
    static Guid Adder(int n) => new(n, 1, 2, new byte[8]);

    class Sum { public int Value; public object Partner; }

    class Picky : Sum, ICustomQueryInterface
    {
        public CustomQueryInterfaceResult GetInterface(ref Guid id, out nint result)
        {
            GC.Collect();
            result = id == Secret ? 42 : 0;
            return id == Secret ? CustomQueryInterfaceResult.Handled : id == Adder(3) ? CustomQueryInterfaceResult.Failed : CustomQueryInterfaceResult.NotHandled;
        }
    }

    class Wrappers : ComWrappers
    {
        [UnmanagedCallersOnly]
        static int Add(ComInterfaceDispatch* self, int n) => ComInterfaceDispatch.GetInstance<Sum>(self).Value += n;

        protected override ComInterfaceEntry* ComputeVtables(object o, CreateComInterfaceFlags flags, out int count)
        {
            GetIUnknownImpl(out nint query, out nint add, out nint release);
            nint table = Block(query, add, release, (nint)(delegate* unmanaged<ComInterfaceDispatch*, int, int>)&Add);
            var entries = (ComInterfaceEntry*)NativeMemory.Alloc((nuint)(count = 9), (nuint)sizeof(ComInterfaceEntry));
            for (int i = 0; i < count; i++) entries[i] = new() { IID = Adder(i), Vtable = table };
            return entries;
        }

        protected override object CreateObject(nint native, CreateObjectFlags flags) => new Sum();
        protected override void ReleaseObjects(IEnumerable objects) { }
    }

    static nint Block(params nint[] words)
    {
        nint block = Marshal.AllocHGlobal(8 * words.Length);
        Marshal.Copy(words, 0, block, words.Length);
        return block;
    }

    static int Call(nint self, int slot, nint argument = 0) => (*(delegate* unmanaged<nint, nint, int>**)self)[slot](self, argument);
    static readonly Wrappers wrappers = new();

    static void Collect() { for (int i = 0; i < 3; i++) { GC.Collect(); GC.WaitForPendingFinalizers(); } }
    static T Elsewhere<T>(Func<T> work) { T result = default; var thread = new Thread(() => result = work()); thread.Start(); thread.Join(); return result; }

    static (nint, WeakReference) Wrap(Sum sum, CreateComInterfaceFlags flags) => (wrappers.GetOrCreateComInterfaceForObject(sum, flags), new(sum));

    static void Counting()
    {
        var (unknown, weak) = Elsewhere(() => Wrap(new Sum(), 0));
        Collect();
        for (int i = 0; i < 10; i++)
        {
            int status = Marshal.QueryInterface(unknown, Adder(i), out nint adder);
            if (status != 0) { Console.WriteLine($"{i}: {status:X}"); continue; }
            Marshal.QueryInterface(adder, Unknown, out nint back);
            Console.WriteLine($"{i}: {Call(adder, 3, i)} {back == unknown} {Marshal.Release(back)} {Marshal.Release(adder)}");
        }
        Console.WriteLine($"unwrapped {Elsewhere(() => ComWrappers.TryGetObject(unknown, out object found) && found == weak.Target)}");
        Console.WriteLine($"held {weak.IsAlive}, released {Marshal.Release(unknown)}");
        Collect();
        Console.WriteLine($"held {weak.IsAlive}");
    }

    static void CustomQueries()
    {
        nint unknown = Wrap(new Picky(), 0).Item1;
        foreach (Guid id in new[] { Secret, Adder(2), Adder(3), Target })
            Console.WriteLine(Elsewhere(() => $"{Marshal.QueryInterface(unknown, id, out nint found):X} {found == 42}"));
    }

    // A native tracker that holds one managed object, and its manager.
    static nint manager, held;
    [UnmanagedCallersOnly] static int Query(nint self, Guid* id, nint* result) { *result = *id == Unknown || *id == Tracker ? self : 0; return *result == 0 ? unchecked((int)0x80004002) : 0; }
    [UnmanagedCallersOnly] static int GetManager(nint self, nint* result) { *result = manager; return 0; }
    [DllImport("com_wrappers")] static extern nint new_tracker(nint query, nint getManager, nint target);
    [DllImport("com_wrappers")] static extern nint new_manager();
    [DllImport("com_wrappers")] static extern int disconnected();

    static void Cycle()
    {
        manager = new_manager();
        var (proxy, weak) = Elsewhere(() =>
        {
            var sum = new Sum();
            var (unknown, weak) = Wrap(sum, CreateComInterfaceFlags.TrackerSupport);
            Marshal.QueryInterface(unknown, Target, out held);
            Console.WriteLine($"tracker references {Call(held, 3)}, COM references {Marshal.Release(held)} {Marshal.Release(unknown)}");
            nint tracker = new_tracker((nint)(delegate* unmanaged<nint, Guid*, nint*, int>)&Query, (nint)(delegate* unmanaged<nint, nint*, int>)&GetManager, held);
            sum.Partner = wrappers.GetOrCreateObjectForComInstance(tracker, CreateObjectFlags.TrackerObject);
            return (GCHandle.Alloc(sum.Partner), weak);
        });
        Collect();
        Console.WriteLine($"held through the tracker {weak.IsAlive}");
        Call(held, 5);
        proxy.Free();
        Collect();
        Console.WriteLine($"pegged {weak.IsAlive}, disconnected {disconnected()}");
        Call(held, 6);
        Collect();
        Console.WriteLine($"cycle alive {weak.IsAlive}, disconnected {disconnected()}");
        Console.WriteLine($"{Marshal.QueryInterface(held, Adder(0), out _):X} {Call(held, 4)}");
    }

    static void Main() { Counting(); CustomQueries(); Cycle(); }
}
