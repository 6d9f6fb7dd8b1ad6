// Events, semaphores and mutexes, named ones across processes included, and the corners of Thread and Monitor.
using System;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Threading;

static class Program
{
    static void Try(string title, Func<object> action)
    {
        try { Console.WriteLine($"{title}: {action()}"); }
        catch (Exception e) { Console.WriteLine($"{title}: {e.GetType().Name}: {e.Message.Replace(unique, "NAME")}"); }
    }

    static void Try(string title, Action action) => Try(title, () => { action(); return "done"; });
    static void Elsewhere(Action action) { var thread = new Thread(() => action()); thread.Start(); thread.Join(); }
    static readonly string unique = "cilica-test-" + Guid.NewGuid().ToString("N");

    // Owns the named mutex until its input says what to do.
    static void Child(string name)
    {
        var mutex = Mutex.OpenExisting(name);
        mutex.WaitOne();
        Console.WriteLine("owned");
        if (Console.ReadLine() == "release") mutex.ReleaseMutex();
        else Process.GetCurrentProcess().Kill();
    }

    static void AcrossProcesses(Mutex mutex, string name, string order)
    {
        var start = new ProcessStartInfo(Environment.ProcessPath, [typeof(Program).Assembly.Location, name])
        {
            RedirectStandardInput = true,
            RedirectStandardOutput = true,
        };
        using Process child = Process.Start(start);
        Console.WriteLine($"child {child.StandardOutput.ReadLine()}, free {mutex.WaitOne(20)}");
        child.StandardInput.WriteLine(order);
        Try("after " + order, () => mutex.WaitOne());
        mutex.ReleaseMutex();
        child.WaitForExit();
    }

    static void Main(string[] args)
    {
        if (args.Length > 0) { Child(args[0]); return; }

        var (automatic, manual, semaphore) = (new AutoResetEvent(true), new ManualResetEvent(true), new Semaphore(1, 2));
        Try("automatic", () => (automatic.WaitOne(0), automatic.WaitOne(1)));
        Try("manual", () => (manual.WaitOne(0), manual.WaitOne(0), manual.Reset(), manual.WaitOne(0)));
        Try("any", () => WaitHandle.WaitAny([automatic, semaphore, manual], 0));
        Try("none", () => WaitHandle.WaitAny([automatic, semaphore, manual], 5));
        Try("release", () => semaphore.Release(2));
        Try("release too many", () => semaphore.Release());
        Try("all", () => (WaitHandle.WaitAll([semaphore, manual], 0), manual.Set(), WaitHandle.WaitAll([semaphore, manual], 0), semaphore.Release()));
        Try("all with a duplicate", () => WaitHandle.WaitAll([manual, manual], 0));
        Try("any with a duplicate", () => WaitHandle.WaitAny([manual, manual], 0));
        Try("signal and wait", () => WaitHandle.SignalAndWait(automatic, automatic, 0, false));
        Try("signal a full semaphore", () => WaitHandle.SignalAndWait(semaphore, manual, 0, false));

        var mutex = new Mutex();
        Try("signal a free mutex", () => WaitHandle.SignalAndWait(mutex, manual, 0, false));
        Try("release a free mutex", () => mutex.ReleaseMutex());
        Elsewhere(() => mutex.WaitOne());
        Try("abandoned", () => mutex.WaitOne());
        Try("owned anyway", () => mutex.ReleaseMutex());
        Elsewhere(() => mutex.WaitOne());
        try { WaitHandle.WaitAny([automatic, mutex]); } catch (AbandonedMutexException e) { Console.WriteLine($"abandoned at {e.MutexIndex}"); }

        foreach (string name in new[] { unique, @"Global\" + unique })
        {
            Try("open a missing one", () => Mutex.TryOpenExisting(name, out _));
            using (var first = new Mutex(true, name, out bool firstIsNew))
            using (var second = new Mutex(true, name, out bool secondIsNew))
            {
                Try("new", () => (firstIsNew, secondIsNew));
                Elsewhere(() => Try("from another thread", () => second.WaitOne(10)));
                Elsewhere(() => Try("release from another thread", () => second.ReleaseMutex()));
                Try("again through the other handle", () => second.WaitOne(0));
                first.ReleaseMutex();
                first.ReleaseMutex();
                Try("released once too often", () => second.ReleaseMutex());
                Try("with other handles", () => WaitHandle.WaitAny([first, manual], 0));
                Elsewhere(() => first.WaitOne());
                Try("abandoned by a thread", () => second.WaitOne());
                second.ReleaseMutex();
                AcrossProcesses(first, name, "release");
                AcrossProcesses(first, name, "die");
            }
            Try("open a closed one", () => Mutex.TryOpenExisting(name, out _));
        }
        Try("for this user", () => { using var own = new Mutex(unique, new NamedWaitHandleOptions()); return (Mutex.TryOpenExisting(unique, out _), own.WaitOne(0)); });
        Try("a slash", () => new Mutex(false, unique + "/x"));
        Try("a long name", () => new Mutex(false, new string('x', 300)));

        var unstarted = new Thread(() => { });
        Try("join an unstarted thread", () => unstarted.Join());
        Try("bad priority", () => unstarted.Priority = (ThreadPriority)9);
        unstarted.IsBackground = true;
        Try("state", () => unstarted.ThreadState);
        unstarted.Start();
        unstarted.Join();
        Try("restart", () => unstarted.Start());
        Try("priority when dead", () => unstarted.Priority = ThreadPriority.Lowest);
        Try("background when dead", () => unstarted.IsBackground);
        Try("interrupt a sleep of zero", () => { Thread.CurrentThread.Interrupt(); Thread.Sleep(0); });
        Try("interrupt a satisfied wait", () => { Thread.CurrentThread.Interrupt(); return manual.WaitOne(); });
        Try("is it still pending", () => Thread.Sleep(0));
        Try("interrupt a satisfied join", () => { Thread.CurrentThread.Interrupt(); unstarted.Join(); });
        Try("is it still pending", () => Thread.Sleep(0));

        object gate = new();
        Try("exit", () => Monitor.Exit(gate));
        Try("wait", () => Monitor.Wait(gate));
        Try("pulse", () => Monitor.Pulse(gate));
        for (int i = 0; i < 1000; i++) Monitor.Enter(gate);
        Try("deep", () => (Monitor.Wait(gate, 1), Enumerable.Range(0, 2000).TakeWhile(_ => Monitor.IsEntered(gate)).Count(_ => { Monitor.Exit(gate); return true; })));
        for (int i = 0; i < 20_000; i++) { object brief = new byte[500]; lock (brief) Monitor.Wait(brief, 0); }

        // A thread that takes the lock again as soon as it has let go must not keep the others out for ever.
        bool entered = false;
        var hog = new Thread(() => { while (!Volatile.Read(ref entered)) lock (gate) Thread.Sleep(2); });
        hog.Start();
        Thread.Sleep(20);
        lock (gate) entered = true;
        hog.Join();
        Console.WriteLine("not starved");
    }
}
