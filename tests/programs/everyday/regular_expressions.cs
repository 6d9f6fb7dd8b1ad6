// Regular expressions as most programs use them: interpreted, compiled and through the static methods.
using System;
using System.Linq;
using System.Text.RegularExpressions;

const string Log = "2024-01-05 WARN disk 91% full\n2024-01-06 INFO user=ada@example.org logged in\n2024-02-11 ERROR (retry (2 of 3)) failed failed";

foreach (RegexOptions engine in new[] { RegexOptions.None, RegexOptions.Compiled })
{
    var entry = new Regex(@"^(?<date>\d{4}(?:-\d\d){2}) (?<level>WARN|INFO|ERROR) (?<text>.*?)$", engine | RegexOptions.Multiline);
    foreach (Match match in entry.Matches(Log))
        Console.WriteLine($"{match.Index} {match.Groups["level"]} {match.Groups["date"].Value[5..]} {match.Groups["text"].Length}");
    Console.WriteLine(Regex.Replace(Log, @"(\d+)-(\d+)-(\d+)", "$3/$2/$1", engine).Split('\n')[2]);
    Console.WriteLine(Regex.Replace("a1 b22 c333", @"(?<=[a-z])\d+", m => (int.Parse(m.Value) * 2).ToString(), engine));
    Console.WriteLine(Regex.Match(Log, @"\b(\w+) \1\b", engine) + " | " + Regex.Match(Log, @"[\w.]+@[\w.]+", engine));
    Console.WriteLine(Regex.Match(Log, @"\((?>[^()]+|(?<open>\()|(?<-open>\)))*(?(open)(?!))\)", engine));
    Console.WriteLine(string.Join("|", Regex.Split("one, two;three", @"\s*[,;]\s*", engine)) + " " + Regex.Count(Log, "error|warn", engine | RegexOptions.IgnoreCase));
}
Console.WriteLine(new Regex("(a|b)*abb", RegexOptions.NonBacktracking).Match("xxababbx").Value + " " + Regex.Escape("1+1 (two)"));
try { _ = new Regex("(unclosed"); }
catch (RegexParseException e) { Console.WriteLine(e.Message); }
