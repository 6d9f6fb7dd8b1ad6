// Thirty-two threads rewire one graph, and pass its nodes through handles, bulk copies, pins and locks.
// Every node can tell whether it and its payload are whole.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

class Node
{
    public static int Damaged;
    public readonly int Seal;
    public readonly byte[] Payload;
    public Node Left, Right;

    public Node(int seal)
    {
        Seal = seal;
        Payload = new byte[seal % 4001 == 0 ? 200_000 : seal % 101 == 0 ? 5000 : 1 + seal % 90];
        if (Payload.AsSpan().ContainsAnyExcept((byte)0)) Interlocked.Increment(ref Damaged);
        Payload.AsSpan().Fill((byte)seal);
    }

    public void Check()
    {
        if (Payload[0] != (byte)Seal || Payload[^1] != (byte)Seal) Interlocked.Increment(ref Damaged);
    }
}

sealed class Mortal(int seal) : Node(seal)
{
    ~Mortal() => Check();
}

static unsafe class Program
{
    const int Threads = 32, Steps = 10_000, Slots = 12_000;
    static readonly Node[] nodes = new Node[Slots];
    static readonly ConditionalWeakTable<Node, Node> shadows = [];
    static long steps;

    static void Work(int seed)
    {
        var random = new Random(seed);
        Node Pick() => nodes[random.Next(Slots)];
        var (strong, weak) = (GCHandle.Alloc(Pick()), new WeakReference<Node>(Pick()));
        for (int step = 0; step < Steps; step++, Interlocked.Increment(ref steps))
        {
            Node node = Pick(), fresh = step % 50 == 0 ? new Mortal(random.Next()) : new Node(random.Next());
            node.Check();
            node.Left?.Check();
            node.Right?.Left?.Check();
            switch (random.Next(16))
            {
                case < 6:
                    Node replaced = Interlocked.Exchange(ref nodes[random.Next(Slots)], fresh);
                    (replaced.Left, replaced.Right) = (null, null);
                    break;
                case < 9: node.Left = fresh; break;
                case 9: node.Right = Pick(); break;
                case 10: Array.Copy(nodes, random.Next(Slots - 4), nodes, random.Next(Slots - 4), 4); break;
                case 11:
                    ((Node)strong.Target).Check();
                    strong.Target = node.Left ?? node;
                    node.Left = null;
                    break;
                case 12:
                    if (weak.TryGetTarget(out Node target)) (node.Right = target).Check();
                    weak.SetTarget(Pick());
                    break;
                case 13 when step % 8 == 0: shadows.GetValue(node, _ => fresh).Check(); break;
                case 14:
                    fixed (byte* first = node.Payload)
                    {
                        if (step % 16 == 0) Thread.Yield();
                        if (first != Unsafe.AsPointer(ref node.Payload[0])) Interlocked.Increment(ref Node.Damaged);
                    }
                    break;
                default: lock (node) node.Right = fresh; break;
            }
            if (step == seed * 300 && seed % 8 == 0) GC.Collect(2, GCCollectionMode.Forced, true, compacting: seed % 16 == 0);
        }
        strong.Free();
    }

    static void Main()
    {
        for (int i = 0; i < Slots; i++) nodes[i] = new Node(i);
        var threads = new Thread[Threads];
        for (int i = 0; i < Threads; i++) (threads[i] = new Thread(seed => Work((int)seed))).Start(i);
        foreach (Thread thread in threads) thread.Join();
        foreach (Node node in nodes) node.Check();
        Console.WriteLine($"{steps} steps, {Node.Damaged} damaged");
    }
}
