// Runs a spread of ordinary library code once.
using System;
using System.Collections.Generic;
using System.Globalization;
using System.Linq;
using System.Text;

record Order(int Id, string Customer, decimal Amount, DateTime Placed);

static class Program
{
    static void Main()
    {
        var orders = new List<Order>();
        for (int i = 0; i < 12; i++)
            orders.Add(new Order(i, "customer " + i % 4, 10.5m * i, new DateTime(2020, 1 + i, 1)));

        var report = new StringBuilder();
        foreach (var group in orders.Where(o => o.Id > 0).GroupBy(o => o.Customer).OrderByDescending(g => g.Sum(o => o.Amount)))
            report.AppendLine($"{group.Key,-12} {group.Average(o => o.Amount):F2} {group.Max(o => o.Placed):yyyy-MM-dd}");

        var words = new SortedDictionary<string, int>(StringComparer.Ordinal);
        foreach (string word in report.ToString().Split([' ', '\n'], StringSplitOptions.RemoveEmptyEntries))
            words[word] = words.GetValueOrDefault(word) + 1;

        var queue = new PriorityQueue<string, double>();
        foreach (var (word, count) in words)
            queue.Enqueue(word, double.TryParse(word, CultureInfo.InvariantCulture, out double value) ? value : Math.Sqrt(count));

        Console.Write(report);
        Console.WriteLine($"{queue.Dequeue()} {orders.Distinct().Count()} {orders[3]} {orders[3].Placed.DayOfWeek}");
    }
}
