using System;
using System.Reflection;
using System.Runtime.Loader;

static class Program
{
    static void Main(string[] args)
    {
        Console.WriteLine(Environment.ProcessPath == Environment.GetEnvironmentVariable("DOTNET_HOST_PATH"));
        try { Console.WriteLine(new AssemblyDependencyResolver(args[0]).ResolveAssemblyToPath(new AssemblyName("greeter"))); }
        catch (InvalidOperationException e) { Console.WriteLine(e.Message); }
    }
}
