// A library for hosts to call.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.InteropServices;
using System.Threading;

namespace Shop;

public enum Size { Small = 1, Large = 3 }

public record struct Point(int X, int Y);

public class Order(string customer)
{
    public static int Count;
    public string Customer = customer;
    public List<decimal> Prices { get; } = [];
    public Size Size { get; set; } = Size.Large;
    public event Action<string> Changed;

    public void Add(int price) => Add((double)price);

    public void Add(double price, int times = 1)
    {
        Prices.AddRange(Enumerable.Repeat((decimal)price, times));
        Changed?.Invoke($"{Customer} owes {Total()}");
    }

    public virtual double Total() => (double)Prices.Sum();
}

public static unsafe class Tools
{
    [ThreadStatic] static int calls;

    public static int Add(int left, int right) => left + right;
    public static double Mix(sbyte a, float b, ushort c, double d, long e, bool f, byte g, Size h) => a + b + c + d + e + (f ? 1 : 0) + g + (int)h;
    public static long Spill(int a, int b, int c, int d, int e, int f, short g, long h) => a + b + c + d + e + f + g + h;
    public static string Greet(string name) => name == "" ? null : $"¡Hola, {name}!";
    public static int Length(string text) => text.Length;
    public static double TotalOf(Order order) => order.Total();
    public static int CountCall() => ++calls;
    public static int Fail(string message) => throw new InvalidOperationException(message, new TimeoutException());
    public static Point Move(Func<Point, long, Point> move) => move(new Point(1, 2), 10);

    public static string Try(Func<string, string> work)
    {
        try { return work("given"); }
        catch (Exception error) { return "caught " + error.Message; }
    }

    public static int OnAnotherThread(Func<int> work)
    {
        int result = 0;
        var thread = new Thread(() => result = work());
        thread.Start();
        thread.Join();
        return result;
    }

    public static int Churn(int count)
    {
        var kept = new object[1000];
        for (int index = 0; index < count; index++) kept[index % kept.Length] = new int[index % 50];
        return kept.Length;
    }

    [UnmanagedCallersOnly]
    public static int Divide(int left, int right) => left / right;

    public static int CallOut(nint function, int argument) => ((delegate* unmanaged<int, int>)function)(argument);

    static void Main() { }
}
