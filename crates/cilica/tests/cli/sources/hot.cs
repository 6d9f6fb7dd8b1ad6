using System;
using System.Runtime.CompilerServices;
using System.Threading;

static class Program
{
    static int Small(int x) => x * 3;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Hot(int x) => Small(x) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Cold() => 1;

    [MethodImpl(MethodImplOptions.NoOptimization)]
    static int Never(int x) => x & 1;

    [MethodImpl(MethodImplOptions.AggressiveOptimization | MethodImplOptions.NoInlining)]
    static int AtOnce() => 2;

    static void Main()
    {
        long sum = Cold() * Cold() * Cold() + AtOnce();
        for (int round = 0; round < 20; round++)
        {
            for (int i = 0; i < 50_000; i++) sum += Hot(i) + Never(i);
            Thread.Sleep(25);
        }
        Console.WriteLine("sum " + sum);
    }
}
