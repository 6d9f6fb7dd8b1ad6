// What an optimizer expands in line: short comparisons, copies and fills, mathematical functions, and casts that meet many types.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

interface ILength { static abstract int Value { get; } }
struct One : ILength { public static int Value => 1; }
struct Twice<T> : ILength where T : ILength { public static int Value => 2 * T.Value; }
struct Odd<T> : ILength where T : ILength { public static int Value => 2 * T.Value + 1; }

interface IMarked { int Mark(); }
class Shape { }
class Shape<T> : Shape { }
class Marked<T> : Shape<T>, IMarked { public int Mark() => typeof(T).Name.Length; }

static class Program
{
    static ulong hash;
    static void Mix(long value) => hash = (hash ^ (ulong)value) * 1099511628211 + (hash >> 31);

    static void Ranges<T>(byte[] bytes, int from, int to) where T : ILength
    {
        bytes.AsSpan(from, T.Value).CopyTo(bytes.AsSpan(to));
        bytes.AsSpan(from, T.Value).CopyTo(bytes.AsSpan(400));
        bytes[400 + (from + to) % (T.Value + 1)]++;
        Mix(bytes.AsSpan(from, T.Value).SequenceEqual(bytes.AsSpan(400, T.Value)) ? 1 : 2);
        bytes.AsSpan(to + 3, T.Value).Clear();
    }

    static long InLocals(long seed, byte[] bytes)
    {
        (long, int, short) local = (seed, (int)seed * 3, 7);
        var small = new byte[12];
        MemoryMarshal.CreateSpan(ref Unsafe.As<long, byte>(ref local.Item1), 7).CopyTo(small.AsSpan(2));
        bytes.AsSpan(5, 3).CopyTo(MemoryMarshal.CreateSpan(ref Unsafe.As<int, byte>(ref local.Item2), 4));
        Span<byte> frame = stackalloc byte[8];
        (frame[0], frame[1]) = ((byte)seed, 0xFF);
        MemoryMarshal.Write(frame[2..], (short)-seed);
        MemoryMarshal.Write(frame[4..], -local.Item2);
        return local.Item2 + small[4] + MemoryMarshal.Read<long>(frame);
    }

    static int Keyword(string word) => word == "a" ? 1 : word == "abc" ? 2 : word == "abcdefghi" ? 3 : word.StartsWith("abcde", StringComparison.Ordinal) ? 4 : 0;

    static double Functions(double x, int turns)
    {
        double sum = Math.Pow(2.5, 3.25) + MathF.Sin(0.5f) + Math.Atan2(1, -2) + (double.IsNaN(Math.Log(-1)) ? 1 : 0);
        for (int i = 0; i < turns; i++) sum += Math.Exp(x) * Math.Exp(x) + MathF.Pow((float)x, i) + Math.Atan2(i, x);
        return sum;
    }

    static int Classify(object value)
    {
        int kind = (value is IMarked marked ? marked.Mark() : 0) + (value is Shape<int> ? 100 : 0);
        try { _ = (Shape)value; } catch (InvalidCastException) { kind += 1000; }
        return kind;
    }

    static void Main()
    {
        var (random, bytes) = (new Random(1), new byte[600]);
        string[] words = ["a", "b", "abc", "abd", "bbc", "abcdefghi", "abcdefghj", "abcdffghi", "abcd", ""];
        object[] values = [new Shape(), new Shape<int>(), new Marked<int>(), new Marked<string>(), new Shape<byte>(), new Marked<byte>(), new Marked<DateTime>()];
        for (int round = 1; round <= 6000; round++)
        {
            random.NextBytes(bytes);
            int from = random.Next(40), to = random.Next(40);
            Ranges<One>(bytes, from, to);
            Ranges<Odd<One>>(bytes, from, to);
            Ranges<Odd<Odd<One>>>(bytes, from, to);
            Ranges<Twice<Twice<Twice<One>>>>(bytes, to, from + 20);
            Ranges<Odd<Twice<Odd<One>>>>(bytes, from + 50, to);
            Ranges<Odd<Odd<Odd<Odd<Odd<One>>>>>>(bytes, from + 100, to);
            Ranges<Odd<Twice<Twice<Odd<Odd<Odd<One>>>>>>>(bytes, from, to);
            foreach (long word in MemoryMarshal.Cast<byte, long>(bytes.AsSpan())) Mix(word);
            Mix(InLocals(random.NextInt64(), bytes));
            Mix(Keyword(new string(words[random.Next(words.Length)].AsSpan())));
            Mix((long)(Functions(random.NextDouble(), round % 5) * 100));
            Mix(Classify(round % 500 == 0 ? "text" : values[random.Next(values.Length)]));
            if (round % 1000 == 0) Console.WriteLine(hash);
            if (round % 1000 == 0) System.Threading.Thread.Sleep(20);
        }
    }
}
