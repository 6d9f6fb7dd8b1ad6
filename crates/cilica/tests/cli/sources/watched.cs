// A little of everything that tools report, until a file named `stop` appears or the given seconds have passed.
using System;
using System.Diagnostics;
using System.Diagnostics.Metrics;
using System.Diagnostics.Tracing;
using System.IO;
using System.Runtime.CompilerServices;
using System.Threading;

[EventSource(Name = "Shop")]
sealed class ShopEvents : EventSource
{
    public static readonly ShopEvents Log = new();

    [Event(1)]
    public void Sold(string product, int count) => WriteEvent(1, product, count);
}

static class Program
{
    static int[] kept;

    static int Fibonacci(int n) => n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Wait() => Thread.Sleep(Timeout.Infinite);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Work(Counter<int> orders)
    {
        for (int i = 0; i < 1000; i++) kept = new int[100 + Fibonacci(18) % 2];
        try { throw new InvalidOperationException("out of stock"); }
        catch (InvalidOperationException) { }
        ShopEvents.Log.Sold("tea", 3);
        orders.Add(1);
    }

    static void Main(string[] args)
    {
        Counter<int> orders = new Meter("Shop.Meter").CreateCounter<int>("orders");
        new Thread(Wait) { IsBackground = true }.Start();
        Console.WriteLine("ready");
        var running = Stopwatch.StartNew();
        for (int turn = 0; !File.Exists("stop") && (turn < 50 || running.Elapsed.TotalSeconds < double.Parse(args[0])); turn++) Work(orders);
    }
}
