// A library for native hosts, and a program that tells which runtime it is on.
using System;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;

public class Meter(string name)
{
    public int Reading;
    public string Label => $"{name}: {Reading}";

    public double Convert(Func<int, double> convert) => convert(Reading);
    public static int Add(int left, int right) => left + right;
    public static void Quit() => Environment.Exit(4);

    [UnmanagedCallersOnly]
    static void DescribeForC() => Describe();

    static void Describe() =>
        Console.WriteLine($"stock compiler mapped: {File.ReadLines("/proc/self/maps").Any(line => line.Contains("clrjit"))}");

    static int Main(string[] arguments)
    {
        Console.WriteLine(string.Join(" ", arguments));
        Describe();
        return 6;
    }
}
