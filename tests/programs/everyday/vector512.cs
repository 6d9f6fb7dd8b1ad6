// Vector512, which gives the same results whether or not the processor has AVX-512.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;
using System.Threading;

class Sink
{
    readonly Dictionary<string, ulong> hashes = new();
    public int FloatSize;

    public void Bits<V>(string name, V value) where V : unmanaged => Add(name, MemoryMarshal.AsBytes(new Span<V>(ref value)));

    // Which NaN an arithmetic operation gives depends on the order of its operands.
    public void Number<V>(string name, V value) where V : unmanaged
    {
        var bytes = MemoryMarshal.AsBytes(new Span<V>(ref value));
        if (FloatSize == 4) foreach (ref float lane in MemoryMarshal.Cast<byte, float>(bytes)) lane = float.IsNaN(lane) ? 1 : lane;
        if (FloatSize == 8) foreach (ref double lane in MemoryMarshal.Cast<byte, double>(bytes)) lane = double.IsNaN(lane) ? 1 : lane;
        Add(name, bytes);
    }

    void Add(string name, Span<byte> bytes)
    {
        ref ulong hash = ref CollectionsMarshal.GetValueRefOrAddDefault(hashes, name, out _);
        foreach (byte next in bytes) hash = (hash ^ next) * 0x100000001B3 + 1;
    }

    public void Print()
    {
        foreach (var (name, hash) in hashes) Console.WriteLine($"{hash:x16} {name}");
    }
}

static class Long<T> where T : unmanaged
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static Vector512<T> Nine(Vector512<T> v0, Vector512<T> v1, Vector512<T> v2, Vector512<T> v3, Vector512<T> v4, Vector512<T> v5, Vector512<T> v6, Vector512<T> v7, Vector512<T> v8, T s) => v0 ^ v7 ^ ~v8 ^ Vector512.Create(s);

    public static void Run(Sink sink, ref T data, int n)
    {
        Vector512<T> a = Vector512.LoadUnsafe(ref data), b = Vector512.LoadUnsafe(ref data, (nuint)Vector512<T>.Count), c = Vector512.ConditionalSelect(Vector512.LessThan(a, b), a, b);
        T s = Unsafe.Add(ref data, 1);
        sink.Number("a + b", a + b);
        sink.Number("a - b", a - b);
        sink.Number("a * b", a * b);
        sink.Bits("a & b", a & b);
        sink.Bits("a | b", a | b);
        sink.Bits("a ^ b", a ^ b);
        sink.Bits("~a", ~a);
        sink.Bits("-a", -a);
        sink.Bits("a << n", a << n);
        sink.Bits("a >> n", a >> n);
        sink.Bits("a >>> n", a >>> n);
        sink.Bits("a << 3", a << 3);
        sink.Bits("a >> 5", a >> 5);
        sink.Bits("a >>> 1", a >>> 1);
        sink.Number("a * s", a * s);
        sink.Bits("Vector512.AndNot(a, b)", Vector512.AndNot(a, b));
        sink.Bits("Vector512.Abs(a)", Vector512.Abs(a));
        sink.Number("Vector512.Min(a, b)", Vector512.Min(a, b));
        sink.Number("Vector512.Max(a, b)", Vector512.Max(a, b));
        sink.Bits("Vector512.Equals(a, b)", Vector512.Equals(a, b));
        sink.Bits("Vector512.LessThan(a, b)", Vector512.LessThan(a, b));
        sink.Bits("Vector512.LessThanOrEqual(a, b)", Vector512.LessThanOrEqual(a, b));
        sink.Bits("Vector512.GreaterThan(a, b)", Vector512.GreaterThan(a, b));
        sink.Bits("Vector512.GreaterThanOrEqual(a, b)", Vector512.GreaterThanOrEqual(a, b));
        sink.Bits("Vector512.ConditionalSelect(a, b, c)", Vector512.ConditionalSelect(a, b, c));
        sink.Number("Vector512.AddSaturate(a, b)", Vector512.AddSaturate(a, b));
        sink.Number("Vector512.SubtractSaturate(a, b)", Vector512.SubtractSaturate(a, b));
        sink.Bits("Vector512.Create(s)", Vector512.Create(s));
        sink.Bits("Vector512.CreateScalar(s)", Vector512.CreateScalar(s));
        sink.Bits("Vector512.WithElement(a, 1, s)", Vector512.WithElement(a, 1, s));
        sink.Bits("Vector512.WithElement(a, n & 1, s)", Vector512.WithElement(a, n & 1, s));
        sink.Bits("Vector512.IsNegative(a)", Vector512.IsNegative(a));
        sink.Bits("Vector512.CopySign(a, b)", Vector512.CopySign(a, b));
        sink.Bits("Vector512<T>.AllBitsSet ^ Vector512<T>.One", Vector512<T>.AllBitsSet ^ Vector512<T>.One);
        sink.Number("Vector512<T>.Indices + a", Vector512<T>.Indices + a);
        sink.Bits("a == b", a == b);
        sink.Bits("a != b", a != b);
        sink.Bits("a == c", a == c);
        sink.Bits("a != Vector512<T>.Zero", a != Vector512<T>.Zero);
        sink.Bits("Vector512.EqualsAny(a, b)", Vector512.EqualsAny(a, b));
        sink.Bits("Vector512.LessThanAll(a, b)", Vector512.LessThanAll(a, b));
        sink.Bits("Vector512.GreaterThanOrEqualAny(a, b)", Vector512.GreaterThanOrEqualAny(a, b));
        sink.Number("Vector512.Sum(a)", Vector512.Sum(a));
        sink.Number("Vector512.Dot(a, b)", Vector512.Dot(a, b));
        sink.Bits("Vector512.ToScalar(a)", Vector512.ToScalar(a));
        sink.Bits("a[1]", a[1]);
        sink.Bits("a[Vector512<T>.Count - 1]", a[Vector512<T>.Count - 1]);
        sink.Bits("Vector512.GetElement(a, n & 1)", Vector512.GetElement(a, n & 1));
        sink.Bits("Vector512.IndexOf(a, s)", Vector512.IndexOf(a, s));
        sink.Bits("Vector512.Count(a, s)", Vector512.Count(a, s));
        sink.Bits("Nine(a, b, c, a, b, c, a, b, c, s)", Nine(a, b, c, a, b, c, a, b, c, s));
        sink.Bits("a.ExtractMostSignificantBits()", a.ExtractMostSignificantBits());
        sink.Bits("a.GetLower()", a.GetLower());
        sink.Bits("a.GetUpper()", a.GetUpper());
        sink.Bits("a.WithUpper(b.GetLower())", a.WithUpper(b.GetLower()));
        sink.Bits("a.WithLower(b.GetUpper())", a.WithLower(b.GetUpper()));
        sink.Bits("a.AsVector()", a.AsVector());
        Vector512<T> less = Vector512.LessThan(a, b), same = Vector512.Equals(a, c), zero = Vector512<T>.Zero;
        sink.Bits("masks", (less | same) != zero);
        sink.Bits("masks", (less & same) == zero);
        sink.Bits("masks", (less ^ same).AsByte() == Vector512<byte>.AllBitsSet);
        sink.Bits("masks", (~less).ExtractMostSignificantBits());
        sink.Bits("masks", Vector512.AndNot(same, less).ExtractMostSignificantBits());
        sink.Bits("masks", Vector512.AndNot(Vector512<T>.AllBitsSet, less) | zero);
        sink.Bits("masks", less.AsByte().ExtractMostSignificantBits());
        sink.Bits("masks", Vector512.Equals(less, same));
        sink.Bits("masks", less.AsInt16() & Vector512.GreaterThan(a.AsInt16(), b.AsInt16()));
        sink.Bits("masks", Vector512.ConditionalSelect(~same, a, b));
        sink.Bits("quarters", Unsafe.Add(ref Unsafe.As<Vector512<T>, Vector128<T>>(ref c), 2));
        Unsafe.Add(ref Unsafe.As<Vector512<T>, Vector128<T>>(ref c), 3) = b.GetLower().GetUpper();
        sink.Bits("quarters", c);
        sink.Bits("quarters", Vector512.Create(a.GetUpper().GetLower()) ^ a.GetUpper().ToVector512());
    }
}

static class Program
{
    static volatile bool done;
    static object kept;

    record struct Pair(Vector512<long> First, Vector512<long> Second);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static Pair Swap(Pair pair, int call) => call == 590 ? throw new InvalidOperationException() : new(pair.Second, pair.First);

    // More vectors than registers live across polls, allocations, calls, a path first taken late and an exception.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static Pair Crowded(Vector512<long> a, int call, int turns)
    {
        Vector512<long> b = a * 3, c = b * 5, d = c * 7, e = d * 9, f = e ^ a, g = f + b, h = g - c, i = h << 3, j = i ^ d;
        Vector512<long> k = j + e, l = k - f, m = l >> 2, n = m ^ g, o = n + h, p = o - i, q = p * 11, r = a.GetLower().ToVector512();
        try
        {
            for (int turn = 0; turn < turns; turn++)
            {
                a += b; b ^= c; c -= d; d += e; e ^= f; f -= g; g += h; h ^= i; i -= j; j += k; k ^= l; l -= m; m += n; n ^= o; o -= p; p += q; q ^= a;
                if (turn % 64 == 0) kept = new int[100];
                if (call == 500 && turn == 1000) a = ~a;
            }
            (a, b) = Swap(new(a, b), call);
        }
        catch (InvalidOperationException)
        {
            c = -c;
        }
        return new(r, a + b + c + d + e + f + g + h + i + j + k + l + m + n + o + p + q + r);
    }

    static void Vector512Conversions(Sink sink, ref byte data)
    {
        Vector512<byte> a = Vector512.LoadUnsafe(ref data), b = Vector512.LoadUnsafe(ref data, 64), small = b & Vector512.Create((byte)63);
        sink.Bits("Vector512.WidenLower(a.AsByte())", Vector512.WidenLower(a.AsByte()));
        sink.Bits("Vector512.WidenUpper(a.AsByte())", Vector512.WidenUpper(a.AsByte()));
        sink.Bits("Vector512.WidenLower(a.AsSByte())", Vector512.WidenLower(a.AsSByte()));
        sink.Bits("Vector512.WidenUpper(a.AsSByte())", Vector512.WidenUpper(a.AsSByte()));
        sink.Bits("Vector512.WidenLower(a.AsInt16())", Vector512.WidenLower(a.AsInt16()));
        sink.Bits("Vector512.WidenUpper(a.AsInt16())", Vector512.WidenUpper(a.AsInt16()));
        sink.Bits("Vector512.WidenLower(a.AsUInt16())", Vector512.WidenLower(a.AsUInt16()));
        sink.Bits("Vector512.WidenUpper(a.AsUInt16())", Vector512.WidenUpper(a.AsUInt16()));
        sink.Bits("Vector512.WidenLower(a.AsInt32())", Vector512.WidenLower(a.AsInt32()));
        sink.Bits("Vector512.WidenUpper(a.AsInt32())", Vector512.WidenUpper(a.AsInt32()));
        sink.Bits("Vector512.WidenLower(a.AsUInt32())", Vector512.WidenLower(a.AsUInt32()));
        sink.Bits("Vector512.WidenUpper(a.AsUInt32())", Vector512.WidenUpper(a.AsUInt32()));
        sink.Bits("Vector512.WidenLower(a.AsSingle())", Vector512.WidenLower(a.AsSingle()));
        sink.Bits("Vector512.WidenUpper(a.AsSingle())", Vector512.WidenUpper(a.AsSingle()));
        sink.Bits("Vector512.Narrow(a.AsInt16(), b.AsInt16())", Vector512.Narrow(a.AsInt16(), b.AsInt16()));
        sink.Bits("Vector512.Narrow(a.AsUInt16(), b.AsUInt16())", Vector512.Narrow(a.AsUInt16(), b.AsUInt16()));
        sink.Bits("Vector512.Narrow(a.AsInt32(), b.AsInt32())", Vector512.Narrow(a.AsInt32(), b.AsInt32()));
        sink.Bits("Vector512.Narrow(a.AsUInt32(), b.AsUInt32())", Vector512.Narrow(a.AsUInt32(), b.AsUInt32()));
        sink.Bits("Vector512.Narrow(a.AsInt64(), b.AsInt64())", Vector512.Narrow(a.AsInt64(), b.AsInt64()));
        sink.Bits("Vector512.Narrow(a.AsUInt64(), b.AsUInt64())", Vector512.Narrow(a.AsUInt64(), b.AsUInt64()));
        sink.Bits("Vector512.Narrow(a.AsDouble(), b.AsDouble())", Vector512.Narrow(a.AsDouble(), b.AsDouble()));
        sink.Bits("Vector512.ConvertToSingle(a.AsInt32())", Vector512.ConvertToSingle(a.AsInt32()));
        sink.Bits("Vector512.ConvertToSingle(a.AsUInt32())", Vector512.ConvertToSingle(a.AsUInt32()));
        sink.Bits("Vector512.ConvertToInt32(a.AsSingle())", Vector512.ConvertToInt32(a.AsSingle()));
        sink.Bits("Vector512.ConvertToInt64(a.AsDouble())", Vector512.ConvertToInt64(a.AsDouble()));
        sink.Bits("Vector512.Shuffle(a, b)", Vector512.Shuffle(a, b));
        sink.Bits("Vector512.Shuffle(a, small)", Vector512.Shuffle(a, small));
        sink.Bits("Vector512.Shuffle(a.AsInt16(), b.AsInt16())", Vector512.Shuffle(a.AsInt16(), b.AsInt16()));
        sink.Bits("Vector512.Shuffle(a.AsInt16(), b.AsInt16() & Vector512.Create((short)7))", Vector512.Shuffle(a.AsInt16(), b.AsInt16() & Vector512.Create((short)7)));
        sink.Bits("Vector512.Shuffle(a.AsUInt32(), b.AsUInt32())", Vector512.Shuffle(a.AsUInt32(), b.AsUInt32()));
        sink.Bits("Vector512.Shuffle(a.AsUInt32(), b.AsUInt32() & Vector512.Create((uint)7))", Vector512.Shuffle(a.AsUInt32(), b.AsUInt32() & Vector512.Create((uint)7)));
        sink.Bits("Vector512.Shuffle(a.AsSingle(), b.AsInt32())", Vector512.Shuffle(a.AsSingle(), b.AsInt32()));
        sink.Bits("Vector512.Shuffle(a.AsSingle(), b.AsInt32() & Vector512.Create((int)7))", Vector512.Shuffle(a.AsSingle(), b.AsInt32() & Vector512.Create((int)7)));
        sink.Bits("Vector512.Shuffle(a.AsDouble(), b.AsInt64())", Vector512.Shuffle(a.AsDouble(), b.AsInt64()));
        sink.Bits("Vector512.Shuffle(a.AsDouble(), b.AsInt64() & Vector512.Create((long)7))", Vector512.Shuffle(a.AsDouble(), b.AsInt64() & Vector512.Create((long)7)));
        sink.Bits("Vector512.ConvertToUInt32(a.AsSingle())", Vector512.ConvertToUInt32(a.AsSingle()));
        sink.Bits("Vector512.ConvertToUInt64(a.AsDouble())", Vector512.ConvertToUInt64(a.AsDouble()));
        sink.Bits("Vector512.ConvertToDouble(a.AsInt64())", Vector512.ConvertToDouble(a.AsInt64()));
        sink.Bits("Vector512.ConvertToDouble(a.AsUInt64())", Vector512.ConvertToDouble(a.AsUInt64()));
        sink.Bits("Vector256.ConvertToUInt32(a.GetLower().AsSingle())", Vector256.ConvertToUInt32(a.GetLower().AsSingle()));
        sink.Bits("Vector256.ConvertToUInt64(a.GetLower().AsDouble())", Vector256.ConvertToUInt64(a.GetLower().AsDouble()));
        sink.Bits("Vector256.ConvertToDouble(a.GetLower().AsInt64())", Vector256.ConvertToDouble(a.GetLower().AsInt64()));
        sink.Bits("Vector256.ConvertToDouble(a.GetLower().AsUInt64())", Vector256.ConvertToDouble(a.GetLower().AsUInt64()));
        sink.Bits("Vector128.ConvertToUInt32(a.GetLower().GetLower().AsSingle())", Vector128.ConvertToUInt32(a.GetLower().GetLower().AsSingle()));
        sink.Bits("Vector128.ConvertToUInt64(a.GetLower().GetLower().AsDouble())", Vector128.ConvertToUInt64(a.GetLower().GetLower().AsDouble()));
        sink.Bits("Vector128.ConvertToDouble(a.GetLower().GetLower().AsInt64())", Vector128.ConvertToDouble(a.GetLower().GetLower().AsInt64()));
        sink.Bits("Vector128.ConvertToDouble(a.GetLower().GetLower().AsUInt64())", Vector128.ConvertToDouble(a.GetLower().GetLower().AsUInt64()));
        sink.FloatSize = 4;
        sink.Number("Vector512.Sqrt(a.AsSingle())", Vector512.Sqrt(a.AsSingle()));
        sink.Number("Vector512.Floor(a.AsSingle())", Vector512.Floor(a.AsSingle()));
        sink.Number("Vector512.Ceiling(a.AsSingle())", Vector512.Ceiling(a.AsSingle()));
        sink.Number("Vector512.Round(a.AsSingle())", Vector512.Round(a.AsSingle()));
        sink.Number("Vector512.Truncate(a.AsSingle())", Vector512.Truncate(a.AsSingle()));
        sink.Number("a.AsSingle() / b.AsSingle()", a.AsSingle() / b.AsSingle());
        sink.Number("Vector512.FusedMultiplyAdd(a.AsSingle(), b.AsSingle(), small.AsSingle())", Vector512.FusedMultiplyAdd(a.AsSingle(), b.AsSingle(), small.AsSingle()));
        sink.Number("Vector512.MinNative(a.AsSingle(), b.AsSingle())", Vector512.MinNative(a.AsSingle(), b.AsSingle()));
        sink.FloatSize = 8;
        sink.Number("Vector512.Sqrt(a.AsDouble())", Vector512.Sqrt(a.AsDouble()));
        sink.Number("Vector512.Floor(a.AsDouble())", Vector512.Floor(a.AsDouble()));
        sink.Number("Vector512.Ceiling(a.AsDouble())", Vector512.Ceiling(a.AsDouble()));
        sink.Number("Vector512.Round(a.AsDouble())", Vector512.Round(a.AsDouble()));
        sink.Number("Vector512.Truncate(a.AsDouble())", Vector512.Truncate(a.AsDouble()));
        sink.Number("a.AsDouble() / b.AsDouble()", a.AsDouble() / b.AsDouble());
        sink.Number("Vector512.FusedMultiplyAdd(a.AsDouble(), b.AsDouble(), small.AsDouble())", Vector512.FusedMultiplyAdd(a.AsDouble(), b.AsDouble(), small.AsDouble()));
        sink.Number("Vector512.MinNative(a.AsDouble(), b.AsDouble())", Vector512.MinNative(a.AsDouble(), b.AsDouble()));
    }

    static void Lanes<T>(Sink sink, ref byte bytes, int n) where T : unmanaged
    {
        sink.FloatSize = typeof(T) == typeof(float) || typeof(T) == typeof(double) ? Unsafe.SizeOf<T>() : 0;
        Long<T>.Run(sink, ref Unsafe.As<byte, T>(ref bytes), n);
    }

    static void Main()
    {
        var (sink, random, data) = (new Sink(), new Random(1), new byte[128]);
        byte[] edges = { 0, 0, 0, 1, 0x7F, 0x80, 0xFF, 0xFF, 0x4F, 0x3F };
        for (int round = 0; round < 40; round++)
        {
            for (int i = 0; i < data.Length; i++) data[i] = round % 2 == 0 ? (byte)random.Next(256) : edges[random.Next(edges.Length)];
            if (round % 8 == 0) data.AsSpan(0, round % 16 == 0 ? 64 : 48).CopyTo(data.AsSpan(64));
            int n = random.Next(-5, 70);
            Lanes<byte>(sink, ref data[0], n);
            Lanes<sbyte>(sink, ref data[0], n);
            Lanes<short>(sink, ref data[0], n);
            Lanes<ushort>(sink, ref data[0], n);
            Lanes<int>(sink, ref data[0], n);
            Lanes<uint>(sink, ref data[0], n);
            Lanes<long>(sink, ref data[0], n);
            Lanes<ulong>(sink, ref data[0], n);
            Lanes<float>(sink, ref data[0], n);
            Lanes<double>(sink, ref data[0], n);
            Vector512Conversions(sink, ref data[0]);
        }
        sink.Print();

        var collector = new Thread(() => { while (!done) { GC.Collect(0); Thread.Sleep(1); } });
        collector.Start();
        var total = Vector512<long>.Zero;
        for (int call = 0; call < 600; call++) total += Crowded(Vector512.Create<byte>(data).AsInt64() + total, call, 2000).Second;
        done = true;
        collector.Join();
        Console.WriteLine(total);
    }
}
