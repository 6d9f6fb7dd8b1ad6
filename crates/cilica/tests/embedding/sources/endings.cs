// Ends in the way that its first argument names, after starting threads that are busy in every way if it has a second.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.IO.Pipes;
using System.Net;
using System.Net.Sockets;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;

unsafe class Endings
{
    static readonly object Held = new();
    static readonly List<object> Kept = [];
    static volatile int spins;

    [DllImport("libc")] static extern int usleep(uint microseconds);
    [DllImport("libc")] static extern void qsort(int* items, nint count, nint size, delegate* unmanaged<int*, int*, int> compare);

    static int Main(string[] arguments)
    {
        AppDomain.CurrentDomain.ProcessExit += (_, _) => Console.WriteLine("exit event");
        Console.WriteLine($"started {Environment.GetEnvironmentVariable("COLOUR")}{AppContext.GetData("Shape")}");
        if (arguments.Length > 1) StartBusyThreads();
        try
        {
            return End(arguments[0]);
        }
        finally
        {
            Console.WriteLine("finally");
        }
    }

    static int End(string manner)
    {
        switch (manner)
        {
            case "exit": Environment.Exit(7); break;
            case "exit-elsewhere": Task.Run(() => Environment.Exit(8)); Console.ReadLine(); break;
            case "exit-in-callback": int* pair = stackalloc int[2]; qsort(pair, 2, 4, &ExitingCompare); break;
            case "exit-in-initializer": return Exiting.Value;
            case "throw": throw new InvalidDataException("nobody catches this");
            case "throw-elsewhere": new Thread(() => throw new InvalidDataException("nobody catches this")).Start(); Thread.Sleep(-1); break;
            case "fail-fast": Environment.FailFast("cannot go on"); break;
            case "hoard": while (true) Kept.Add(new byte[10_000]);
            case "spin": Console.WriteLine("spinning"); Spin(); break;
            case "native": new Thread(() => { Console.WriteLine("sleeping"); usleep(3_000_000); }).Start(); Thread.Sleep(-1); break;
            case "echo": Console.Error.WriteLine(Console.ReadLine().ToUpper()); break;
            case "child": using (var child = Process.Start("sh", ["-c", "exit 5"])) { child.WaitForExit(); return child.ExitCode; }
        }
        return 3;
    }

    [UnmanagedCallersOnly]
    static int ExitingCompare(int* left, int* right)
    {
        Environment.Exit(9);
        return 0;
    }

    static class Exiting
    {
        public static readonly int Value;
        static Exiting() => Environment.Exit(10);
    }

    static class Stuck
    {
        public static readonly int Value;
        static Stuck() => Thread.Sleep(-1);
    }

    class Finalized
    {
        ~Finalized() => Console.WriteLine("finalizer");
    }

    static void Spin()
    {
        while (true)
        {
            try { while (true) spins++; }
            catch { }
        }
    }

    static void StartBusyThreads()
    {
        var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        var blocking = new TcpListener(IPAddress.Loopback, 0);
        blocking.Start();
        // As when a thread leaves while it makes or closes one.
        new Socket(SocketType.Stream, ProtocolType.Tcp).SafeHandle.SetHandleAsInvalid();
        var pipe = new AnonymousPipeServerStream(PipeDirection.In);
        Kept.AddRange([listener.AcceptSocketAsync(), pipe, new Finalized(), new Timer(_ => { }, null, 1, 1)]);
        Kept.Add(new FileStream(Path.GetTempFileName(), FileMode.Open, FileAccess.ReadWrite, FileShare.None, 1, FileOptions.DeleteOnClose));
        Kept.Add(PosixSignalRegistration.Create(PosixSignal.SIGWINCH, _ => { }));
        Monitor.Enter(Held);
        Action[] ways =
        [
            Spin,
            () => Monitor.Enter(Held),
            () => { var own = new object(); lock (own) Monitor.Wait(own); },
            () => new SemaphoreSlim(0).Wait(),
            () => spins = Stuck.Value,
            () => spins = Stuck.Value,
            () => blocking.AcceptSocket(),
            () => pipe.ReadByte(),
            () => { for (var ring = new object[1000]; ; ) ring[spins++ & 511] = new string('x', 100); },
            () => { while (true) Parallel.For(0, 4, _ => Thread.Yield()); },
            () => { while (true) try { throw new Exception(); } catch { } },
        ];
        var started = new CountdownEvent(ways.Length);
        foreach (Action way in ways)
        {
            void Run()
            {
                started.Signal();
                try { way(); }
                finally { Console.WriteLine("a busy thread has gone on"); }
            }
            new Thread(Run) { IsBackground = true }.Start();
        }
        started.Wait();
        Thread.Sleep(30);
    }
}
