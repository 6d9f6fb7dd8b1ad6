// Builds 1 GB, drops it and sleeps. Usage: idle nodes|arrays|sparse
// Prints the resident megabytes before, at the peak, and ten seconds after the drop. `sparse` keeps one node in 200.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Threading;

sealed class Node { public Node Next; public (long, long, long, long, long) Payload = default; }

static class Program
{
    static object held;
    static readonly List<Node> kept = [];

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Build(string shape)
    {
        var parts = new object[1024];
        held = parts;
        for (int i = 0; i < parts.Length; i++)
        {
            if (shape == "arrays") { Array.Fill((byte[])(parts[i] = new byte[1 << 20]), (byte)1); continue; }
            for (int n = 0; n < (1 << 20) / 64; n++)
            {
                parts[i] = new Node { Next = (Node)parts[i] };
                if (shape == "sparse" && n % 200 == 0) kept.Add((Node)parts[i]);
            }
        }
        foreach (Node node in kept) node.Next = null;
    }

    static void Main(string[] args)
    {
        long before = Environment.WorkingSet;
        Build(args[0]);
        long peak = Environment.WorkingSet;
        held = null;
        Thread.Sleep(10_000);
        Console.WriteLine($"{before >> 20} {peak >> 20} {Environment.WorkingSet >> 20}");
    }
}
