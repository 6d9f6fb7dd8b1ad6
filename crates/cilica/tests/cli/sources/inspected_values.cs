// Values for a debugger to show. `Check` prints an expression with what the compiler makes of it, for the debugger to match.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Text;
using System.Threading;
using static System.Math;

namespace Shop;

enum Color { Red, Green, Blue }
[Flags] enum Access : byte { None = 0, Read = 1, Write = 2 }
struct Point { public int X, Y; public string Label; public void Move(int by) => X += by; }
record Item(string Name, decimal Price);
[DebuggerDisplay("Tag {name,nq} #{name.Length}")] class Tag(string name) { public string Upper => name.ToUpper(); }
class Basket { public virtual string Kind => "basket"; protected int Shelf = 4; public virtual int Size() => 1; }

class Hazards
{
    public int Throws => throw new InvalidOperationException("no");
    public int Locked { get { lock (this) return 5; } }
    public int Spins() { while (true) { } }
    public int Sleeps() { Thread.Sleep(Timeout.Infinite); return 0; }
}

class Cart : Basket
{
    const int Limit = 99;
    static readonly string Owner = "Zoë";
    [ThreadStatic] static int perThread;
    readonly List<Item> items = [new("tea", 3.50m), new("jam", 2m)];
    public string Note { get; set; } = "none";
    public override string Kind => "cart";
    public override int Size() => 2;
    public Item this[string name] => items.First(item => item.Name == name);

    static string Pick(int x) => "int";
    static string Pick(long x) => "long";
    static string Pick(object x) => "object";
    static string Pick(string x, int y = 8, params int[] rest) => $"{x}{y}{rest.Length}";
    static string Show<T>(T value) => $"{value?.GetType().Name}:{value}";
    static void Check<T>(T value, [CallerArgumentExpression(nameof(value))] string text = "") => Console.WriteLine($"{text}\t{Show(value)}");

    public static void Greet(int round)
    {
        Console.WriteLine($"round {round}"); // @greet
    }

    static void Main()
    {
        int changed = 1;
        new Cart().Look(ref changed, 2.5);
        Console.WriteLine($"changed {changed}");
    }

    unsafe void Look<T>(ref int counter, T generic)
    {
        const Color Favorite = Color.Blue;
        perThread = 11;
        int number = -42, zero = 0;
        uint large = 4_000_000_000;
        byte small = 200;
        char letter = 'é';
        double real = 1e21;
        string text = "a\"b\n", nothing = null;
        int? maybe = 5, never = null;
        object boxed = 7L;
        Access access = Access.Read | Access.Write;
        Point point = new() { X = 1, Y = 2, Label = "p" };
        int[] numbers = [3, 1, 2];
        int[,] grid = { { 1, 2 }, { 3, 4 } };
        Point[] points = [point];
        Span<int> span = stackalloc int[] { 8, 9 };
        int* pointer = &zero, wild = (int*)16;
        var many = Enumerable.Range(0, 2500).ToList();
        var stock = new Dictionary<string, int> { ["tea"] = 3, ["jam"] = 0 };
        var set = new HashSet<Color> { Color.Green };
        var query = numbers.Where(n => n > 1);
        var pair = (Count: 1, Word: "one");
        var anonymous = new { Id = 1 };
        var tag = new Tag("new");
        var day = new DateTime(2024, 2, 29);
        var hazards = new Hazards();
        Basket basket = this;
        int captured = 10;
        Func<int, int> add = n =>
        {
            return n + captured + Shelf; // @lambda
        };
        { int elsewhere = 0; }

        Check(number * 2 + 1);
        Check(number / 5 % 3);
        Check(number >> 1);
        Check(number >>> 28);
        Check(large + 1);
        Check(large + number);
        Check(large * large);
        Check(small + small);
        Check((byte)(small + small));
        Check(-large);
        Check(~small);
        Check(1L << 40 | 0xFF);
        Check(letter + 1);
        Check((char)(letter + 1));
        Check(real / 3f);
        Check(1.5f * number);
        Check((int)real);
        Check(zero / 0.0 == zero / 0.0);
        Check(number < 0 && !(large < 5) ? "yes" : "no");
        Check(text + number + null + letter);
        Check(text.Length + text[0]);
        Check(text == "a\"b" + '\n');
        Check(nothing?.Trim().Length ?? -1);
        Check(nothing == null);
        Check(maybe + 1);
        Check(never + 1);
        Check(never.HasValue || maybe.Value > 9);
        Check(never ?? 3);
        Check((long)boxed + 1);
        Check(boxed is long and > 5L);
        Check(boxed as string);
        Check(access & ~Access.Read);
        Check(access.HasFlag(Access.Write));
        Check((int)Favorite);
        Check(Favorite is Color.Red or Color.Blue);
        Check((Color)1);
        Check(point.X + points[0].Y + grid[1, 0] + span[1] + numbers[^1] + many[2499] + *pointer);
        Check(stock["tea"] + stock.Count);
        Check(this["jam"].Price * 1.5m + 1);
        Check(items[0] == new Item("tea", 3.5m));
        Check(items[0].Name.Substring(1).ToUpper());
        Check(numbers.Sum() + many.Skip(3).First() + query.Count());
        Check(string.Join("-", numbers));
        Check(string.Format("{0}{1}{2}{3}", 1, 2, 3, 4));
        Check($"{number,5}|{real:0.0e0}|{{}}");
        Check(Max(number, 2.5) + Math.Abs(number));
        Check(Pick(small) + Pick(large) + Pick(real) + Pick("s") + Pick("s", 1, 2, 3));
        Check(basket.Kind + basket.Size() + base.Kind + base.Size());
        Check(((Cart)basket).Note);
        Check(Owner + Limit + perThread + Cart.Owner);
        Check(day.AddDays(1).Month);
        Check((day - new DateTime(2024, 1, 1)).TotalDays);
        Check(typeof(T).Name + typeof(List<int[]>).Name + default(T) + sizeof(long) + nameof(point.X));
        Check(new StringBuilder("x").Append(1).Append('y').ToString());
        Check(new[] { 1, 2.5 }[0]);
        Check(System.IO.Path.GetExtension(@"a\b.txt"));
        Check(int.MaxValue + counter);
        Check(pair.Count + pair.Word);
        Check(items.Where(item => item.Price > small / 100).Select(item => item.Name + number).First());
        Check(items.Sum(item => item.Price) + stock.Count(entry => entry.Value > 0) + many.Max(n => n % 7));
        Check(numbers.All(n => many.Any(m => m == n * 2)));
        Check(DivRem(7, 2).Remainder);
        Check(anonymous.Id + generic.ToString());
        lock (hazards)
        {
            Console.WriteLine("checked"); // @stop
        }
        Console.WriteLine($"after {number} {text} {point.X} {numbers[1]} {many[3]} {Note} {maybe} {access} {add(1)} {stock["tea"]}");
    }
}
