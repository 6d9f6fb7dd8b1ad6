// One thread collects the nursery every millisecond while another works on 256 MB at a time. Usage: holdup WORK
// Prints the median and the longest time of a collection, in milliseconds.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.Runtime.CompilerServices;
using System.Threading;

static class Program
{
    const int Bytes = 256 << 20;

    static Action Prepare(string work)
    {
        byte[] bytes = new byte[Bytes], other = new byte[Bytes];
        var references = new object[Bytes / 8];
        var numbers = new int[Bytes / 4];
        return work switch
        {
            "copy" => () => bytes.CopyTo(other, 0),
            "cpblk" => () => Unsafe.CopyBlock(ref other[0], ref bytes[0], Bytes),
            "clear" => () => Array.Clear(bytes),
            "fill" => () => bytes.AsSpan().Fill(1),
            "copy_references" => () => Array.Copy(references, 0, references, 1, references.Length - 1),
            "clear_references" => () => Array.Clear(references),
            "allocate" => () => GC.KeepAlive(new byte[Bytes / 16]),
            "search" => () => bytes.AsSpan().IndexOf((byte)1),
            "loop" => () => Increment(numbers),
            _ => throw new ArgumentException(work),
        };
    }

    static void Increment(int[] numbers)
    {
        for (int i = 0; i < numbers.Length; i++) numbers[i]++;
    }

    static void Main(string[] args)
    {
        CultureInfo.CurrentCulture = CultureInfo.InvariantCulture;
        Action work = Prepare(args[0]);
        for (var warming = Stopwatch.StartNew(); warming.Elapsed.TotalSeconds < 1;) work();
        new Thread(() => { while (true) work(); }) { IsBackground = true }.Start();
        var times = new List<double>();
        for (var running = Stopwatch.StartNew(); running.Elapsed.TotalSeconds < 1; Thread.Sleep(1))
        {
            long start = Stopwatch.GetTimestamp();
            GC.Collect(0);
            times.Add(Stopwatch.GetElapsedTime(start).TotalMilliseconds);
        }
        times.Sort();
        Console.WriteLine($"{times[times.Count / 2]:F3} {times[^1]:F3}");
    }
}
