// The first load through a reference is its null check. It must still come first when its value is used after
// those of later loads, or the fault is at a place that neither the stack trace nor the collector knows.
using System;
using System.Runtime.CompilerServices;

struct Pair { public int First, Second; }

sealed class Box
{
    public int A = 640, B = 3;
    public long Wide = 1L << 40;
    public double X = 1.5, Y = 2.5;
    public Pair Inner = new() { First = 96, Second = 2 };
}

static class Program
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Shift(Box box) => box.A >> box.B;
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long AddProduct(Box box) => box.A + box.B * 7;
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Widened(Box box) => box.Wide ^ box.B;
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Compare(Box box) => box.A < box.B * 7 ? 11 : 22;
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Floats(Box box) => (long)(box.X + box.Y * 3);
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long InStruct(Box box) => box.Inner.First >> box.Inner.Second;
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void AddInPlace(Box box) => box.A += box.B - 3;

    static void Main()
    {
        Func<Box, long>[] cases = [Shift, AddProduct, Widened, Compare, Floats, InStruct, box => { AddInPlace(box); return box.A; }];
        foreach (var run in cases)
        {
            var (box, sum, thrower) = (new Box(), 0L, "");
            for (int round = 0; round < 20; round++)
            {
                for (int i = 0; i < 5000; i++) sum += run(box);
                try { run(null); }
                catch (NullReferenceException exception)
                {
                    string name = exception.TargetSite.Name;
                    if (!thrower.EndsWith(name)) thrower += " " + name;
                }
            }
            Console.WriteLine($"{sum}, thrown by{thrower}");
        }
    }
}
