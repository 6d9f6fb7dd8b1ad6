using System;
using System.Runtime.CompilerServices;

static class Program
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void UseLibrary() => Console.WriteLine(Greeter.Greet("library"));

    static void Main()
    {
        Console.WriteLine("started");
        try { UseLibrary(); }
        catch (Exception e) { Console.WriteLine($"caught {e.GetType().Name}: {e.Message}\n{e.StackTrace}"); }
    }
}
