// Dispatch where covariant returns, static virtuals, variance and default implementations meet.
using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;

class A { public virtual object Make() => "A"; public virtual T Pick<T>(T x) => x; }
class B : A { public override IComparable Make() => "B"; }
class C : B { public override string Make() => "C"; public override T Pick<T>(T x) => default; }
class D : C { public override string Make() => "D"; }
class E : D { public new virtual string Make() => "E"; }

interface IName<out T> { static virtual string Name => "default " + typeof(T).Name; string Own => "own " + typeof(T).Name; }
interface ILoud<out T> : IName<T> { static string IName<T>.Name => "loud " + typeof(T).Name; }
interface IMute : IName<string> { abstract string IName<string>.Own { get; } }
class Plain : IName<string> { }
class Loud : ILoud<string> { }
class Both : IName<string>, IName<Uri> { static string IName<Uri>.Name => "uri"; string IName<Uri>.Own => "own uri!"; }
class Derived : Both, IName<object> { }
class Spoken : IMute { public string Own => "spoken"; }

interface ISink<in T> { string Take(T value); }
class Sinks : ISink<object>, ISink<IComparable> { string ISink<object>.Take(object o) => "object"; string ISink<IComparable>.Take(IComparable o) => "comparable"; }
class MoreSinks : Sinks, ISink<IEnumerable<char>> { public string Take(IEnumerable<char> o) => "chars"; }
struct Pair<T, U> : ISink<T>, IEquatable<U> { public string Take(T value) => typeof(T).Name; public bool Equals(U other) => true; }
class Twice<T> : ISink<T> { public virtual string Take(T value) => "T"; public virtual string Take(int value) => "int"; }
class Again : Twice<string> { public override string Take(string value) => "again"; }

interface IGreet { string Hello(); }
[DynamicInterfaceCastableImplementation] interface IGreetImplementation : IGreet { string IGreet.Hello() => "dynamic " + GetType().Name; }
class Chameleon : IDynamicInterfaceCastable
{
    public bool Willing = true;
    public bool IsInterfaceImplemented(RuntimeTypeHandle type, bool throwIfNot) => Willing && type.Equals(typeof(IGreet).TypeHandle);
    public RuntimeTypeHandle GetInterfaceImplementation(RuntimeTypeHandle type) => typeof(IGreetImplementation).TypeHandle;
}

static class Program
{
    static string NameOf<S, T>() where S : IName<T> => S.Name;
    static string Via<S>(S sink) where S : ISink<string> => sink.Take("");

    static void Main()
    {
        foreach (A a in new A[] { new A(), new B(), new C(), new D(), new E() })
            Console.WriteLine($"{a.Make()} {(a as B)?.Make()} {(a as C)?.Make()} {a.Pick(1)} {((Func<object>)a.Make).Method.DeclaringType}");
        Console.WriteLine(string.Join(", ", NameOf<Plain, object>(), NameOf<Loud, string>(), NameOf<Loud, object>(), NameOf<Both, object>(), NameOf<Both, string>(), NameOf<Derived, object>(), NameOf<ILoud<Uri>, object>()));
        foreach (var named in new IName<object>[] { new Plain(), new Loud(), new Both(), new Derived(), new Spoken() }) Console.WriteLine(named.Own);
        Console.WriteLine(string.Join(", ", Via(new Sinks()), Via(new MoreSinks()), Via(new Pair<object, int>()), Via(new Again()), ((ISink<int>)new Twice<int>()).Take(1)));
        var chameleon = new Chameleon();
        Console.WriteLine($"{((IGreet)chameleon).Hello()} {chameleon is IDisposable} {typeof(IGreet).IsInstanceOfType(chameleon)} {((Func<string>)((IGreet)chameleon).Hello)()}");
        chameleon.Willing = false;
        Console.WriteLine(chameleon is IGreet);
        int greeted = 0;
        for (int i = 0; i < 300_000; i++)
        {
            object fickle = new Chameleon { Willing = i % 3 == 0 };
            if (fickle is IGreet greeter) greeted += greeter.Hello().Length;
        }
        Console.WriteLine(greeted);
    }
}
