// A state machine resumes at many places within two loops, each nearer to its switch than the loops' tops are.
using System;
using System.Collections.Generic;

static class Program
{
    static IEnumerable<int> Walk(int seed)
    {
        if (seed < 0) seed = -seed;
        if (seed > 900) seed -= 7;
        int turns = 0;
        do
        {
            switch (seed % 8)
            {
                case 0: yield return seed; yield return seed += 3; break;
                case 1: yield return -seed; yield return seed += 5; continue;
                case 2: yield return seed * 2; yield return seed += 9; goto case 5;
                case 3: for (int i = 0; i < 3; i++) { yield return i; yield return seed += i; } break;
                case 4: yield return turns; yield return seed += 11; break;
                case 5: yield return seed ^ turns; yield return seed += 13; break;
                case 6: while (seed % 5 != 0) { yield return seed++; yield return 5; } break;
                default: yield return 1; yield return seed += 2; yield return 3; break;
            }
            yield return seed += turns;
        }
        while (++turns < 12);
    }

    static void Main()
    {
        long sum = 0, count = 0;
        for (int seed = -1000; seed < 1000; seed++)
            foreach (int value in Walk(seed))
                (sum, count) = (sum * 31 + value, count + 1);
        Console.WriteLine($"{count} {sum}");
    }
}
