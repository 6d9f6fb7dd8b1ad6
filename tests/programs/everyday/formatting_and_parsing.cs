// Numbers, dates, enums and text, formatted and parsed.
using System;
using System.Buffers.Text;
using System.Globalization;
using System.Net;
using System.Text;

Console.WriteLine($"{1234567.891:N2}|{0.256:P1}|{255:X4}|{-5:D3}|{1e21:E3}|{42:B8}|{12.5m:C}|{0.1 + 0.2:R}|{1f / 3}|{(Half)1.5}|{-0.0}|{7,5}|{"ab",-5}|");
Console.WriteLine(string.Format("{0:#,##0.00;(#,##0.00);zero} {1:000-0000} {2} {{}} {3,8:F3}", -1234.5, 5551234, null, MathF.PI));
Console.WriteLine($"{double.MaxValue} {double.Epsilon} {float.MinValue} {long.MinValue} {ulong.MaxValue:N0} {Int128.MaxValue} {(nint)(-1):x}");
Console.WriteLine($"{double.Parse("1.7976931348623157e308")} {float.Parse("0.1")} {int.Parse(" -1,234 ", NumberStyles.Any)} {long.Parse("ff", NumberStyles.HexNumber)} {Convert.ToInt32("101", 2)}");
Console.WriteLine($"{int.TryParse("2147483648", out _)} {bool.Parse("TRUE")} {Convert.ChangeType("12.5", typeof(decimal))} {Convert.ToInt32(2.5)} {Convert.ToString(-1, 16)}");
Console.WriteLine(12345.678.ToString("N1", new NumberFormatInfo { NumberGroupSeparator = ".", NumberDecimalSeparator = "," }));

var moment = new DateTime(2024, 2, 29, 13, 5, 9, 123, DateTimeKind.Utc);
Console.WriteLine($"{moment} | {moment:O} | {moment:R} | {moment:dddd d MMMM yyyy h:mm tt} | {moment.AddYears(1):d} | {moment.DayOfYear} | {ISOWeek.GetWeekOfYear(moment)}");
Console.WriteLine($"{moment - DateTime.UnixEpoch} | {TimeSpan.Parse("1.02:03:04.5").TotalMinutes} | {new DateTimeOffset(moment).ToOffset(TimeSpan.FromHours(5.5)):O} | {moment.ToLocalTime():s}");
Console.WriteLine($"{DateTime.Parse("March 5, 2021 7:30 PM"):u} | {DateOnly.ParseExact("20200131", "yyyyMMdd").AddMonths(1)} | {new TimeOnly(23, 30).AddHours(1)} | {DateTime.Now.Year > 2000}");

Console.WriteLine($"{Access.Read | Access.Run} {(Access)8} {Access.Write:D} {Access.Run:X} {Enum.Parse<Access>("write, read", true)} {Enum.IsDefined(Access.All)} {Access.All.HasFlag(Access.Run)}");
Console.WriteLine($"{string.Join(",", Enum.GetValues<Access>())} {Enum.GetNames(typeof(DayOfWeek))[3]} {Enum.GetUnderlyingType(typeof(Access))} {Enum.ToObject(typeof(Access), 3)} {Enum.GetValues(typeof(Access)).GetType()}");

var guid = Guid.Parse("0f8fad5b-d9cb-469f-a165-70867728950e");
Console.WriteLine($"{guid:B} {Convert.ToBase64String(guid.ToByteArray())} {Convert.ToHexString(Encoding.Unicode.GetBytes("é€"))} {Guid.NewGuid() == guid} {new Version("1.2.3") < new Version(1, 10)}");
var uri = new Uri(new Uri("https://example.org/a/b?q=1"), "../c d?x=é#top");
Console.WriteLine($"{uri.AbsoluteUri} {uri.Port} {WebUtility.HtmlEncode("<a&b>")} {Uri.EscapeDataString("1+1=2")}");

Span<byte> utf8 = stackalloc byte[32];
Console.WriteLine(Utf8Formatter.TryFormat(3.25, utf8, out int written) + Encoding.UTF8.GetString(utf8[..written]));
var builder = new StringBuilder().Append('=', 3).AppendFormat("{0:F1}", 2.25).AppendJoin('/', 1, "b", 3m).Insert(0, true).Replace("=", "<>").Append($" {guid.Version,3}");
for (int i = 0; i < 3000; i++) builder.Append(i);
Console.WriteLine($"{builder.Length} {builder.Remove(30, 9000)[40]} {builder.ToString(0, 45)}");

string text = "  The Quick brown fox; naïve ÉCOLE 😀  ";
Console.WriteLine($"{text.Trim().ToUpper()}|{text.ToLowerInvariant().IndexOf("école", StringComparison.Ordinal)}|{text.IndexOf("fox")}|{text.Contains("QUICK", StringComparison.OrdinalIgnoreCase)}|{new StringInfo(text).LengthInTextElements}");
Console.WriteLine(string.Join("_", text.Split([' ', ';'], StringSplitOptions.RemoveEmptyEntries)) + "x".PadLeft(3, '.') + string.Create(3, 'a', (span, c) => span.Fill(c)));
Console.WriteLine($"{Math.Sign(string.Compare("apple", "Banana", true))} {string.CompareOrdinal("a", "B")} {(object)string.Intern(new string("fox")) == (object)"fox"} {new Money(3)}");

foreach (Action bad in new Action[] { () => int.Parse("1x"), () => byte.Parse("256"), () => string.Format("{1}", 0), () => "abc".Substring(4), () => new DateTime(2023, 2, 29), () => Enum.Parse<Access>("Fly") })
{
    try { bad(); }
    catch (Exception e) { Console.WriteLine($"{e.GetType().Name}: {e.Message}"); }
}

[Flags] enum Access : byte { None, Read = 1, Write = 2, Run = 4, All = 7 }

readonly struct Money(int amount) : IFormattable
{
    public string ToString(string format, IFormatProvider provider) => amount + " coins";
}
