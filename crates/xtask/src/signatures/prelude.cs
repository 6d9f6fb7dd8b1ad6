// The managed half of the basic kinds. The generated ones follow.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text;
using static Prelude;

enum Colour : short { }

delegate int Step(int value);

static class Prelude
{
    [DllImport("generated")] static extern nint take_notes(ulong seed);

    static readonly nint Library = NativeLibrary.Load("generated", typeof(Prelude).Assembly, null);
    static readonly StringBuilder Notes = new();
    static readonly Step[] Steps = [null, value => value + 1, value => -value];
    static readonly string[] Texts = [null, "", "managed", "naïve ☃ 𝄞", "lone \ud800", "a\0b"];
    static ulong state;
    static int functions;

    // The command line names functions to leave out. A name is printed first, in case the function crashes.
    public static void Run(string name, Action test)
    {
        state = (ulong)++functions;
        if (Array.IndexOf(Environment.GetCommandLineArgs(), name) >= 0) return;
        Console.Write(name);
        Notes.Clear();
        for (int round = 0; round < 2; round++)
        {
            take_notes(Next());
            try { test(); }
            catch (Exception error) { Notes.Append(" threw ").Append(error.GetType().Name); }
            Notes.Append(" | C:").Append(Marshal.PtrToStringUTF8(take_notes(0))).Append(" |");
        }
        Console.WriteLine(Notes.ToString());
    }

    public static nint Export(string name) => NativeLibrary.GetExport(Library, name);

    public static ulong Next()
    {
        state = state * 6364136223846793005 + 1442695040888963407;
        return state ^ state >> 29;
    }

    public static double Real() => (int)Next() / 16.0;
    public static char Letter() => (char)('A' + Next() % 26);
    public static string NewText() => Texts[Next() % (ulong)Texts.Length];
    public static string NewWord() => Next() % 8 == 0 ? null : "characters"[(int)(Next() % 11)..];
    public static Step NewStep() => Steps[Next() % 3];
    public static DateTime NewDate() => new DateTime(1990, 1, 1).AddSeconds(Next() % 2_000_000_000);
    public static decimal NewDecimal() => new((int)Next(), (int)Next(), (int)Next(), Next() % 2 == 0, (byte)(Next() % 9));
    public static Guid NewGuid() => Unsafe.BitCast<UInt128, Guid>(new UInt128(Next(), Next()));

    public static T[] NewArray<T>(int count, Func<T> make)
    {
        var items = new T[count];
        for (int i = 0; i < count; i++) items[i] = make();
        return items;
    }

    public static void Show(object value) => Notes.Append(' ').Append(Text(value));

    public static string Text(object value)
    {
        switch (value)
        {
            case null: return "null";
            case bool flag: return Unsafe.BitCast<bool, byte>(flag).ToString();
            // Stock .NET hands a callback a ushort[] where it declares a char[].
            case char letter: return ((ushort)letter).ToString();
            case float real: return BitConverter.SingleToInt32Bits(real).ToString("x");
            case double real: return BitConverter.DoubleToInt64Bits(real).ToString("x");
            case Colour colour: return ((short)colour).ToString();
            case DateTime date: return date.Ticks.ToString();
            case Step step: return "step " + step(7);
            case string text: return '"' + Convert.ToHexString(MemoryMarshal.AsBytes(text.AsSpan())) + '"';
            case StringBuilder builder: return Text(builder.ToString()) + builder.Capacity;
            case Array array:
                string items = "[";
                foreach (object item in array) items += " " + Text(item);
                return items + " ]";
            default: return value.ToString();
        }
    }
}

