// Crashes in the C library, in the way that the argument names.
using System;
using System.Runtime.InteropServices;

static class Program
{
    [DllImport("libc")] static extern void abort();
    [DllImport("libc")] static extern int fclose(nint file);
    [DllImport("libc")] static extern int raise(int signal);

    static void Crash(string way)
    {
        if (way == "abort") abort();
        else if (way == "fault") fclose(8);
        else raise(int.Parse(way));
    }

    static void Main(string[] args)
    {
        Crash(args[0]);
        Console.WriteLine("survived");
    }
}
