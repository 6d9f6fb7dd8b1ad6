// Every method of the x86 instruction sets up to AVX2, on seeded inputs, hashed by class and name.
// With the argument `all` also those of the later sets, so that the output depends on the processor.
// Approximate reciprocals differ between processors, so they are only checked to be close.
using System;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;
using System.Runtime.Intrinsics.X86;

static unsafe class Program
{
    const int BufferSize = 512;
    static readonly byte* Buffer = (byte*)NativeMemory.AlignedAlloc(BufferSize, 64);
    static readonly double[] Reals = { 0, -0.0, 1, -1.5, 2.5, 1e10, -3e19, 0.3, 77.75, -1234.5 };
    static Random random;
    static ulong hash;

    static object FromBytes<T>(byte[] bytes) where T : unmanaged => MemoryMarshal.Read<T>(bytes);
    static byte[] ToBytes<T>(T value) where T : unmanaged => MemoryMarshal.AsBytes(new Span<T>(ref value)).ToArray();
    static object Generic(string name, Type type, object argument) =>
        typeof(Program).GetMethod(name, BindingFlags.Static | BindingFlags.NonPublic).MakeGenericMethod(type).Invoke(null, new[] { argument });

    static object Argument(MethodInfo method, ParameterInfo parameter, int round)
    {
        Type type = parameter.ParameterType, lane = type.IsGenericType ? type.GetGenericArguments()[0] : type;
        if (type.IsPointer) return Pointer.Box(Buffer + BufferSize / 2, type);
        if (type == typeof(FloatRoundingMode)) return (FloatRoundingMode)(8 + round % 4);
        if (type.IsEnum) return (FloatComparisonMode)random.Next(32);
        if (parameter.Name == "control" && round > 0 && (method.Name.StartsWith("Range") || method.Name.StartsWith("GetMantissa"))) return (byte)random.Next(16);
        if (parameter.Name == "scale") return (byte)(1 << random.Next(4));
        var bytes = new byte[type.Name.StartsWith("Vector512") ? 64 : 32];
        random.NextBytes(bytes);
        bool small = parameter.Name == "index" && method.Name.StartsWith("Gather") || round % 2 == 1 && parameter.Name is "count" or "upper";
        if (lane == typeof(float)) foreach (ref float x in MemoryMarshal.Cast<byte, float>(bytes.AsSpan())) x = (float)Reals[random.Next(Reals.Length)];
        else if (lane == typeof(double)) foreach (ref double x in MemoryMarshal.Cast<byte, double>(bytes.AsSpan())) x = Reals[random.Next(Reals.Length)];
        else if (small && lane == typeof(int) && parameter.Name != "count") foreach (ref int x in MemoryMarshal.Cast<byte, int>(bytes.AsSpan())) x = random.Next(-20, 20);
        else if (small) foreach (ref long x in MemoryMarshal.Cast<byte, long>(bytes.AsSpan())) x = random.Next(parameter.Name == "count" ? 0 : -20, 20);
        else if (round == 2) for (int i = 0; i < bytes.Length; i++) bytes[i] = parameter.Position == 0 ? (byte)0xF0 : (byte)(bytes[i] & 0x0F);
        return Generic(nameof(FromBytes), type, bytes);
    }

    static void Add(ReadOnlySpan<byte> bytes) { foreach (byte next in bytes) hash = (hash ^ next) * 0x100000001B3 + 1; }

    static void Try(MethodInfo method, int round)
    {
        random = new Random(round);
        var memory = new Span<byte>(Buffer, BufferSize);
        random.NextBytes(memory);
        var arguments = method.GetParameters().Select(parameter => Argument(method, parameter, round)).ToArray();
        try
        {
            object result = method.Invoke(null, arguments);
            if (result != null) Add((byte[])Generic(nameof(ToBytes), method.ReturnType, result));
        }
        catch (TargetInvocationException e) when (e.InnerException is ArithmeticException) { Add("fault"u8); }
        catch (TargetInvocationException e) when (e.InnerException is PlatformNotSupportedException) { Add("absent"u8); }
        catch (TargetInvocationException e) when (e.InnerException is ArgumentOutOfRangeException) { Add("range"u8); }
        Add(memory);
    }

    // Masked accesses of variables that an optimizer would like to keep in registers, and constant immediates.
    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    static long AccessLocals()
    {
        long total = 0;
        for (int i = 0; i < 1000; i++)
        {
            Vector512<int> v = Vector512.Create(i), w = default, late = Vector512.GreaterThan(Vector512<int>.Indices, Vector512.Create(i & 15));
            Avx512F.MaskStore((int*)&w, late, v);
            total += Vector512.Sum(w) + w[15];
            Avx512F.CompressStore((int*)&v, late, Vector512<int>.Indices);
            total += v[0] + Avx512F.TernaryLogic(v, w, Vector512.Create(7), 0x96)[3];
            total += Avx512F.Add(Vector512.Create((float)i), Vector512.Create(0.3f), FloatRoundingMode.ToPositiveInfinity).AsInt32()[1];
        }
        return total;
    }

    // With an argument it also says what is supported, which depends on the switches; with `support`, only that.
    static void Main(string[] args)
    {
        if (args.Length > 0)
        {
            var wide = new System.Numerics.Vector<int>(Enumerable.Range(1, 16).ToArray());
            Console.WriteLine($"{Vector128.IsHardwareAccelerated} {Vector256.IsHardwareAccelerated} {Vector512.IsHardwareAccelerated} {System.Numerics.Vector.IsHardwareAccelerated}");
            Console.WriteLine($"{wide * wide + wide} {System.Numerics.Vector.Sum(wide)} {wide.AsVector256()} {wide.AsVector512()} {Unsafe.SizeOf<System.Numerics.Vector<byte>>()}");
            foreach (double x in Reals)
            {
                if (Avx.IsSupported) Console.WriteLine((MathF.ReciprocalEstimate((float)x), MathF.ReciprocalSqrtEstimate((float)x), Math.ReciprocalEstimate(x), Math.ReciprocalSqrtEstimate(x)));
                if (Avx512F.IsSupported) Console.WriteLine((double.ConvertToIntegerNative<uint>(x), float.ConvertToIntegerNative<ulong>((float)x)));
            }
        }
        if (args is ["all"] && Avx512F.IsSupported) Console.WriteLine(AccessLocals());
        Type[] classes =
        {
            typeof(X86Base), typeof(Sse), typeof(Sse2), typeof(Sse3), typeof(Ssse3), typeof(Sse41), typeof(Sse42), typeof(Avx), typeof(Avx2),
            typeof(Fma), typeof(Bmi1), typeof(Bmi2), typeof(Lzcnt), typeof(Popcnt), typeof(Aes), typeof(Pclmulqdq),
        };
        Type[] later =
        {
            typeof(Avx512F), typeof(Avx512BW), typeof(Avx512CD), typeof(Avx512DQ), typeof(Avx512Vbmi), typeof(Avx512Vbmi2), typeof(Avx10v1),
            typeof(AvxVnni), typeof(Gfni), typeof(Pclmulqdq.V256), typeof(Pclmulqdq.V512),
        };
        var chosen = classes.SelectMany(type => new[] { type, type.GetNestedType("X64") });
        if (args.Length > 0) chosen = chosen.Concat(later.SelectMany(type => type.GetNestedTypes().Prepend(type)));
        foreach (Type type in chosen)
        {
            bool isSupported = (bool)type.GetProperty("IsSupported").GetValue(null);
            if (args.Length > 0) Console.WriteLine($"{type.FullName} {isSupported}");
            if (args is ["support"] || !isSupported && !classes.Contains(type)) continue;
            var methods = type.GetMethods(BindingFlags.Public | BindingFlags.Static | BindingFlags.DeclaredOnly).OrderBy(method => method.MetadataToken);
            foreach (var overloads in methods.Where(method => method.Name != "CpuId" && (args.Length > 0 || !method.Name.StartsWith("Reciprocal"))).GroupBy(method => method.Name))
            {
                hash = 0;
                foreach (MethodInfo method in overloads)
                    for (int round = 0; round < 6; round++) Try(method, round);
                Console.WriteLine($"{hash:x16} {type.FullName.Split('.')[^1]}.{overloads.Key}");
            }
        }
        if (!Avx.IsSupported) return;
        var four = Vector128.Create(4f);
        Console.WriteLine(string.Join(" ", new[]
        {
            Sse.Reciprocal(four), Sse.ReciprocalSqrt(four), Sse.ReciprocalScalar(four), Sse.ReciprocalSqrtScalar(-four, four), Avx.Reciprocal(Vector256.Create(4f)).GetUpper(),
        }.Select(vector => $"{vector[0]:F2},{vector[3]:F2}")));
    }
}
