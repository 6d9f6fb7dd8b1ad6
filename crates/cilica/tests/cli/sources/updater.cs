// What the edited programs share. It is optimized, and so is not modifiable itself.
using System;
using System.IO;
using System.Reflection;
using System.Reflection.Metadata;

public static class Updater
{
    public static byte[] Read(Assembly assembly, int generation, string part) =>
        File.ReadAllBytes(Path.Combine(AppContext.BaseDirectory, $"{assembly.GetName().Name}.{generation}.{part}"));

    // As the agent of `dotnet watch` does it.
    public static void Apply(Assembly assembly, int generation)
    {
        MetadataUpdater.ApplyUpdate(assembly, Read(assembly, generation, "meta"), Read(assembly, generation, "il"), []);
        Type.GetType("System.Reflection.Metadata.RuntimeTypeMetadataUpdateHandler").GetMethod("ClearCache").Invoke(null, [null]);
    }

    public static string Outcome(Func<object> action)
    {
        try { return $"{action()}"; }
        catch (Exception error) { return $"{error.GetType().Name}: {error.Message}"; }
    }

    public static string Outcome(Action action) => Outcome(() => { action(); return "done"; });

    // Long enough for the optimizer to inline whatever it may.
    public static long Sum(Func<int> direct, IComparable<int> dispatched)
    {
        long sum = 0;
        for (int turn = 0; turn < 300_000; turn++) sum += direct() + dispatched.CompareTo(0);
        return sum;
    }
}
