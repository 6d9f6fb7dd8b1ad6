// Rests on `cached_inner` only through `cached_outer`. Its methods get hot, and inline across both.
using System;
using System.IO;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;

public static class Program
{
    static readonly string Setting = Environment.GetEnvironmentVariable("SETTING") ?? "1";
    static readonly long Number = long.Parse(Setting);
    static readonly bool IsOdd = Number % 2 == 1;
    static readonly object Boxed = IsOdd ? Number : Setting;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static unsafe long Offset()
    {
        Outer outer;
        return (byte*)&outer.After - (byte*)&outer;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Mixed(long value) => Facade.Mix(value);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Limit() => Facade.Limit();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Secret() => Number;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Parity() => (IsOdd ? 1 : 0) + (Boxed is string ? 20 : 10);

    public static void Report()
    {
        long offset = 0, mixed = 0, limit = 0, secret = 0, parity = 0;
        for (int turn = 0; turn < 1500; turn++)
            (offset, mixed, limit, secret, parity) = (Offset(), Mixed(0), Limit(), Secret(), Parity());
        Console.WriteLine($"offset {offset:x} mixed {mixed:x} limit {limit:x} secret {secret} parity {parity}");
    }

    sealed class Plugins(string folder) : AssemblyLoadContext
    {
        protected override Assembly Load(AssemblyName name) =>
            name.Name.StartsWith("cached") ? LoadFromAssemblyPath(Path.GetFullPath($"{folder}/{name.Name}.dll")) : null;
    }

    static void Main(string[] arguments)
    {
        switch (arguments)
        {
            case ["plug-ins", .. var folders]:
                foreach (string folder in folders)
                    new Plugins(folder).LoadFromAssemblyName(new("cached")).GetType("Program").GetMethod("Report").Invoke(null, null);
                return;
            case ["replace", var source]:
                File.Move(source, "cached_inner.dll", overwrite: true);
                break;
        }
        Report();
    }
}
