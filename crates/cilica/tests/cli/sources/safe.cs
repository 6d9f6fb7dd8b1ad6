// Today's safe C#, all of which must verify.
using System;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.Linq;
using System.Numerics;
using System.Runtime.CompilerServices;

[InlineArray(4)] struct Four { int first; }
readonly record struct Point(int X, int Y) { public string Label { get; init; } }
struct Cell { int value; [UnscopedRef] public ref int Value => ref value; }
ref struct Cursor(ref int target) { public ref int Target = ref target; }

class Program
{
    static readonly Point origin = new(0, 0) { Label = "origin" };
    static ref int Larger(ref int a, ref int b) => ref a > b ? ref a : ref b;
    static ref readonly Point Origin() => ref origin;
    static int Width(in Point point) => point.X;
    static Span<int> Tail(Span<int> all, scoped ReadOnlySpan<int> skip) => all[skip.Length..];
    static Span<int> Rest(int[] all) { int one = 1; return Tail(all, new ReadOnlySpan<int>(in one)); }
    static T Sum<T>(params ReadOnlySpan<T> values) where T : INumber<T> { T sum = T.Zero; foreach (T value in values) sum += value; return sum; }
    static IEnumerable<int> Count() { try { yield return 1; } finally { Console.Write(""); } }

    static void Main()
    {
        int a = 1, b = 2;
        Larger(ref a, ref b) = 5;
        new Cursor(ref a).Target++;
        Four four = default;
        four[2] = Width(in Origin());
        Cell cell = default;
        cell.Value = "bytes"u8.Length;
        Console.WriteLine(Sum(a, b, four[2], cell.Value, Rest([1, 2]).Length, Count().Select(x => x * a).First()));
    }
}
