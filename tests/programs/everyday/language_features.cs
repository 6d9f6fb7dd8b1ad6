// Features of recent C#, and the older ones that lean on the runtime: events, locks, disposal and local async.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

var sensor = new Sensor { Name = "  probe " };
EventHandler<int> log = (sender, value) => Console.WriteLine($"{((Sensor)sender).Name} {value}");
sensor.Changed += log;
sensor.Changed += (_, value) => Console.WriteLine(value switch { < 0 => "cold", >= 0 and < 30 => "mild", _ => "hot" });
sensor.Report(-3);
sensor.Changed -= log;
sensor.Report(31);

Expression tree = new Sum(new Constant(2), new Sum(new Constant(3), new Constant(4)));
Console.WriteLine($"{tree} = {Evaluate(tree)} {tree == (Sum)tree with { }} {((Sum)tree with { Left = new Constant(0) }).Equals(tree)}");
Console.WriteLine($"{"level".IsPalindrome} {new[] { 3, 4 }.Second()} {Describe(1 + 2)} {Startup.HasRun} {((IGreeter)sensor).Greet()}");

var gate = new Lock();
var local = new ThreadLocal<int>(() => 5);
lock (gate) lock (sensor) lock (sensor) Console.WriteLine($"{gate.IsHeldByCurrentThread} {Monitor.IsEntered(sensor)} {Interlocked.Add(ref Sensor.Shared, local.Value)} {++Sensor.PerThread}");

using (var outer = new Scope("outer"))
{
    using var inner = new Scope("inner");
    Console.WriteLine(Length("abc".AsSpan(), span => span.Length));
}

var counters = Enumerable.Range(0, 3).Select(start => (Func<int>)(() => start++)).ToArray();
Console.WriteLine(string.Join(" ", counters.Concat(counters).Select(next => next())));
FormattableString deferred = $"{1.5:F2} and {"more"}";
Console.WriteLine($"{deferred.Format} {deferred.ArgumentCount} {deferred}");

var source = new TaskCompletionSource<int>();
Task<int> pending = AddLater(source.Task);
Console.WriteLine(pending.Status);
source.SetResult(40);
Console.WriteLine(await pending);
await foreach (int square in Squares(3)) Console.Write(square + " ");
try { await Task.FromException(new TimeoutException("late")); }
catch (TimeoutException e) { Console.WriteLine(e.Message); }

static int Evaluate(Expression e) => e switch { Constant(var value) => value, Sum { Left: var l, Right: var r } => Evaluate(l) + Evaluate(r), _ => 0 };
static string Describe(int value, [CallerArgumentExpression(nameof(value))] string text = "") => $"{text}={value}";
static int Length<T>(T value, Func<T, int> measure) where T : allows ref struct => measure(value);
static async Task<int> AddLater(Task<int> first) => await first + await new ValueTask<int>(2);

static async IAsyncEnumerable<int> Squares(int count)
{
    for (int i = 1; i <= count; i++) yield return await Task.FromResult(i * i);
}

abstract record Expression;
record Constant(int Value) : Expression;
record Sum(Expression Left, Expression Right) : Expression;

interface IGreeter
{
    string Name { get; }
    string Greet() => "hello " + Name;
}

class Sensor : IGreeter
{
    public static int Shared;
    [ThreadStatic] public static int PerThread;
    public required string Name { get; init => field = value.Trim(); }
    public event EventHandler<int> Changed;

    [MethodImpl(MethodImplOptions.Synchronized)]
    public void Report(int value) => Changed?.Invoke(this, Monitor.IsEntered(this) ? value : 0);
}

readonly ref struct Scope(string name)
{
    public void Dispose() => Console.WriteLine("leaving " + name);
}

static class Startup
{
    public static bool HasRun;
    [ModuleInitializer] internal static void Run() => HasRun = true;
}

static class Extensions
{
    extension(string text)
    {
        public bool IsPalindrome => text.SequenceEqual(text.Reverse());
    }

    public static T Second<T>(this IReadOnlyList<T> items) => items[1];
}
