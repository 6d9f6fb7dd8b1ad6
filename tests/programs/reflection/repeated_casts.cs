// Reflection's casts give the same answers before and after they start being cached.
using System;
using System.Collections.Generic;
using System.Linq;

Type[] types = [typeof(int), typeof(int?), typeof(uint[]), typeof(int[]), typeof(string[]), typeof(object), typeof(IComparable), typeof(IEnumerable<object>), typeof(List<string>), typeof(int*), typeof(DayOfWeek), typeof(Enum)];
object[] values = [1, new int[1], new[] { "a" }, new List<string>(), DayOfWeek.Monday];
var answers = new HashSet<string>();
for (int round = 0; round < 20; round++)
    answers.Add(string.Join("\n", types.Select(to =>
        $"{to.Name,-14} {string.Concat(types.Select(from => to.IsAssignableFrom(from) ? 'x' : '.'))} {string.Concat(values.Select(value => to.IsInstanceOfType(value) ? 'x' : '.'))}")));
foreach (string answer in answers) Console.WriteLine(answer);
