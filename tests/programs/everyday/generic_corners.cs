// Generic code that depends on its exact type arguments, where instantiations share their code.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;

class Animal { public override string ToString() => GetType().Name; }
class Cat : Animal { }
class Failure<T> : Exception { }
interface IMake<TSelf> where TSelf : IMake<TSelf> { static abstract TSelf Make(); static virtual string Kind => typeof(TSelf).Name; }
class Made : IMake<Made> { public static Made Make() => new(); }
struct Wrapped<T> : IMake<Wrapped<T>> { public T Value; static Wrapped<T> IMake<Wrapped<T>>.Make() => default; public static string Kind => "of " + typeof(T).Name; }
interface ISource<out T> { T Get(); string Name<U>() => typeof(T).Name + typeof(U).Name; }
class Both : ISource<Cat>, ISource<string> { Cat ISource<Cat>.Get() => new(); string ISource<string>.Get() => "text"; }
class Base<T> { public virtual object Copy<U>(U item) => new List<(T, U)> { (default, item) }; public virtual Base<T> Self() => this; }
class Derived<T> : Base<T[]> { public override object Copy<U>(U item) => new[] { base.Copy(new[] { item }) }[0]; public override Derived<T> Self() => new(); }

static class Registry<T>
{
    public static readonly int Id;
    public static int Uses;
    static Registry() => Id = ++Program.Registered;
}

static class Program
{
    public static int Registered;

    static string Catches<T, U>()
    {
        try { throw new Failure<U>(); }
        catch (Failure<T>) { return "same"; }
        catch (Exception e) when (e is Failure<T[]>) { return "array"; }
        catch { return "other"; }
    }

    static string Nest<T>(int depth) => depth == 0 ? typeof(T).ToString() : depth % 2 == 0 ? Nest<T[]>(depth - 1) : Nest<KeyValuePair<T, int>>(depth - 1);
    static string Build<T>() where T : IMake<T> { Func<T> make = T.Make; return T.Kind + "/" + make(); }
    static bool Stores<T>(T[] array, T item) { try { ref T slot = ref array[0]; slot = item; return true; } catch (ArrayTypeMismatchException) { return false; } }

    static string Probe<T>(object value)
    {
        Registry<T>.Uses++;
        Func<string> closure = () => $"{value is T} {value is IEnumerable<T>} {value is T[] or T[,]} {default(T) is null}";
        return $"{Registry<T>.Id} {typeof(T) == typeof(string)} {typeof(T).IsValueType} {new T[0].GetType().Name} {closure()} {(value is T item ? item.ToString() : "-")} {EqualityComparer<T>.Default.GetType().Name}";
    }

    static IEnumerable<string> Answers()
    {
        yield return Catches<string, string>() + Catches<Animal, Cat>() + Catches<Cat, Cat[]>() + Catches<int, int>();
        yield return Nest<Cat>(4) + Nest<byte>(3);
        yield return Build<Made>() + Build<Wrapped<Cat>>() + Build<Wrapped<string>>() + Build<Wrapped<int>>();
        yield return $"{Stores(new Cat[1], new Cat())} {Stores<Animal>(new Cat[1], new Cat())} {Stores(new object[1], 1)}";
        yield return $"{((ISource<Animal>)new Both()).Get()} {((ISource<IComparable>)new Both()).Get()} {((ISource<Animal>)new Both()).Name<int>()}";
        Base<Cat[]> derived = new Derived<Cat>();
        yield return $"{derived.Copy("s")} {derived.Copy(1)} {derived.Self()}";
        foreach (object value in new object[] { "s", new Cat[1], 3, new uint[1], DayOfWeek.Monday, null })
        {
            yield return Probe<string>(value) + "|" + Probe<Animal>(value) + "|" + Probe<object>(value);
            yield return Probe<int>(value) + "|" + Probe<int?>(value) + "|" + Probe<DayOfWeek?>(value) + "|" + Probe<IComparable<int>>(value);
        }
    }

    static void Main()
    {
        string[] first = Answers().ToArray();
        Array.ForEach(first, Console.WriteLine);
        int changed = 0;
        for (int round = 0; round < 1500; round++)
        {
            if (!Answers().SequenceEqual(first)) changed++;
            if (round % 300 == 0) Thread.Sleep(10);
        }
        Console.WriteLine($"{changed} {Registry<string>.Uses} {Registry<Cat>.Uses}");
    }
}
