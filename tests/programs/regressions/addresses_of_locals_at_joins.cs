// Where paths meet with the addresses of different locals, those locals go to memory, and the objects in them are
// allocated. The paths may also disagree on a field of such an object.
using System;
using System.Runtime.CompilerServices;

sealed class Counter { public int Count; }

static class Program
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int AfterBranch(int n)
    {
        Counter left = new(), right = new();
        ref Counter chosen = ref left;
        if (n % 3 == 0) left.Count = n;
        else
        {
            chosen = ref right;
            left.Count = 7;
        }
        chosen.Count += 5;
        return left.Count * 31 + right.Count;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int AroundLoop(int n)
    {
        Counter left = new(), right = new();
        left.Count = n;
        ref Counter chosen = ref left;
        for (int i = 0; i < n % 5; i++)
        {
            left.Count += i;
            chosen.Count++;
            chosen = ref right;
        }
        return left.Count * 31 + right.Count;
    }

    static void Main()
    {
        long branches = 0, loops = 0;
        for (int n = 0; n < 200_000; n++)
        {
            branches += AfterBranch(n);
            loops += AroundLoop(n);
        }
        Console.WriteLine($"{branches} {loops}");
    }
}
