using System;

static class Program
{
    static object last;

    static void Main()
    {
        int before = GC.CollectionCount(0);
        for (int i = 0; i < 1000; i++) last = new object();
        Console.WriteLine(GC.CollectionCount(0) - before);
    }
}
