// What programs print about exceptions: messages, inner exceptions and stack traces.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.ExceptionServices;

static class Program
{
    class AccountException(string message, Exception inner) : Exception(message, inner);

    class Store<T>
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        public Store(int size) => ArgumentOutOfRangeException.ThrowIfNegative(size);

        [MethodImpl(MethodImplOptions.NoInlining)]
        public U Load<U>(T key, ref int attempts, List<U>[] sources) => throw new KeyNotFoundException($"no {key} after {++attempts}");
    }

    class Broken { public static readonly int Value = int.Parse("x"); }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Withdraw()
    {
        int attempts = 0;
        try { new Store<string>(1).Load<int>("key", ref attempts, null); }
        catch (KeyNotFoundException e) { throw new AccountException("cannot withdraw", e) { Data = { ["attempts"] = attempts } }; }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Rethrow()
    {
        try { Withdraw(); }
        catch { throw; }
    }

    static IEnumerable<int> Numbers()
    {
        yield return 1;
        throw new InvalidOperationException("ran dry");
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static Exception Catch(Action action)
    {
        try { action(); }
        catch (Exception e) { return e; }
        return null;
    }

    // Lambdas and library frames may be inlined, and only a debug build has line numbers.
    static void Print(Exception error)
    {
        var lines = error.ToString().Split('\n').Where(line => !line.Contains("at System.") && !line.Contains("<Main>"));
        foreach (string line in lines) Console.WriteLine(line.Split(" in /")[0]);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static string Caller() => new StackTrace().GetFrame(1).GetMethod().Name;

    static void Main()
    {
        Exception first = Catch(Rethrow);
        Print(first);
        Console.WriteLine($"{first.Data["attempts"]} {first.TargetSite} {first.Source} {first.GetBaseException().TargetSite.DeclaringType} {first.HResult:x}");
        Print(Catch(() => ExceptionDispatchInfo.Capture(first.InnerException).Throw()));
        Print(Catch(() => new Store<int>(-1)));
        Print(new AggregateException(new TimeoutException(), new AggregateException(new NotSupportedException("inner"))).Flatten());
        Console.WriteLine(Caller());

        object text = "text", nothing = null, number = 1;
        int zero = 0;
        object[] strings = new string[1];
        Action[] faults =
        [
            () => Numbers().ToList(), () => nothing.ToString(), () => _ = (int)text, () => _ = (long)number, () => _ = (int)nothing,
            () => _ = (List<int>)text, () => _ = (IComparer<string>[])text, () => _ = 1 / zero, () => _ = int.MinValue / (zero - 1),
            () => _ = strings[1], () => strings[0] = 1, () => _ = new int[zero - 1], () => _ = checked((byte)(zero - 1)), () => throw null,
            () => _ = ((int?)nothing).Value, () => _ = zero switch { 1 => 1 }, () => _ = Broken.Value, () => _ = Broken.Value,
            () => _ = new long[int.MaxValue - zero], () => Array.Copy(new[] { text }, new int[1], 1), () => Activator.CreateInstance<string>(),
            () => Type.GetType("No.Such.Type", true), () => System.Threading.Monitor.Exit(text),
        ];
        foreach (Exception error in faults.Select(Catch))
            Console.WriteLine($"{error.GetType().FullName}: {error.Message} {error.InnerException?.GetType().Name}");
    }
}
