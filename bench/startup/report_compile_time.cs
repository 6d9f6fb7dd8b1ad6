// A start-up hook: when the program ends, it prints what the runtime spent on compiling it.
using System;
using System.Runtime;

static class StartupHook
{
    public static void Initialize() => AppDomain.CurrentDomain.ProcessExit += (_, _) =>
    {
        long methods = JitInfo.GetCompiledMethodCount(), bytes = JitInfo.GetCompiledILBytes();
        long microseconds = JitInfo.GetCompilationTime().Ticks / TimeSpan.TicksPerMicrosecond;
        Console.WriteLine($"{methods} methods, {bytes} IL bytes, {microseconds} microseconds");
    };

    static void Main() { }
}
