// ControlledExecution aborts a thread anywhere but in a handler or a static constructor, and leaks no lock.
#pragma warning disable SYSLIB0046
using System;
using System.Runtime;
using System.Runtime.CompilerServices;
using System.Threading;

static class Program
{
    static volatile bool arrived, requested;
    static string log;
    static readonly object gate = new();
    static readonly Lock modern = new();

    // The request comes once the action has called Arrive.
    static void Run(string title, Action<CancellationTokenSource> action)
    {
        (arrived, requested, log) = (false, false, "");
        var source = new CancellationTokenSource();
        var canceller = new Thread(() => { while (!arrived) Thread.Yield(); requested = true; source.Cancel(); });
        canceller.Start();
        try { ControlledExecution.Run(() => action(source), source.Token); log += "finished"; }
        catch (OperationCanceledException) { log += "cancelled"; }
        catch (AggregateException e) { log += e.InnerException.GetType().Name; }
        arrived = true;
        canceller.Join();
        Console.WriteLine($"{title}: {log}");
    }

    static void Arrive() => arrived = true;
    static void Linger() { Arrive(); while (!requested) { } Thread.Sleep(100); }
    static void Spin() { Arrive(); for (;;) Thread.Yield(); }

    class Slow { static Slow() { Linger(); log += "initialized "; } public static void Touch() { } }

    [MethodImpl(MethodImplOptions.NoInlining)] static void Work() { for (int i = 0; i < 3; i++) log = i == 5 ? "" : log; }
    [MethodImpl(MethodImplOptions.Synchronized)] static void Synchronized() => Work();

    static void Storm(string title, int aborts, Action body, Func<bool> isHeld)
    {
        CancellationTokenSource current = null;
        var started = new SemaphoreSlim(0);
        var canceller = new Thread(() =>
        {
            for (int i = 0; i < aborts; i++) { started.Wait(); Thread.SpinWait(i % 50); Volatile.Read(ref current).Cancel(); }
        });
        canceller.Start();
        int leaks = 0;
        for (int i = 0; i < aborts; i++)
        {
            Volatile.Write(ref current, new CancellationTokenSource());
            try { ControlledExecution.Run(() => { try { } finally { started.Release(); } for (int n = 1; ; n++) { body(); if (n % 256 == 0) Thread.Yield(); } }, current.Token); }
            catch (OperationCanceledException) { }
            if (isHeld()) leaks++;
        }
        canceller.Join();
        Console.WriteLine($"{title}: {leaks} leaks");
    }

    static void Main(string[] args)
    {
        Run("spinning", _ => Spin());
        Run("sleeping", _ => { Arrive(); for (;;) Thread.Sleep(20); });
        Run("waiting", _ => { var never = new ManualResetEvent(false); Arrive(); for (;;) never.WaitOne(20); });
        Run("in Monitor.Wait", _ => { lock (gate) try { Arrive(); for (;;) Monitor.Wait(gate, 20); } finally { log += Monitor.IsEntered(gate) + " "; } });
        Run("finally runs", _ => { try { Spin(); } finally { Thread.Sleep(1); log += "finally "; } });
        Run("caught", _ => { try { Spin(); } catch (ThreadAbortException) { log += "caught "; } log += "went on "; });
        Run("during a finally", _ => { try { } finally { Linger(); log += "finally "; } Spin(); });
        Run("during a catch", _ => { try { throw new Exception(); } catch { Linger(); log += "catch "; } Spin(); });
        Run("during a static constructor", _ => { Slow.Touch(); Spin(); });
        Run("by itself", source => { source.Cancel(); log += "went on "; });
        Run("by itself in a finally", source => { try { } finally { source.Cancel(); log += "went on "; } Spin(); });
        Run("not at all", _ => { });

        int aborts = args.Length > 0 ? int.Parse(args[0]) : 50;
        Storm("lock", aborts, () => { lock (gate) Work(); }, () => Monitor.IsEntered(gate));
        Storm("Enter, then try", aborts, () => { Monitor.Enter(gate); try { Work(); } finally { Monitor.Exit(gate); } }, () => Monitor.IsEntered(gate));
        Storm("Lock", aborts, () => { lock (modern) Work(); }, () => modern.IsHeldByCurrentThread);
        Storm("synchronized", aborts, Synchronized, () => Monitor.IsEntered(typeof(Program)));
    }
}
