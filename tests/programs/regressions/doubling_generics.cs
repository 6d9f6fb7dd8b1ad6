// A struct whose type arguments double at each call has 2^depth leaves, so nothing may visit them all.
using System;

interface IProbe
{
    string Leaf();
}

struct One<T> : IProbe
{
    public readonly string Leaf() => typeof(T).Name + new T[1].GetType().Name;
}

struct Both<A, B> : IProbe where A : struct, IProbe where B : struct, IProbe
{
    public readonly string Leaf() => default(B).Leaf();
}

static class Program
{
    static string Double<T>(int depth) where T : struct, IProbe => depth == 0 ? default(T).Leaf() : Double<Both<T, T>>(depth - 1);

    static string Mix<T, U>(int depth) where T : struct, IProbe where U : struct, IProbe =>
        depth == 0 ? default(T).Leaf() + default(U).Leaf() : Mix<Both<T, U>, Both<U, T>>(depth - 1);

    static void Main()
    {
        foreach (int depth in new[] { 1, 7, 8, 9, 40 })
        {
            Console.WriteLine($"{depth} {Double<One<int>>(depth)} {Double<One<string>>(depth)} {Double<One<Uri>>(depth)}");
            Console.WriteLine($"{depth} {Mix<One<string>, One<Uri>>(depth)} {Mix<One<Version>, One<long>>(depth)}");
        }
    }
}
