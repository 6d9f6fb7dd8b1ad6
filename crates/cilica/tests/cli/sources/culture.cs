// Shows whether ICU is loaded, before and after the first comparison that needs it.
using System;
using System.Globalization;
using System.IO;

static bool HasIcu() => File.ReadAllText("/proc/self/maps").Contains("libicu");

Console.WriteLine("at first");
Console.WriteLine(HasIcu());
Console.WriteLine(new CultureInfo("de-DE").CompareInfo.Compare("\u00e4", "b") < 0);
Console.WriteLine(HasIcu());
