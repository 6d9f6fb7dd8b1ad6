// How a library's name is resolved: file names, search paths, and the callbacks in their order.
using System;
using System.IO;
using System.Reflection;
using System.Runtime.InteropServices;
using System.Runtime.Loader;

class Isolated() : AssemblyLoadContext(isCollectible: true)
{
    protected override nint LoadUnmanagedDll(string name)
    {
        Console.WriteLine($"  context asked for {name}");
        return name == "by-context" ? LoadUnmanagedDllFromPath(Program.File) : 0;
    }
}

public static class Program
{
    public static string File => Path.Combine(AppContext.BaseDirectory, "libprobing.so");

    [DllImport("probing", EntryPoint = "answer")] static extern int Bare();
    [DllImport("probing.so", EntryPoint = "answer")] static extern int WithSuffix();
    [DllImport("./libprobing", EntryPoint = "answer")] static extern int Relative();
    [DllImport("libprobing", EntryPoint = "answer"), DefaultDllImportSearchPaths(DllImportSearchPath.SafeDirectories)] static extern int NotBeside();
    [DllImport("libm.so.6", EntryPoint = "fegetround"), DefaultDllImportSearchPaths(DllImportSearchPath.AssemblyDirectory)] static extern int OnlyBeside();
    [DllImport("probing", EntryPoint = "question")] static extern int NoSuchFunction();
    [DllImport("by-resolver", EntryPoint = "answer")] static extern int ByResolver();
    [DllImport("by-event", EntryPoint = "answer")] static extern int ByEvent();
    [DllImport("by-context", EntryPoint = "answer")] static extern int ByContext();
    [DllImport("throws", EntryPoint = "answer")] static extern int Throws();

    static void Try(string what, Func<object> action)
    {
        try { Console.WriteLine($"{what}: {action()}"); }
        catch (Exception error) { Console.WriteLine($"{what}: {error.GetType().Name}: {error.Message.Split('\n')[0]}"); }
    }

    public static void InContext()
    {
        Try("by context", () => ByContext());
        Try("by event", () => ByEvent());
        Try("found before", () => Bare());
        Try("load", () => NativeLibrary.TryLoad("by-context", typeof(Program).Assembly, null, out _));
    }

    static void Main()
    {
        Assembly self = typeof(Program).Assembly;
        NativeLibrary.SetDllImportResolver(self, (name, assembly, paths) =>
        {
            Console.WriteLine($"  resolver asked for {name} {assembly == self} {paths}");
            return name switch { "by-resolver" => NativeLibrary.Load(File), "throws" => throw new IOException("refused"), _ => 0 };
        });
        AssemblyLoadContext.Default.ResolvingUnmanagedDll += (assembly, name) =>
        {
            Console.WriteLine($"  event asked for {name}");
            return name == "by-event" ? NativeLibrary.Load(File) : 0;
        };
        Try("bare", () => Bare() + Bare());
        Try("suffix", () => WithSuffix());
        Try("relative", () => Relative());
        Try("not beside", () => NotBeside());
        Try("only beside", () => OnlyBeside());
        Try("no function", () => NoSuchFunction());
        Try("resolver", () => { Marshal.Prelink(new Func<int>(ByResolver).Method); return ByResolver(); });
        Try("event", () => ByEvent());
        Try("throws", () => Throws());

        Try("load", () => NativeLibrary.Load("probing", self, DllImportSearchPath.AssemblyDirectory) == NativeLibrary.Load(File));
        Try("load elsewhere", () => NativeLibrary.TryLoad("probing", self, DllImportSearchPath.System32, out _));
        Try("load by event", () => NativeLibrary.TryLoad("by-event", self, null, out _));
        Try("path only", () => NativeLibrary.Load("probing"));
        Try("empty", () => NativeLibrary.TryLoad("", out _));
        Try("export", () => NativeLibrary.GetExport(NativeLibrary.Load(File), "question"));
        Try("main program", () => NativeLibrary.TryGetExport(NativeLibrary.GetMainProgramHandle(), "malloc", out _));
        Try("free", () => { NativeLibrary.Free(NativeLibrary.Load(File)); NativeLibrary.Free(0); return Bare(); });

        var context = new Isolated();
        context.LoadFromAssemblyPath(self.Location).GetType("Program").GetMethod(nameof(InContext)).Invoke(null, null);
        context.Unload();
    }
}
