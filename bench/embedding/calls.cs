// What the hosts in this folder call. As a program, it says hello.
using System;
using System.Runtime.InteropServices;

public static unsafe class Calls
{
    public static int Add(int left, int right) => left + right;

    [UnmanagedCallersOnly]
    public static int AddForC(int left, int right) => left + right;

    public static int Twice(Func<int, int> step, int start) => step(step(start));

    static void Main() => Console.WriteLine("Hello");
}
