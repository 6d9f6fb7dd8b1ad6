// Calls every method of AdvSimd and ArmBase, on the same arguments each time, and prints a checksum for each name.
// Then checks the loads and stores of several vectors against plain loops. With an argument, prints each call instead.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;
using System.Runtime.Intrinsics.Arm;

unsafe static class Program
{
    static readonly byte* Memory = (byte*)NativeMemory.Alloc(64);
    static ulong state;

    static ulong Next() => (state = state * 6364136223846793005 + 1442695040888963407) ^ state >> 29;

    static int SizeOf(Type type) => RuntimeHelpers.SizeOf(type.TypeHandle);

    static Type LaneOf(Type type) => type.IsGenericType ? LaneOf(type.GenericTypeArguments[0]) : type;

    // Small numbers are common, since they are what counts and indices are.
    static void Fill(Span<byte> bytes, Type lane)
    {
        for (int size = SizeOf(lane); !bytes.IsEmpty; bytes = bytes[size..])
        {
            long number = Next() % 2 == 0 ? (long)Next() : (long)(Next() % 41) - 8;
            double real = (int)number % 100000 / 4.0;
            long bits = lane == typeof(float) ? BitConverter.SingleToInt32Bits((float)real)
                : lane == typeof(double) ? BitConverter.DoubleToInt64Bits(real) : number;
            new Span<byte>(&bits, size).CopyTo(bytes);
        }
    }

    static byte[] BytesOf(object value)
    {
        if (value is null or Pointer) return new Span<byte>(Memory, 64).ToArray();
        return MemoryMarshal.CreateSpan(ref Unsafe.As<StrongBox<byte>>(value).Value, SizeOf(value.GetType())).ToArray();
    }

    static object Argument(ParameterInfo parameter, Type previous, int trial)
    {
        Type type = parameter.ParameterType;
        if (type.IsPointer) return Pointer.Box(Memory, type);
        if (type == typeof(byte) && previous != null && parameter.Name != "data")
        {
            bool isShift = parameter.Name is "count" or "shift";
            return (byte)(isShift ? 1 + 6 * (trial % 2) : SizeOf(previous) == SizeOf(LaneOf(previous)) ? 0 : trial % 2);
        }
        Span<byte> bytes = stackalloc byte[SizeOf(type)];
        Fill(bytes, LaneOf(type));
        return RuntimeHelpers.Box(ref bytes[0], type.TypeHandle);
    }

    static IEnumerable<(byte[][] Arguments, byte[] Result)> Calls(MethodInfo method)
    {
        ParameterInfo[] parameters = method.GetParameters();
        for (int trial = 0; trial < 6; trial++) yield return Call(method, parameters, trial);
    }

    static (byte[][], byte[]) Call(MethodInfo method, ParameterInfo[] parameters, int trial)
    {
        state = (ulong)trial;
        Fill(new Span<byte>(Memory, 64), typeof(long));
        object[] arguments = parameters.Select((it, at) => Argument(it, at == 0 ? null : parameters[at - 1].ParameterType, trial)).ToArray();
        byte[][] before = arguments.Select(BytesOf).ToArray();
        return (before, BytesOf(method.Invoke(null, arguments)));
    }

    // What a load gives or a store leaves, lane by lane.
    static byte[] Moved(MethodInfo method, byte[][] arguments)
    {
        ParameterInfo[] parameters = method.GetParameters();
        bool loads = method.Name.StartsWith("Load");
        Type all = loads ? method.ReturnType : parameters[1].ParameterType;
        int size = SizeOf(LaneOf(all)), lanes = SizeOf(all.Name.StartsWith("Vector") ? all : all.GenericTypeArguments[0]) / size;
        byte[] memory = arguments[loads ? ^1 : 0];
        byte[] vectors = arguments.Where((_, at) => parameters[at].ParameterType.IsGenericType).SelectMany(it => it).ToArray();
        if (vectors.Length == 0) vectors = new byte[SizeOf(all)];
        int count = vectors.Length / size / lanes, index = arguments.FirstOrDefault(it => it.Length == 1)?[0] ?? 0;
        for (int vector = 0; vector < count; vector++)
        {
            for (int lane = 0; lane < lanes; lane++)
            {
                if (method.Name.Contains("Scalar") && lane != index) continue;
                int place = method.Name.Contains("Scalar") || method.Name.Contains("Replicate") ? vector
                    : method.Name.Contains("zip", StringComparison.OrdinalIgnoreCase) ? lane * count + vector : vector * lanes + lane;
                Span<byte> inMemory = memory.AsSpan(place * size, size), inVector = vectors.AsSpan((vector * lanes + lane) * size, size);
                if (loads) inMemory.CopyTo(inVector); else inVector.CopyTo(inMemory);
            }
        }
        return loads ? vectors : memory;
    }

    static void Main(string[] options)
    {
        Console.WriteLine($"{AdvSimd.Arm64.IsSupported} {ArmBase.Arm64.IsSupported} {Vector128.IsHardwareAccelerated}");
        Type[] classes = [typeof(AdvSimd), typeof(AdvSimd.Arm64), typeof(ArmBase), typeof(ArmBase.Arm64)];
        var methods = classes.SelectMany(it => it.GetMethods(BindingFlags.Public | BindingFlags.Static | BindingFlags.DeclaredOnly));
        foreach (var named in methods.Where(it => !it.IsSpecialName).GroupBy(it => it.Name).OrderBy(it => it.Key, StringComparer.Ordinal))
        {
            uint total = 0;
            foreach (MethodInfo method in named)
            {
                foreach (var (arguments, result) in Calls(method))
                {
                    if (options.Length > 0)
                        Console.WriteLine($"{method.DeclaringType}|{method}|{string.Join(',', arguments.Select(Convert.ToHexString))}|{Convert.ToHexString(result)}");
                    if (named.Key.StartsWith("Load") || named.Key.StartsWith("Store"))
                    {
                        if (!Moved(method, arguments).SequenceEqual(result)) Console.WriteLine($"WRONG: {method}");
                    }
                    total += result.Aggregate(2166136261u, (hash, it) => (hash ^ it) * 16777619);
                }
            }
            Console.WriteLine($"{named.Key} {total:x8}");
        }
        try { AdvSimd.Extract(Vector64<int>.Zero, (byte)(options.Length + 2)); }
        catch (ArgumentOutOfRangeException) { Console.WriteLine("an index past the lanes throws"); }
    }
}
