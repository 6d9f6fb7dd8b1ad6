// What the runtime itself needs in a full heap: a first run of the finalizers, and a new exception with its trace.
using System;
using System.Runtime.CompilerServices;

static class Program
{
    sealed class Link { public Link Next; }
    sealed class Finalizable { ~Finalizable() => finalized = true; }

    static volatile bool finalized;
    static object doomed;
    static Link head;

    [MethodImpl(MethodImplOptions.NoInlining)] static void MakeDoomed() => doomed = new Finalizable();
    [MethodImpl(MethodImplOptions.NoInlining)] static void FillFirst() { for (;;) head = new Link { Next = head }; }
    [MethodImpl(MethodImplOptions.NoInlining)] static void FillAgain() { for (;;) head = new Link { Next = head }; }

    static void Describe(Exception e) => Console.WriteLine(
        $"{e.Message} {e.HResult:x} first {e.StackTrace.Contains("FillFirst")}, again {e.StackTrace.Contains("FillAgain")}");

    static void Main()
    {
        MakeDoomed();
        AppContext.SetData("GCHeapHardLimit", 32UL << 20);
        GC.RefreshMemoryLimit();

        Exception first = null, again = null;
        try { FillFirst(); } catch (OutOfMemoryException e) { first = e; }
        doomed = null;
        GC.Collect();
        GC.WaitForPendingFinalizers();
        head = null;
        Console.WriteLine($"finalized {finalized}");

        try { FillAgain(); } catch (OutOfMemoryException e) { again = e; }
        head = null;
        Describe(first);
        Describe(again);
    }
}
