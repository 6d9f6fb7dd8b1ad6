// Signals reach their handlers on a thread that the runtime did not start, while collections run.
using System;
using System.Diagnostics;
using System.Runtime.InteropServices;
using System.Threading;

static class Program
{
    [DllImport("libc")] static extern int kill(int process, int signal);
    static object sink;

    static void Child(string how)
    {
        AppDomain.CurrentDomain.ProcessExit += (_, _) => Console.WriteLine("ProcessExit");
        var handled = new SemaphoreSlim(0);
        using var registration = how == "unhandled" ? null : PosixSignalRegistration.Create(PosixSignal.SIGTERM, context =>
        {
            Console.WriteLine(context.Signal);
            if (how == "exit") Environment.Exit(7);
            context.Cancel = how == "cancel";
            if (context.Cancel) handled.Release();
        });
        kill(Environment.ProcessId, 15);
        handled.Wait();
    }

    static void Main(string[] args)
    {
        if (args.Length > 0) { Child(args[0]); return; }

        int received = 0;
        using (PosixSignalRegistration.Create(PosixSignal.SIGHUP, context => { context.Cancel = true; GC.Collect(0); Interlocked.Increment(ref received); }))
            for (int sent = 1; sent <= 50; sent++)
            {
                kill(Environment.ProcessId, 1);
                while (Volatile.Read(ref received) < sent) { sink = new byte[100]; Thread.Yield(); }
            }
        Console.WriteLine($"hang-ups {received}");

        foreach (string how in new[] { "unhandled", "observe", "cancel", "exit" })
        {
            var start = new ProcessStartInfo(Environment.ProcessPath, [typeof(Program).Assembly.Location, how]) { RedirectStandardOutput = true };
            using Process child = Process.Start(start);
            string output = child.StandardOutput.ReadToEnd().ReplaceLineEndings(" ");
            child.WaitForExit();
            Console.WriteLine($"{how}: {output}{child.ExitCode}");
        }
    }
}
