// Every accelerated operation of the portable vector types, on every type of lane, hashed by operation.
using System;
using System.Collections.Generic;
using System.Numerics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;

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

static class Short<T> where T : unmanaged
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static Vector128<T> Nine(Vector128<T> v0, Vector128<T> v1, Vector128<T> v2, Vector128<T> v3, Vector128<T> v4, Vector128<T> v5, Vector128<T> v6, Vector128<T> v7, Vector128<T> v8, T s) => v0 ^ v7 ^ ~v8 ^ Vector128.Create(s);

    public static void Run(Sink sink, ref T data, int n)
    {
        Vector128<T> a = Vector128.LoadUnsafe(ref data), b = Vector128.LoadUnsafe(ref data, (nuint)Vector128<T>.Count), c = Vector128.ConditionalSelect(Vector128.LessThan(a, b), a, b);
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
        sink.Bits("Vector128.AndNot(a, b)", Vector128.AndNot(a, b));
        sink.Bits("Vector128.Abs(a)", Vector128.Abs(a));
        sink.Number("Vector128.Min(a, b)", Vector128.Min(a, b));
        sink.Number("Vector128.Max(a, b)", Vector128.Max(a, b));
        sink.Bits("Vector128.Equals(a, b)", Vector128.Equals(a, b));
        sink.Bits("Vector128.LessThan(a, b)", Vector128.LessThan(a, b));
        sink.Bits("Vector128.LessThanOrEqual(a, b)", Vector128.LessThanOrEqual(a, b));
        sink.Bits("Vector128.GreaterThan(a, b)", Vector128.GreaterThan(a, b));
        sink.Bits("Vector128.GreaterThanOrEqual(a, b)", Vector128.GreaterThanOrEqual(a, b));
        sink.Bits("Vector128.ConditionalSelect(a, b, c)", Vector128.ConditionalSelect(a, b, c));
        sink.Number("Vector128.AddSaturate(a, b)", Vector128.AddSaturate(a, b));
        sink.Number("Vector128.SubtractSaturate(a, b)", Vector128.SubtractSaturate(a, b));
        sink.Bits("Vector128.Create(s)", Vector128.Create(s));
        sink.Bits("Vector128.CreateScalar(s)", Vector128.CreateScalar(s));
        sink.Bits("Vector128.WithElement(a, 1, s)", Vector128.WithElement(a, 1, s));
        sink.Bits("Vector128.WithElement(a, n & 1, s)", Vector128.WithElement(a, n & 1, s));
        sink.Bits("Vector128.IsNegative(a)", Vector128.IsNegative(a));
        sink.Bits("Vector128.CopySign(a, b)", Vector128.CopySign(a, b));
        sink.Bits("Vector128<T>.AllBitsSet ^ Vector128<T>.One", Vector128<T>.AllBitsSet ^ Vector128<T>.One);
        sink.Number("Vector128<T>.Indices + a", Vector128<T>.Indices + a);
        sink.Bits("a == b", a == b);
        sink.Bits("a != b", a != b);
        sink.Bits("a == c", a == c);
        sink.Bits("a != Vector128<T>.Zero", a != Vector128<T>.Zero);
        sink.Bits("Vector128.EqualsAny(a, b)", Vector128.EqualsAny(a, b));
        sink.Bits("Vector128.LessThanAll(a, b)", Vector128.LessThanAll(a, b));
        sink.Bits("Vector128.GreaterThanOrEqualAny(a, b)", Vector128.GreaterThanOrEqualAny(a, b));
        sink.Number("Vector128.Sum(a)", Vector128.Sum(a));
        sink.Number("Vector128.Dot(a, b)", Vector128.Dot(a, b));
        sink.Bits("Vector128.ToScalar(a)", Vector128.ToScalar(a));
        sink.Bits("a[1]", a[1]);
        sink.Bits("a[Vector128<T>.Count - 1]", a[Vector128<T>.Count - 1]);
        sink.Bits("Vector128.GetElement(a, n & 1)", Vector128.GetElement(a, n & 1));
        sink.Bits("Vector128.IndexOf(a, s)", Vector128.IndexOf(a, s));
        sink.Bits("Vector128.Count(a, s)", Vector128.Count(a, s));
        sink.Bits("Nine(a, b, c, a, b, c, a, b, c, s)", Nine(a, b, c, a, b, c, a, b, c, s));
        sink.Bits("a.ExtractMostSignificantBits()", a.ExtractMostSignificantBits());
        sink.Bits("a.ToVector256()", a.ToVector256());
        sink.Bits("Vector256.Create(a, b)", Vector256.Create(a, b));
        sink.Bits("Vector256.Create(a)", Vector256.Create(a));
        sink.Bits("a.GetUpper()", a.GetUpper());
    }
}

static class Long<T> where T : unmanaged
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static Vector256<T> Nine(Vector256<T> v0, Vector256<T> v1, Vector256<T> v2, Vector256<T> v3, Vector256<T> v4, Vector256<T> v5, Vector256<T> v6, Vector256<T> v7, Vector256<T> v8, T s) => v0 ^ v7 ^ ~v8 ^ Vector256.Create(s);

    public static void Run(Sink sink, ref T data, int n)
    {
        Vector256<T> a = Vector256.LoadUnsafe(ref data), b = Vector256.LoadUnsafe(ref data, (nuint)Vector256<T>.Count), c = Vector256.ConditionalSelect(Vector256.LessThan(a, b), a, b);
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
        sink.Bits("Vector256.AndNot(a, b)", Vector256.AndNot(a, b));
        sink.Bits("Vector256.Abs(a)", Vector256.Abs(a));
        sink.Number("Vector256.Min(a, b)", Vector256.Min(a, b));
        sink.Number("Vector256.Max(a, b)", Vector256.Max(a, b));
        sink.Bits("Vector256.Equals(a, b)", Vector256.Equals(a, b));
        sink.Bits("Vector256.LessThan(a, b)", Vector256.LessThan(a, b));
        sink.Bits("Vector256.LessThanOrEqual(a, b)", Vector256.LessThanOrEqual(a, b));
        sink.Bits("Vector256.GreaterThan(a, b)", Vector256.GreaterThan(a, b));
        sink.Bits("Vector256.GreaterThanOrEqual(a, b)", Vector256.GreaterThanOrEqual(a, b));
        sink.Bits("Vector256.ConditionalSelect(a, b, c)", Vector256.ConditionalSelect(a, b, c));
        sink.Number("Vector256.AddSaturate(a, b)", Vector256.AddSaturate(a, b));
        sink.Number("Vector256.SubtractSaturate(a, b)", Vector256.SubtractSaturate(a, b));
        sink.Bits("Vector256.Create(s)", Vector256.Create(s));
        sink.Bits("Vector256.CreateScalar(s)", Vector256.CreateScalar(s));
        sink.Bits("Vector256.WithElement(a, 1, s)", Vector256.WithElement(a, 1, s));
        sink.Bits("Vector256.WithElement(a, n & 1, s)", Vector256.WithElement(a, n & 1, s));
        sink.Bits("Vector256.IsNegative(a)", Vector256.IsNegative(a));
        sink.Bits("Vector256.CopySign(a, b)", Vector256.CopySign(a, b));
        sink.Bits("Vector256<T>.AllBitsSet ^ Vector256<T>.One", Vector256<T>.AllBitsSet ^ Vector256<T>.One);
        sink.Number("Vector256<T>.Indices + a", Vector256<T>.Indices + a);
        sink.Bits("a == b", a == b);
        sink.Bits("a != b", a != b);
        sink.Bits("a == c", a == c);
        sink.Bits("a != Vector256<T>.Zero", a != Vector256<T>.Zero);
        sink.Bits("Vector256.EqualsAny(a, b)", Vector256.EqualsAny(a, b));
        sink.Bits("Vector256.LessThanAll(a, b)", Vector256.LessThanAll(a, b));
        sink.Bits("Vector256.GreaterThanOrEqualAny(a, b)", Vector256.GreaterThanOrEqualAny(a, b));
        sink.Number("Vector256.Sum(a)", Vector256.Sum(a));
        sink.Number("Vector256.Dot(a, b)", Vector256.Dot(a, b));
        sink.Bits("Vector256.ToScalar(a)", Vector256.ToScalar(a));
        sink.Bits("a[1]", a[1]);
        sink.Bits("a[Vector256<T>.Count - 1]", a[Vector256<T>.Count - 1]);
        sink.Bits("Vector256.GetElement(a, n & 1)", Vector256.GetElement(a, n & 1));
        sink.Bits("Vector256.IndexOf(a, s)", Vector256.IndexOf(a, s));
        sink.Bits("Vector256.Count(a, s)", Vector256.Count(a, s));
        sink.Bits("Nine(a, b, c, a, b, c, a, b, c, s)", Nine(a, b, c, a, b, c, a, b, c, s));
        sink.Bits("a.ExtractMostSignificantBits()", a.ExtractMostSignificantBits());
        sink.Bits("a.GetLower()", a.GetLower());
        sink.Bits("a.GetUpper()", a.GetUpper());
        sink.Bits("a.WithUpper(b.GetLower())", a.WithUpper(b.GetLower()));
        sink.Bits("a.WithLower(b.GetUpper())", a.WithLower(b.GetUpper()));
        sink.Bits("a.AsVector()", a.AsVector());
    }
}

static class Natural<T> where T : unmanaged
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static Vector<T> Nine(Vector<T> v0, Vector<T> v1, Vector<T> v2, Vector<T> v3, Vector<T> v4, Vector<T> v5, Vector<T> v6, Vector<T> v7, Vector<T> v8, T s) => v0 ^ v7 ^ ~v8 ^ Vector.Create(s);

    public static void Run(Sink sink, ref T data, int n)
    {
        Vector<T> a = Vector.LoadUnsafe(ref data), b = Vector.LoadUnsafe(ref data, (nuint)Vector<T>.Count), c = Vector.ConditionalSelect(Vector.LessThan(a, b), a, b);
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
        sink.Bits("Vector.AndNot(a, b)", Vector.AndNot(a, b));
        sink.Bits("Vector.Abs(a)", Vector.Abs(a));
        sink.Number("Vector.Min(a, b)", Vector.Min(a, b));
        sink.Number("Vector.Max(a, b)", Vector.Max(a, b));
        sink.Bits("Vector.Equals(a, b)", Vector.Equals(a, b));
        sink.Bits("Vector.LessThan(a, b)", Vector.LessThan(a, b));
        sink.Bits("Vector.LessThanOrEqual(a, b)", Vector.LessThanOrEqual(a, b));
        sink.Bits("Vector.GreaterThan(a, b)", Vector.GreaterThan(a, b));
        sink.Bits("Vector.GreaterThanOrEqual(a, b)", Vector.GreaterThanOrEqual(a, b));
        sink.Bits("Vector.ConditionalSelect(a, b, c)", Vector.ConditionalSelect(a, b, c));
        sink.Number("Vector.AddSaturate(a, b)", Vector.AddSaturate(a, b));
        sink.Number("Vector.SubtractSaturate(a, b)", Vector.SubtractSaturate(a, b));
        sink.Bits("Vector.Create(s)", Vector.Create(s));
        sink.Bits("Vector.CreateScalar(s)", Vector.CreateScalar(s));
        sink.Bits("Vector.WithElement(a, 1, s)", Vector.WithElement(a, 1, s));
        sink.Bits("Vector.WithElement(a, n & 1, s)", Vector.WithElement(a, n & 1, s));
        sink.Bits("Vector.IsNegative(a)", Vector.IsNegative(a));
        sink.Bits("Vector.CopySign(a, b)", Vector.CopySign(a, b));
        sink.Bits("Vector<T>.AllBitsSet ^ Vector<T>.One", Vector<T>.AllBitsSet ^ Vector<T>.One);
        sink.Number("Vector<T>.Indices + a", Vector<T>.Indices + a);
        sink.Bits("a == b", a == b);
        sink.Bits("a != b", a != b);
        sink.Bits("a == c", a == c);
        sink.Bits("a != Vector<T>.Zero", a != Vector<T>.Zero);
        sink.Bits("Vector.EqualsAny(a, b)", Vector.EqualsAny(a, b));
        sink.Bits("Vector.LessThanAll(a, b)", Vector.LessThanAll(a, b));
        sink.Bits("Vector.GreaterThanOrEqualAny(a, b)", Vector.GreaterThanOrEqualAny(a, b));
        sink.Number("Vector.Sum(a)", Vector.Sum(a));
        sink.Number("Vector.Dot(a, b)", Vector.Dot(a, b));
        sink.Bits("Vector.ToScalar(a)", Vector.ToScalar(a));
        sink.Bits("a[1]", a[1]);
        sink.Bits("a[Vector<T>.Count - 1]", a[Vector<T>.Count - 1]);
        sink.Bits("Vector.GetElement(a, n & 1)", Vector.GetElement(a, n & 1));
        sink.Bits("Vector.IndexOf(a, s)", Vector.IndexOf(a, s));
        sink.Bits("Vector.Count(a, s)", Vector.Count(a, s));
        sink.Bits("Nine(a, b, c, a, b, c, a, b, c, s)", Nine(a, b, c, a, b, c, a, b, c, s));
        sink.Bits("a.AsVector256()", a.AsVector256());
        sink.Bits("Vector<T>.Count", Vector<T>.Count);
    }
}

static class Program
{
    static void Vector128Conversions(Sink sink, ref byte data)
    {
        Vector128<byte> a = Vector128.LoadUnsafe(ref data), b = Vector128.LoadUnsafe(ref data, 32), small = b & Vector128.Create((byte)31);
        sink.Bits("Vector128.WidenLower(a.AsByte())", Vector128.WidenLower(a.AsByte()));
        sink.Bits("Vector128.WidenUpper(a.AsByte())", Vector128.WidenUpper(a.AsByte()));
        sink.Bits("Vector128.WidenLower(a.AsSByte())", Vector128.WidenLower(a.AsSByte()));
        sink.Bits("Vector128.WidenUpper(a.AsSByte())", Vector128.WidenUpper(a.AsSByte()));
        sink.Bits("Vector128.WidenLower(a.AsInt16())", Vector128.WidenLower(a.AsInt16()));
        sink.Bits("Vector128.WidenUpper(a.AsInt16())", Vector128.WidenUpper(a.AsInt16()));
        sink.Bits("Vector128.WidenLower(a.AsUInt16())", Vector128.WidenLower(a.AsUInt16()));
        sink.Bits("Vector128.WidenUpper(a.AsUInt16())", Vector128.WidenUpper(a.AsUInt16()));
        sink.Bits("Vector128.WidenLower(a.AsInt32())", Vector128.WidenLower(a.AsInt32()));
        sink.Bits("Vector128.WidenUpper(a.AsInt32())", Vector128.WidenUpper(a.AsInt32()));
        sink.Bits("Vector128.WidenLower(a.AsUInt32())", Vector128.WidenLower(a.AsUInt32()));
        sink.Bits("Vector128.WidenUpper(a.AsUInt32())", Vector128.WidenUpper(a.AsUInt32()));
        sink.Bits("Vector128.WidenLower(a.AsSingle())", Vector128.WidenLower(a.AsSingle()));
        sink.Bits("Vector128.WidenUpper(a.AsSingle())", Vector128.WidenUpper(a.AsSingle()));
        sink.Bits("Vector128.Narrow(a.AsInt16(), b.AsInt16())", Vector128.Narrow(a.AsInt16(), b.AsInt16()));
        sink.Bits("Vector128.Narrow(a.AsUInt16(), b.AsUInt16())", Vector128.Narrow(a.AsUInt16(), b.AsUInt16()));
        sink.Bits("Vector128.Narrow(a.AsInt32(), b.AsInt32())", Vector128.Narrow(a.AsInt32(), b.AsInt32()));
        sink.Bits("Vector128.Narrow(a.AsUInt32(), b.AsUInt32())", Vector128.Narrow(a.AsUInt32(), b.AsUInt32()));
        sink.Bits("Vector128.Narrow(a.AsInt64(), b.AsInt64())", Vector128.Narrow(a.AsInt64(), b.AsInt64()));
        sink.Bits("Vector128.Narrow(a.AsUInt64(), b.AsUInt64())", Vector128.Narrow(a.AsUInt64(), b.AsUInt64()));
        sink.Bits("Vector128.Narrow(a.AsDouble(), b.AsDouble())", Vector128.Narrow(a.AsDouble(), b.AsDouble()));
        sink.Bits("Vector128.ConvertToSingle(a.AsInt32())", Vector128.ConvertToSingle(a.AsInt32()));
        sink.Bits("Vector128.ConvertToSingle(a.AsUInt32())", Vector128.ConvertToSingle(a.AsUInt32()));
        sink.Bits("Vector128.ConvertToInt32(a.AsSingle())", Vector128.ConvertToInt32(a.AsSingle()));
        sink.Bits("Vector128.ConvertToInt64(a.AsDouble())", Vector128.ConvertToInt64(a.AsDouble()));
        sink.Bits("Vector128.Shuffle(a, b)", Vector128.Shuffle(a, b));
        sink.Bits("Vector128.Shuffle(a, small)", Vector128.Shuffle(a, small));
        sink.Bits("Vector128.Shuffle(a.AsInt16(), b.AsInt16())", Vector128.Shuffle(a.AsInt16(), b.AsInt16()));
        sink.Bits("Vector128.Shuffle(a.AsInt16(), b.AsInt16() & Vector128.Create((short)7))", Vector128.Shuffle(a.AsInt16(), b.AsInt16() & Vector128.Create((short)7)));
        sink.Bits("Vector128.Shuffle(a.AsUInt32(), b.AsUInt32())", Vector128.Shuffle(a.AsUInt32(), b.AsUInt32()));
        sink.Bits("Vector128.Shuffle(a.AsUInt32(), b.AsUInt32() & Vector128.Create((uint)7))", Vector128.Shuffle(a.AsUInt32(), b.AsUInt32() & Vector128.Create((uint)7)));
        sink.Bits("Vector128.Shuffle(a.AsSingle(), b.AsInt32())", Vector128.Shuffle(a.AsSingle(), b.AsInt32()));
        sink.Bits("Vector128.Shuffle(a.AsSingle(), b.AsInt32() & Vector128.Create((int)7))", Vector128.Shuffle(a.AsSingle(), b.AsInt32() & Vector128.Create((int)7)));
        sink.Bits("Vector128.Shuffle(a.AsDouble(), b.AsInt64())", Vector128.Shuffle(a.AsDouble(), b.AsInt64()));
        sink.Bits("Vector128.Shuffle(a.AsDouble(), b.AsInt64() & Vector128.Create((long)7))", Vector128.Shuffle(a.AsDouble(), b.AsInt64() & Vector128.Create((long)7)));
        sink.FloatSize = 4;
        sink.Number("Vector128.Sqrt(a.AsSingle())", Vector128.Sqrt(a.AsSingle()));
        sink.Number("Vector128.Floor(a.AsSingle())", Vector128.Floor(a.AsSingle()));
        sink.Number("Vector128.Ceiling(a.AsSingle())", Vector128.Ceiling(a.AsSingle()));
        sink.Number("Vector128.Round(a.AsSingle())", Vector128.Round(a.AsSingle()));
        sink.Number("Vector128.Truncate(a.AsSingle())", Vector128.Truncate(a.AsSingle()));
        sink.Number("a.AsSingle() / b.AsSingle()", a.AsSingle() / b.AsSingle());
        sink.Number("Vector128.FusedMultiplyAdd(a.AsSingle(), b.AsSingle(), small.AsSingle())", Vector128.FusedMultiplyAdd(a.AsSingle(), b.AsSingle(), small.AsSingle()));
        sink.Number("Vector128.MinNative(a.AsSingle(), b.AsSingle())", Vector128.MinNative(a.AsSingle(), b.AsSingle()));
        sink.FloatSize = 8;
        sink.Number("Vector128.Sqrt(a.AsDouble())", Vector128.Sqrt(a.AsDouble()));
        sink.Number("Vector128.Floor(a.AsDouble())", Vector128.Floor(a.AsDouble()));
        sink.Number("Vector128.Ceiling(a.AsDouble())", Vector128.Ceiling(a.AsDouble()));
        sink.Number("Vector128.Round(a.AsDouble())", Vector128.Round(a.AsDouble()));
        sink.Number("Vector128.Truncate(a.AsDouble())", Vector128.Truncate(a.AsDouble()));
        sink.Number("a.AsDouble() / b.AsDouble()", a.AsDouble() / b.AsDouble());
        sink.Number("Vector128.FusedMultiplyAdd(a.AsDouble(), b.AsDouble(), small.AsDouble())", Vector128.FusedMultiplyAdd(a.AsDouble(), b.AsDouble(), small.AsDouble()));
        sink.Number("Vector128.MinNative(a.AsDouble(), b.AsDouble())", Vector128.MinNative(a.AsDouble(), b.AsDouble()));
    }

    static void Vector256Conversions(Sink sink, ref byte data)
    {
        Vector256<byte> a = Vector256.LoadUnsafe(ref data), b = Vector256.LoadUnsafe(ref data, 32), small = b & Vector256.Create((byte)31);
        sink.Bits("Vector256.WidenLower(a.AsByte())", Vector256.WidenLower(a.AsByte()));
        sink.Bits("Vector256.WidenUpper(a.AsByte())", Vector256.WidenUpper(a.AsByte()));
        sink.Bits("Vector256.WidenLower(a.AsSByte())", Vector256.WidenLower(a.AsSByte()));
        sink.Bits("Vector256.WidenUpper(a.AsSByte())", Vector256.WidenUpper(a.AsSByte()));
        sink.Bits("Vector256.WidenLower(a.AsInt16())", Vector256.WidenLower(a.AsInt16()));
        sink.Bits("Vector256.WidenUpper(a.AsInt16())", Vector256.WidenUpper(a.AsInt16()));
        sink.Bits("Vector256.WidenLower(a.AsUInt16())", Vector256.WidenLower(a.AsUInt16()));
        sink.Bits("Vector256.WidenUpper(a.AsUInt16())", Vector256.WidenUpper(a.AsUInt16()));
        sink.Bits("Vector256.WidenLower(a.AsInt32())", Vector256.WidenLower(a.AsInt32()));
        sink.Bits("Vector256.WidenUpper(a.AsInt32())", Vector256.WidenUpper(a.AsInt32()));
        sink.Bits("Vector256.WidenLower(a.AsUInt32())", Vector256.WidenLower(a.AsUInt32()));
        sink.Bits("Vector256.WidenUpper(a.AsUInt32())", Vector256.WidenUpper(a.AsUInt32()));
        sink.Bits("Vector256.WidenLower(a.AsSingle())", Vector256.WidenLower(a.AsSingle()));
        sink.Bits("Vector256.WidenUpper(a.AsSingle())", Vector256.WidenUpper(a.AsSingle()));
        sink.Bits("Vector256.Narrow(a.AsInt16(), b.AsInt16())", Vector256.Narrow(a.AsInt16(), b.AsInt16()));
        sink.Bits("Vector256.Narrow(a.AsUInt16(), b.AsUInt16())", Vector256.Narrow(a.AsUInt16(), b.AsUInt16()));
        sink.Bits("Vector256.Narrow(a.AsInt32(), b.AsInt32())", Vector256.Narrow(a.AsInt32(), b.AsInt32()));
        sink.Bits("Vector256.Narrow(a.AsUInt32(), b.AsUInt32())", Vector256.Narrow(a.AsUInt32(), b.AsUInt32()));
        sink.Bits("Vector256.Narrow(a.AsInt64(), b.AsInt64())", Vector256.Narrow(a.AsInt64(), b.AsInt64()));
        sink.Bits("Vector256.Narrow(a.AsUInt64(), b.AsUInt64())", Vector256.Narrow(a.AsUInt64(), b.AsUInt64()));
        sink.Bits("Vector256.Narrow(a.AsDouble(), b.AsDouble())", Vector256.Narrow(a.AsDouble(), b.AsDouble()));
        sink.Bits("Vector256.ConvertToSingle(a.AsInt32())", Vector256.ConvertToSingle(a.AsInt32()));
        sink.Bits("Vector256.ConvertToSingle(a.AsUInt32())", Vector256.ConvertToSingle(a.AsUInt32()));
        sink.Bits("Vector256.ConvertToInt32(a.AsSingle())", Vector256.ConvertToInt32(a.AsSingle()));
        sink.Bits("Vector256.ConvertToInt64(a.AsDouble())", Vector256.ConvertToInt64(a.AsDouble()));
        sink.Bits("Vector256.Shuffle(a, b)", Vector256.Shuffle(a, b));
        sink.Bits("Vector256.Shuffle(a, small)", Vector256.Shuffle(a, small));
        sink.Bits("Vector256.Shuffle(a.AsInt16(), b.AsInt16())", Vector256.Shuffle(a.AsInt16(), b.AsInt16()));
        sink.Bits("Vector256.Shuffle(a.AsInt16(), b.AsInt16() & Vector256.Create((short)7))", Vector256.Shuffle(a.AsInt16(), b.AsInt16() & Vector256.Create((short)7)));
        sink.Bits("Vector256.Shuffle(a.AsUInt32(), b.AsUInt32())", Vector256.Shuffle(a.AsUInt32(), b.AsUInt32()));
        sink.Bits("Vector256.Shuffle(a.AsUInt32(), b.AsUInt32() & Vector256.Create((uint)7))", Vector256.Shuffle(a.AsUInt32(), b.AsUInt32() & Vector256.Create((uint)7)));
        sink.Bits("Vector256.Shuffle(a.AsSingle(), b.AsInt32())", Vector256.Shuffle(a.AsSingle(), b.AsInt32()));
        sink.Bits("Vector256.Shuffle(a.AsSingle(), b.AsInt32() & Vector256.Create((int)7))", Vector256.Shuffle(a.AsSingle(), b.AsInt32() & Vector256.Create((int)7)));
        sink.Bits("Vector256.Shuffle(a.AsDouble(), b.AsInt64())", Vector256.Shuffle(a.AsDouble(), b.AsInt64()));
        sink.Bits("Vector256.Shuffle(a.AsDouble(), b.AsInt64() & Vector256.Create((long)7))", Vector256.Shuffle(a.AsDouble(), b.AsInt64() & Vector256.Create((long)7)));
        sink.FloatSize = 4;
        sink.Number("Vector256.Sqrt(a.AsSingle())", Vector256.Sqrt(a.AsSingle()));
        sink.Number("Vector256.Floor(a.AsSingle())", Vector256.Floor(a.AsSingle()));
        sink.Number("Vector256.Ceiling(a.AsSingle())", Vector256.Ceiling(a.AsSingle()));
        sink.Number("Vector256.Round(a.AsSingle())", Vector256.Round(a.AsSingle()));
        sink.Number("Vector256.Truncate(a.AsSingle())", Vector256.Truncate(a.AsSingle()));
        sink.Number("a.AsSingle() / b.AsSingle()", a.AsSingle() / b.AsSingle());
        sink.Number("Vector256.FusedMultiplyAdd(a.AsSingle(), b.AsSingle(), small.AsSingle())", Vector256.FusedMultiplyAdd(a.AsSingle(), b.AsSingle(), small.AsSingle()));
        sink.Number("Vector256.MinNative(a.AsSingle(), b.AsSingle())", Vector256.MinNative(a.AsSingle(), b.AsSingle()));
        sink.FloatSize = 8;
        sink.Number("Vector256.Sqrt(a.AsDouble())", Vector256.Sqrt(a.AsDouble()));
        sink.Number("Vector256.Floor(a.AsDouble())", Vector256.Floor(a.AsDouble()));
        sink.Number("Vector256.Ceiling(a.AsDouble())", Vector256.Ceiling(a.AsDouble()));
        sink.Number("Vector256.Round(a.AsDouble())", Vector256.Round(a.AsDouble()));
        sink.Number("Vector256.Truncate(a.AsDouble())", Vector256.Truncate(a.AsDouble()));
        sink.Number("a.AsDouble() / b.AsDouble()", a.AsDouble() / b.AsDouble());
        sink.Number("Vector256.FusedMultiplyAdd(a.AsDouble(), b.AsDouble(), small.AsDouble())", Vector256.FusedMultiplyAdd(a.AsDouble(), b.AsDouble(), small.AsDouble()));
        sink.Number("Vector256.MinNative(a.AsDouble(), b.AsDouble())", Vector256.MinNative(a.AsDouble(), b.AsDouble()));
    }

    static void Geometry(Sink sink, float x, float y, float z)
    {
        sink.FloatSize = 4;
        Vector3 a = new(x, y, z), b = new(z, 2, x);
        sink.Number("Vector2", new Vector2(x, y) * z - Vector2.One);
        sink.Number("Vector3", Vector3.Cross(a + b, a) * Vector3.Dot(a, b) + new Vector3(a.Y));
        sink.Number("Vector4", Vector4.Transform(new Vector4(a, 1), Matrix4x4.CreateScale(b) * Matrix4x4.CreateTranslation(a)));
        sink.Bits("lanes", Vector256.Create(x, y, z, 1, 2, z, y, x));
        sink.Bits("lanes", Vector128.Create((short)x, -1, (short)y, 3, 4, 5, (short)z, 7));
        sink.Bits("lanes", Vector256.Create(x, 1.5, (double)y, z) + Vector256.Create(1.0, 2, 3, 4));
    }

    static void Lanes<T>(Sink sink, ref byte bytes, int n) where T : unmanaged
    {
        sink.FloatSize = typeof(T) == typeof(float) || typeof(T) == typeof(double) ? Unsafe.SizeOf<T>() : 0;
        ref T data = ref Unsafe.As<byte, T>(ref bytes);
        Short<T>.Run(sink, ref data, n);
        Long<T>.Run(sink, ref data, n);
        Natural<T>.Run(sink, ref data, n);
    }

    static void Main()
    {
        var (sink, random, data) = (new Sink(), new Random(1), new byte[64]);
        byte[] edges = { 0, 0, 0, 1, 0x7F, 0x80, 0xFF, 0xFF, 0x4F, 0x3F };
        for (int round = 0; round < 40; round++)
        {
            for (int i = 0; i < data.Length; i++) data[i] = round % 2 == 0 ? (byte)random.Next(256) : edges[random.Next(edges.Length)];
            if (round % 8 == 0) data.AsSpan(0, 16).CopyTo(data.AsSpan(round % 16 == 0 ? 16 : 32));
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
            Vector128Conversions(sink, ref data[0]);
            Vector256Conversions(sink, ref data[0]);
            Geometry(sink, data[0], data[1] / 4f, -data[2]);
        }
        sink.Print();
    }
}
