// An EventListener gets the runtime's own events, and its counters.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Diagnostics.Tracing;
using System.Linq;
using System.Reflection.Emit;
using System.Threading;

sealed class Listener : EventListener
{
    public static readonly ConcurrentQueue<EventWrittenEventArgs> Seen = [];

    protected override void OnEventWritten(EventWrittenEventArgs written) => Seen.Enqueue(written);
}

sealed class Mortal
{
    ~Mortal() { }
}

static class Program
{
    static object kept;

    static object Field(this EventWrittenEventArgs written, string name) => written.Payload[written.PayloadNames.IndexOf(name)];

    static EventWrittenEventArgs Await(string name, Func<EventWrittenEventArgs, bool> test, Action cause = null)
    {
        for (; ; Thread.Sleep(10))
        {
            while (Listener.Seen.TryDequeue(out var written))
                if (written.EventName.StartsWith(name) && test(written)) return written;
            cause?.Invoke();
        }
    }

    static void Main()
    {
        using var listener = new Listener();
        EventSource Source(string name) => EventSource.GetSources().Single(source => source.Name == name);
        EventSource runtime = Source("Microsoft-Windows-DotNETRuntime");
        const EventKeywords Collector = (EventKeywords)1, Jit = (EventKeywords)0x10, Contention = (EventKeywords)0x4000, Exceptions = (EventKeywords)0x8000;
        listener.EnableEvents(runtime, EventLevel.Informational, Collector | Contention | Exceptions);

        GC.Collect();
        var start = Await("GCStart", written => (uint)written.Field("Reason") == 1);
        var end = Await("GCEnd", written => written.Field("Count").Equals(start.Field("Count")));
        Console.WriteLine($"{start.EventName} of generation {start.Field("Depth")}, then {end.EventName}: {end.TimeStamp >= start.TimeStamp}");
        Console.WriteLine($"recent: {(DateTime.UtcNow - start.TimeStamp.ToUniversalTime()).Duration() < TimeSpan.FromMinutes(10)}");
        Console.WriteLine($"handles: {(uint)Await("GCHeapStats", _ => true).Field("GCHandleCount") > 0}");
        Console.WriteLine(Await("GCFinalizersEnd", written => (uint)written.Field("Count") > 0, () => { kept = new Mortal(); GC.Collect(); }).EventName);

        try { throw new FormatException("no digits", new Exception()); }
        catch (FormatException) { }
        var thrown = Await("ExceptionThrown", written => "no digits".Equals(written.Field("ExceptionMessage")));
        Console.WriteLine($"{thrown.Field("ExceptionType")} {thrown.Field("ExceptionHRESULT"):X} flags {thrown.Field("ExceptionFlags")}");

        object gate = new();
        var waiter = new Thread(() => { lock (gate) { } });
        lock (gate)
        {
            waiter.Start();
            Await("ContentionStart", _ => true);
        }
        waiter.Join();
        Console.WriteLine($"waited: {(double)Await("ContentionStop", _ => true).Field("DurationNs") > 0}");

        listener.EnableEvents(runtime, EventLevel.Verbose, Collector);
        var tick = Await("GCAllocationTick", written => "System.Int64[]".Equals(written.Field("TypeName")), () => kept = new long[50_000]);
        Console.WriteLine($"{tick.Field("TypeName")} of kind {tick.Field("AllocationKind")}");

        listener.EnableEvents(runtime, EventLevel.Verbose, Jit);
        var method = new DynamicMethod("Answer", typeof(int), []);
        method.GetILGenerator().Emit(OpCodes.Ldc_I4, 42);
        method.GetILGenerator().Emit(OpCodes.Ret);
        method.CreateDelegate<Func<int>>()();
        Await("MethodJittingStarted", written => "Answer".Equals(written.Field("MethodName")));
        Console.WriteLine($"compiled: {(uint)Await("MethodLoadVerbose", written => "Answer".Equals(written.Field("MethodName"))).Field("MethodSize") > 0}");

        // The pool's own figures cannot be foreseen, so this raises its event with known ones.
        listener.EnableEvents(runtime, EventLevel.Verbose, (EventKeywords)0x10000);
        runtime.GetType().GetMethod("ThreadPoolWorkerThreadAdjustmentStats").Invoke(runtime, [1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, (ushort)10, (ushort)0]);
        Console.WriteLine(string.Join(' ', Await("ThreadPoolWorkerThreadAdjustmentStats", written => written.Payload[0].Equals(1.5)).Payload));
        listener.DisableEvents(runtime);

        listener.EnableEvents(Source("System.Runtime"), EventLevel.Informational, EventKeywords.None, new Dictionary<string, string> { ["EventCounterIntervalSec"] = "0.1" });
        var counter = Await("EventCounters", written => ((IDictionary<string, object>)written.Payload[0])["Name"].Equals("gc-heap-size"));
        Console.WriteLine($"heap size: {(double)((IDictionary<string, object>)counter.Payload[0])["Mean"] > 0}");
    }
}
