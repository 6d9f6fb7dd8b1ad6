// The operators of LINQ, over arrays, lists, ranges and iterators, including those with vectorized paths.
using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;

var people = new List<Person> { new("Ada", 36, "London"), new("Alan", 41, "London"), new("Grace", 85, "New York"), new("Edsger", 72, "Nuenen"), new("Barbara", 41, "New York") };
var cities = new[] { new { Name = "London", Country = "UK" }, new { Name = "New York", Country = "US" }, new { Name = "Paris", Country = "FR" } };

Show(from p in people join c in cities on p.City equals c.Name orderby c.Country descending, p.Age, p.Name select new { p.Name, c.Country });
Show(from c in cities join p in people on c.Name equals p.City into g let n = g.Count() select (c.Name, n));
Show(people.GroupBy(p => p.Age / 10, (decade, g) => $"{decade}0s:{g.Average(p => p.Age)}"));
Show(people.ToLookup(p => p.Name[0]).Select(g => g.Key + "=" + g.Count()));
Show(people.CountBy(p => p.City));
Show(people.AggregateBy(p => p.City, 0L, (sum, p) => sum + p.Age));
Show(people.LeftJoin(cities, p => p.City, c => c.Name, (p, c) => c?.Country ?? "-"));
Show(people.SelectMany(p => p.Name.Take(2), (p, c) => char.ToUpperInvariant(c)).Distinct().Order());
Show(Enumerable.Range(1, 11).Chunk(4).Select(c => c.Sum()));
Show(Enumerable.Range(0, 6).Zip(people, cities.Reverse()).Select(t => $"{t.First}{t.Second.Name}{t.Third.Country}"));
Show(Fibonacci().SkipWhile(n => n < 10).TakeWhile(n => n < 1000).Where((_, i) => i % 2 == 0).Prepend(-1).Append(0));
Show(Fibonacci().Take(12).Take(^5..^1).Index());
Show(new ArrayList { 1, "two", 3.0, null, 'c', 6 }.OfType<IConvertible>().Select(c => c.GetTypeCode()));
Show(new[] { 1, 2, 3, 4 }.Union([4, 5]).Except([2]).Intersect(Enumerable.Repeat(5, 3).Concat([1])));
Console.WriteLine($"{people.MaxBy(p => p.Age)} {people.MinBy(p => p.Name, StringComparer.Ordinal)} {people.Any(p => p.Age > 90)}");

int[] numbers = Enumerable.Range(0, 1000).Select(i => i * 7919 % 1009 - 500).ToArray();
Console.WriteLine($"{numbers.Sum()} {numbers.Min()} {numbers.Max()} {numbers.Average()} {numbers.Contains(17)} {numbers.Select(n => (long)n).ToList().Sum()}");
Console.WriteLine($"{numbers.Select(n => n / 3.0).Max()} {numbers.Select(n => (decimal?)n / 8).Sum()} {numbers.Select(n => (byte)n).ToArray().Max()}");
Console.WriteLine($"{numbers.OrderDescending().ElementAt(10)} {numbers.OrderBy(Math.Abs).Skip(5).First()} {numbers.SequenceEqual(numbers.ToList())}");
Console.WriteLine(cities[0].Equals(new { Name = "London", Country = "UK" }));

Fails(() => new[] { int.MaxValue, 1 }.Sum());
Fails(() => Enumerable.Empty<int>().First());
Fails(() => people.Single(p => p.Age == 41));
Fails(() => people.ToDictionary(p => p.City));
Fails(() => new object[] { 1, "x" }.Cast<int>().ToList());
Fails(() => people.Select(p => { people.Add(p); return p; }).Where(p => p.Age > 0).Zip(people).Count());
Fails(() => new[] { new object(), new object() }.Order().ToList());

static IEnumerable<long> Fibonacci()
{
    try { for (var (a, b) = (0L, 1L); ; (a, b) = (b, a + b)) yield return a; }
    finally { Console.Write("(disposed) "); }
}

static void Show<T>(IEnumerable<T> items) => Console.WriteLine(string.Join(" | ", items));

static void Fails(Func<object> action)
{
    try { Console.WriteLine(action()); }
    catch (Exception e) { Console.WriteLine($"{e.GetType()}: {e.Message}"); }
}

record Person(string Name, int Age, string City);
