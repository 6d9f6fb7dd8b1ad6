// A generic type loads unless its parents and interfaces keep growing its arguments.
using System;

class Base<T> { }
interface IOf<T> { }
class Curious<T> : Base<Curious<T>>, IOf<Curious<T>[]> { }
class Swapping<T, U> : Base<Swapping<U, T>> { }
class Tower<T> { public Tower<Tower<T>> Above; }
class Growing<T> : Base<Growing<Growing<T>>> { }
class Ping<T> : IOf<Pong<T[]>> { }
class Pong<T> : Base<Ping<T>> { }

static class Program
{
    static void Main()
    {
        foreach (string name in new[] { "Curious`1", "Swapping`2", "Tower`1", "Growing`1", "Ping`1" })
            try { Console.WriteLine(Type.GetType(name, throwOnError: true)); }
            catch (TypeLoadException e) { Console.WriteLine($"{name}: {e.Message.EndsWith("recursive generic definition.")}"); }
    }
}
