// Each kind of edit that `GetCapabilities` lists. See the harness's make_deltas.cs for V1, V2 and so on.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Linq.Expressions;
using System.Reflection;
using System.Reflection.Metadata;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;
using static System.Console;

[AttributeUsage(AttributeTargets.All, AllowMultiple = true)]
class NoteAttribute(string text) : Attribute { public override string ToString() => text; }

#if V3
[Note("on a struct")]
#endif
[StructLayout(LayoutKind.Sequential, Pack = 8)]
struct Pair : IComparable<int>
{
    public string Name;
    public long Count;
    public override string ToString() => $"{Name}/{Count}";
    public int CompareTo(int other) =>
#if V2
        Twice(3);
    int Twice(int value) => 2 * value + (int)Count;
#else
        1;
#endif
}

interface IGreeter
{
    string Greet() =>
#if V1
        "default, edited";
#else
        "default";
#endif
}

#if V3
[Note("third")]
#elif V1
[Note("second"), Note("extra")]
#else
[Note("first")]
#endif
class Account : IGreeter
{
    public int Balance = 5;
    public static int Opened = 1;
    public int Before { get; set; }
#if V1
    public string Owner = "nobody";
    public Pair Limits;
    public decimal? Rate;
    public int Visits;
    public static string Bank;
    public static Pair Totals;
    [Note("on a property")] public double Interest { get; set; }
    public event Action<string> Changed;
    public void Change() => Changed?.Invoke(Owner);
    public Account(string owner) { Owner = owner; }
#if V3
    [Note("on a nested type")]
#endif
    public class Entry : ICloneable { public int Amount = 7; object ICloneable.Clone() => Amount; }
#endif
#if V2
    public object Tag;
    public string this[int index] => $"{Owner}[{index}]";
#endif

    public Account() { }

    public virtual string Describe() =>
#if V2
        $"{Owner} {Balance} {Tag ?? "untagged"}";
#elif V1
        $"{Owner} {Balance}";
#else
        $"{Balance}";
#endif

#if V3
    public static int Scale(int factor, int by = 2) => factor * by;
#elif V1
    [Note("on a method")] public static int Scale([Note("on a parameter")] int amount, int by = 2) => amount * by;
#else
    public static int Scale(int value, int by = 2) => value * by;
#endif

#if !V2
    public static string Doomed() => "still here";
#endif
}

class Savings : Account
{
    public long Own = 9;
    public override string Describe() => $"savings {Own} " + base.Describe();
}

class Box<T>
{
    public T Value;
#if V2
    public T Spare;
    public static List<T> History;
    public U Map<U>(Func<T, U> map) { (History ??= []).Add(Value); return map(Value); }
#endif
    public string Show()
    {
#if V2
        (Value, Spare) = (Spare, Value);
        return $"{Map(value => $"<{value}>")} {Spare} {History.Count}";
#elif V1
        return $"{typeof(T).Name} {Value}";
#else
        return $"{Value}";
#endif
    }
}

// Nothing loads these before their edit.
struct Unused
{
    public int First;
#if V1
    public string Second;
    public override string ToString() => $"{First} {Second} {Unsafe.SizeOf<Unused>()}";
#endif
}

class Late
{
#if V1
    public static string Text = "from a new class constructor";
#endif
}

#if V1
namespace Added
{
    interface IShape { double Area { get; } }
    record Circle(double Radius) : IShape { public double Area => 3 * Radius * Radius; }
    class Premium : Account { public override string Describe() => "premium " + base.Describe(); }
    delegate T Maker<out T>() where T : class;
    [StructLayout(LayoutKind.Explicit)] struct Overlay { [FieldOffset(0)] public long Whole; [FieldOffset(4)] public int High; }
    static class Native { [DllImport("libc")] public static extern int abs(int value); }
    class Growing<T> where T : struct
    {
        public T First;
#if V3
        public T Second;
        public string Show() => $"{First} {Second}";
#else
        public string Show() => $"{First}";
#endif
    }
}
#endif

static unsafe class Bodies
{
    public static int Constant() =>
#if V3
        4;
#elif V1
        3;
#else
        2;
#endif

    public static string Generic<T>(T value) =>
#if V3
        $"{new T[] { value }.Length} of {typeof(T).Name}";
#elif V1
        $"[{value}]";
#else
        $"({value})";
#endif

    public static Func<int, string> Closure(int captured) => value =>
#if V1
        $"sum {captured + value}";
#else
        $"product {captured * value}";
#endif

    public static string Lambdas()
    {
        Func<int, int> step = value => value + 1;
#if V2
        static int Local(int value) => value * 100;
        return string.Join(",", new[] { 1, 2 }.Select(step).Select(value => Local(value)));
#else
        return $"{step(1)}";
#endif
    }

    public static IEnumerable<string> Iterator()
    {
        int count = 1;
        yield return $"one {count++}";
#if V1
        string added = "a new variable";
        yield return $"two, edited {count++}";
        yield return added;
#else
        yield return $"two {count++}";
#endif
    }

    public static string Data()
    {
#if V2
        ReadOnlySpan<long> longs = [1, 2, 3, 4, 5];
        return $"{new[] { 10, 20, 30, 40, 50 }.Sum()} {longs[4]} {"bytes"u8.Length}";
#else
        return "none";
#endif
    }

    public static string Referring() =>
#if V3
        System.Numerics.BigInteger.Pow(3, 50) + System.Text.RegularExpressions.Regex.Replace("abc", "b", "-");
#else
        "no new assemblies";
#endif

    [UnmanagedCallersOnly]
    public static int Callback() =>
#if V2
        22;
#else
        11;
#endif

    public static void Throw()
    {
#if V1
        ThrowDeeper();
    }

    static void ThrowDeeper()
    {
#endif
        throw new FormatException("thrown");
    }

    public static void Pointers(out Func<int> managed, out Func<int> unmanaged)
    {
        nint first = (nint)(delegate*<int>)&Constant, second = (nint)(delegate* unmanaged<int>)&Callback;
        managed = () => ((delegate*<int>)first)();
        unmanaged = () => ((delegate* unmanaged<int>)second)();
    }
}

static class Program
{
    static readonly Account Old = new(), Derived = new Savings();
    static readonly Box<string> Text = new() { Value = "text" };
    static readonly Box<Pair> Struct = new() { Value = new() { Name = "pair" } };
    static readonly Box<Uri> Other = new();
    static volatile bool stop;

    static void Main()
    {
        WriteLine(MetadataUpdater.IsSupported);
        WriteLine(typeof(MetadataUpdater).GetMethod("GetCapabilities", BindingFlags.Static | BindingFlags.NonPublic).Invoke(null, null));
        Bodies.Pointers(out var managed, out var unmanaged);
        var (closure, reflected, doomed) = (Bodies.Closure(6), typeof(Bodies).GetMethod("Constant"), typeof(Account).GetMethod("Doomed"));
        var compiled = Expression.Lambda<Func<int>>(Expression.Call(reflected)).Compile();
        var iterator = Bodies.Iterator().GetEnumerator();
        iterator.MoveNext();
        var gate = new TaskCompletionSource();
        var waiting = Waiting(gate.Task);
        var threads = Enumerable.Range(0, 2).Select(_ => new Thread(Spin)).ToList();
        threads.ForEach(thread => thread.Start());
        for (int generation = 0; generation <= 4; generation++)
        {
            WriteLine($"--- generation {generation}");
            if (generation > 0) WriteLine(Running<string>(generation));
            WriteLine($"{Bodies.Constant()} {managed()} {unmanaged()} {reflected.Invoke(null, null)} {closure(7)} {Bodies.Lambdas()}");
            WriteLine($"{Updater.Sum(Bodies.Constant, new Pair())} {Updater.Sum(compiled, new Pair())}");
            WriteLine($"{Bodies.Generic(1)} {Bodies.Generic("a")} {Bodies.Generic(new Version(1, 2))} {Bodies.Data()} {Bodies.Referring()}");
            WriteLine($"{Old.Describe()}; {Derived.Describe()}; {new Account().Describe()}; {((IGreeter)Old).Greet()}");
            WriteLine($"{Text.Show()}; {Struct.Show()}; {Other.Show()}");
            WriteLine($"{string.Join(", ", Bodies.Iterator())}; {(generation > 0 && iterator.MoveNext() ? iterator.Current : "-")}");
            WriteLine(Updater.Outcome(() => { try { return doomed.Invoke(null, null); } catch (Exception error) { return error.InnerException.GetType().BaseType; } }));
            if (generation == 1) { gate.SetResult(); WriteLine(waiting.Result); }
            UseAdditions(generation);
            Reflect(generation);
            try { Bodies.Throw(); } catch (FormatException error) { WriteLine(error.StackTrace); }
            WriteLine(new StackTrace(true).GetFrame(0).GetFileLineNumber() != 0);
        }
        stop = true;
        threads.ForEach(thread => thread.Join());
    }

    // Other threads are in and out of methods while those are replaced.
    static void Spin()
    {
        for (int least = 0; !stop; Thread.Yield())
        {
            int value = Bodies.Constant();
            if (value < least || Bodies.Generic(0) is null) WriteLine("an old body came back");
            least = value;
        }
    }

    // Its frame is live during the edit, and afterwards reaches code and handlers that it has not used before.
    static string Running<T>(int generation)
    {
        try
        {
            Updater.Apply(typeof(Program).Assembly, generation);
            throw new TimeoutException(
#if V2
                "third body " + typeof(T[]));
#elif V1
                "second body " + typeof(List<T>));
#else
                "first body " + typeof(T));
#endif
        }
        catch (TimeoutException error) when (error.Message.Length > 0)
        {
            return error.Message;
        }
    }

    static async Task<string> Waiting(Task gate)
    {
        string kept = "kept";
        await gate;
#if V1
        var added = new Pair { Name = "hoisted" };
        await Task.Yield();
        return $"resumed in the new body: {kept} {added}";
#else
        return $"resumed: {kept}";
#endif
    }

    static void UseAdditions(int generation)
    {
#if V1
        WriteLine($"{Old.Owner ?? "null"} {Old.Limits} {Old.Rate} {Old.Visits} {Derived.Visits} {Account.Bank} {Account.Totals} {Old.Interest}");
        ref Pair limits = ref Old.Limits;
        Old.Owner = $"owner {generation}";
        Old.Rate = generation * 1.5m;
        Old.Interest += 0.25;
        Account.Bank = $"bank {generation}";
        Account.Totals.Name += "x";
        Parallel.For(0, 1000, _ => Interlocked.Increment(ref Derived.Visits));
        GC.Collect();
        limits.Name = new string('n', generation);
        limits.Count++;
        var made = new Account("made");
        made.Changed += WriteLine;
        made.Change();
        WriteLine(Updater.Outcome(() => ((Account)null).Visits));
        WriteLine($"{new Account.Entry().Amount} {new Added.Premium().Describe()} {new Added.Circle(2)} {Added.Native.abs(-3)}");
        WriteLine($"{new Added.Overlay { Whole = 5L << 32 }.High} {new Added.Maker<string>(() => "maker")()} {new Added.Growing<int>().Show()}");
        WriteLine($"{new Unused { First = 1, Second = "second" }} {Late.Text}");
        var weak = HeldByNewField();
        for (int tries = 0; tries < 5 && weak.IsAlive; tries++) { GC.Collect(); GC.WaitForPendingFinalizers(); }
        WriteLine($"kept after its owner: {weak.IsAlive}");
#endif
#if V2
        Old.Tag = DayOfWeek.Friday;
        WriteLine(Old[3]);
#endif
#if V4
        WriteLine(new { Anonymous = generation, Type = true });
#endif
    }

#if V1
    static WeakReference HeldByNewField() => new(new Account(new string('w', 3)).Owner);
#endif

    static void Reflect(int generation)
    {
        const BindingFlags own = (BindingFlags)0x3E;
        static string Notes(ICustomAttributeProvider on) => string.Concat(on.GetCustomAttributes(typeof(NoteAttribute), false).Select(it => $" [{it}]"));
        foreach (var type in new[] { typeof(Account), typeof(Box<>), typeof(Pair) })
            WriteLine($"{type}{Notes(type)}: {string.Join("; ", type.GetMembers(own).Select(it => it + Notes(it)).Distinct().Order(StringComparer.Ordinal))} : {string.Join<Type>(", ", type.GetInterfaces())}");
        var assembly = typeof(Program).Assembly;
        if (generation > 0) WriteLine(string.Join(" ", assembly.GetTypes().Select(type => type.FullName)));
        WriteLine($"{assembly.GetType("Added.Circle")} {Type.GetType("Account+Entry")}");
        WriteLine(string.Join(" ", assembly.GetReferencedAssemblies().Select(it => it.Name).Distinct()));
        WriteLine(string.Join(", ", typeof(Account).GetMethod("Scale").GetParameters().Select(it => $"{it.Name}={it.DefaultValue}{Notes(it)}")));
        WriteLine(Convert.ToHexString(typeof(Bodies).GetMethod("Constant").GetMethodBody().GetILAsByteArray()));
        if (typeof(Account).GetField("Visits") is not { } visits) return;
        var (fresh, limits) = (new Account(), typeof(Account).GetField("Limits"));
        for (int turn = 0; turn < 3; turn++) visits.SetValue(fresh, (int)visits.GetValue(fresh) + 2);
        limits.SetValueDirect(__makeref(fresh), new Pair { Name = "set", Count = 1 });
        var read = Expression.Lambda<Func<int>>(Expression.Field(Expression.Constant(fresh), visits)).Compile();
        WriteLine($"{Updater.Sum(read, new Pair())} {limits.GetValue(fresh)} {typeof(Account).GetField("Bank").GetValue(null)}");
        WriteLine($"{typeof(Account).GetProperty("Interest").GetValue(Old)}");
        WriteLine(((Account)Activator.CreateInstance(typeof(Account), "activated")).Describe());
    }
}
