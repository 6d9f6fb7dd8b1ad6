// Large allocations, copies and fills let other threads collect half way through, and must not be the worse for it.
using System;
using System.Runtime.CompilerServices;
using System.Threading;

static class Program
{
    const int Bytes = 1 << 20;
    static volatile bool isOver;

    static bool Round(int round)
    {
        byte mark = (byte)(1 + round % 255);
        var bytes = new byte[Bytes + round];
        bool isSound = !bytes.AsSpan().ContainsAnyExcept((byte)0) && bytes.Length == Bytes + round;
        Unsafe.InitBlock(ref bytes[1], mark, Bytes - 2);
        var copy = GC.AllocateArray<byte>(Bytes, pinned: round % 2 == 0);
        Unsafe.CopyBlock(ref copy[0], ref bytes[0], (uint)copy.Length);
        isSound &= copy[0] == 0 && copy[^1] == 0 && !copy.AsSpan(1..^1).ContainsAnyExcept(mark);

        var references = new string[Bytes / 32];
        isSound &= Array.TrueForAll(references, reference => reference == null);
        Array.Fill(references, round.ToString());
        var moved = (string[])references.Clone();
        return isSound && moved[^1] == round.ToString() && (object)moved[0] == references[^1];
    }

    static void Main()
    {
        var collector = new Thread(() =>
        {
            for (int turn = 0; !isOver; turn++, Thread.Sleep(1))
                GC.Collect(turn % 4 == 0 ? 2 : 0, GCCollectionMode.Forced, blocking: turn % 8 == 0);
        });
        collector.Start();
        var sound = new int[3];
        var workers = Array.ConvertAll([0, 1, 2], index => new Thread(() =>
        {
            for (int round = 0; round < 40; round++) sound[index] += Round(round) ? 1 : 0;
        }));
        Array.ForEach(workers, worker => worker.Start());
        Array.ForEach(workers, worker => worker.Join());
        isOver = true;
        collector.Join();
        Console.WriteLine($"sound rounds: {string.Join(' ', sound)}");
    }
}
