// The kinds of parameter and the options that random signatures do not reach.
using System;
using System.Globalization;
using System.Runtime.InteropServices;
using System.Text;

class Counted : SafeHandle
{
    public Counted() : base(-1, true) { }
    public Counted(nint value) : this() => SetHandle(value);
    public override bool IsInvalid => handle == -1;
    protected override bool ReleaseHandle() { Console.WriteLine($"  released {handle}"); return true; }
    public override string ToString() => $"handle {handle}";
}

class Critical : CriticalHandle
{
    public Critical() : base(-1) { }
    public override bool IsInvalid => true;
    protected override bool ReleaseHandle() => true;
    public override string ToString() => $"critical {handle}";
}

class Loud(string cookie) : ICustomMarshaler
{
    public static ICustomMarshaler GetInstance(string cookie) { Console.WriteLine($"  instance '{cookie}'"); return new Loud(cookie); }
    public nint MarshalManagedToNative(object value) { Console.WriteLine($"  to native {value}"); return ((string)value).Length; }
    public object MarshalNativeToManaged(nint value) { Console.WriteLine($"  to managed {value}"); return cookie + value; }
    public void CleanUpNativeData(nint value) => Console.WriteLine($"  clean native {value}");
    public void CleanUpManagedData(object value) => Console.WriteLine($"  clean managed {value}");
    public int GetNativeDataSize() => -1;
}

class NoInstance : Loud
{
    NoInstance() : base("") { }
    public static new ICustomMarshaler GetInstance(string cookie) => null;
}

[StructLayout(LayoutKind.Sequential)] class Base { public bool Flag = true; }
[StructLayout(LayoutKind.Sequential)] class Derived : Base { public int Extra = 0x11223344; }
[StructLayout(LayoutKind.Sequential)] class Plain { public int Value; }
struct Pair { public int First, Second; }
struct Holder { public Counted Handle; public Critical Other; }
struct Letters { [MarshalAs(UnmanagedType.ByValArray, SizeConst = 4)] public char[] Items; }

static unsafe class Program
{
    const string Library = "parameters";
    const UnmanagedType Custom = UnmanagedType.CustomMarshaler;

    delegate int Probe();
    [UnmanagedFunctionPointer(CallingConvention.Cdecl, SetLastError = true)] delegate int Failing(int error);
    [return: MarshalAs(Custom, MarshalType = "Loud", MarshalCookie = "c")]
    delegate string Relay([MarshalAs(Custom, MarshalType = "Loud", MarshalCookie = "c")] string value,
        [MarshalAs(Custom, MarshalType = "Loud", MarshalCookie = "c")] ref string place);

    [DllImport(Library)] static extern nint identity(Counted handle);
    [DllImport(Library)] static extern nint identity(Critical handle);
    [DllImport(Library)] static extern nint identity(HandleRef handle);
    [DllImport(Library)] static extern nint identity(RuntimeTypeHandle handle);
    [DllImport(Library)] static extern nint identity(Relay relay);
    [DllImport(Library, EntryPoint = "identity")] static extern Counted Open(nint value);
    [DllImport(Library, EntryPoint = "identity")] static extern Critical OpenCritical(nint value);
    [DllImport(Library, EntryPoint = "identity")] static extern byte Narrow(char letter);
    [DllImport(Library, EntryPoint = "identity")] static extern char Widen(nint letter);
    [DllImport(Library, EntryPoint = "identity")] static extern bool AsBool(nint value);
    [DllImport(Library, EntryPoint = "second"), LCIDConversion(1)] static extern int Culture(nint first);
    [DllImport(Library)] static extern void store(ref Counted handle, nint value);
    [DllImport(Library)] static extern void store(ref Critical handle, nint value);
    [DllImport(Library)] static extern void store(ref Holder holder, nint value);
    [DllImport(Library, EntryPoint = "store")] static extern void StoreOut(out Counted handle, nint value);
    [DllImport(Library)] static extern void leave_alone(ref Counted handle);
    [DllImport(Library)] static extern void leave_alone(ref Holder holder);
    [DllImport(Library)] static extern int call(Probe probe, Counted handle);
    [DllImport(Library)] static extern bool is_null([Out] string text);
    [DllImport(Library)] static extern bool is_null(int[] items);
    [DllImport(Library)] static extern bool is_null(bool[] items);
    [DllImport(Library)] static extern bool is_null(ref int value);
    [DllImport(Library)] static extern nint length(string text);
    [DllImport(Library)] static extern string duplicate(string text);
    [DllImport(Library)] static extern void replace_text(ref string text);
    [DllImport(Library)] static extern string dump(char[] letters, int count);
    [DllImport(Library)] static extern string dump(in Letters letters, int count);
    [DllImport(Library)] static extern string dump(Base value, int count);
    [DllImport(Library)] static extern string dump(short[,] items, int count);
    [DllImport(Library)] static extern string dump([MarshalAs(UnmanagedType.LPStruct)] Guid value, int count);
    [DllImport(Library, EntryPoint = "dump")] static extern string DumpAny([MarshalAs(UnmanagedType.AsAny)] object value, int count);
    [DllImport(Library, EntryPoint = "dump")] static extern string DumpAnsiBstr([MarshalAs(UnmanagedType.AnsiBStr)] string value, int count);
    [DllImport(Library, EntryPoint = "fill")] static extern void FillAny([In, Out, MarshalAs(UnmanagedType.AsAny)] object value, int with, int count);
    [DllImport(Library)] static extern void fill([In, Out] ArrayWithOffset items, int with, int count);
    [DllImport(Library)] static extern void fill(Pair[] items, int with, int count);
    [DllImport(Library)] static extern void fill(Plain value, int with, int count);
    [DllImport(Library)] static extern void fill([In, Out] Base value, int with, int count);
    [DllImport(Library)] static extern void copy([Out] char[] to, byte[] from, int count);
    [DllImport(Library)] static extern void squares([MarshalAs(UnmanagedType.LPArray, SizeParamIndex = 1)] out int[] items, out int count);
    [DllImport(Library, EntryPoint = "squares")] static extern void FirstSquare(out int[] items, out int count);
    [DllImport(Library)] static extern void words(out short count, [MarshalAs(UnmanagedType.LPArray, SizeParamIndex = 0)] out string[] items);
    [DllImport(Library)] [return: MarshalAs(UnmanagedType.BStr)] static extern string odd_bstr();
    [DllImport(Library)] static extern string dump_bstr([MarshalAs(UnmanagedType.BStr)] string text);
    [DllImport(Library, SetLastError = true)] static extern int fail_with(int error);
    [DllImport(Library, EntryPoint = "fail_with")] static extern int FailQuietly(int error);
    [DllImport(Library, PreserveSig = false)] static extern nint status(uint code);
    [DllImport(Library, PreserveSig = false, EntryPoint = "status")] static extern Counted StatusWithHandle(uint code);
    [DllImport(Library, PreserveSig = false)] static extern string status_with_text(uint code);
    [DllImport(Library, PreserveSig = false, EntryPoint = "identity")] static extern void Check(uint code);

    [DllImport(Library, EntryPoint = "identity")]
    [return: MarshalAs(Custom, MarshalTypeRef = typeof(Loud), MarshalCookie = "a")]
    static extern string CustomBothWays([MarshalAs(Custom, MarshalTypeRef = typeof(Loud), MarshalCookie = "a")] string value);
    [DllImport(Library, EntryPoint = "store")] static extern void CustomRef([MarshalAs(Custom, MarshalType = "Loud", MarshalCookie = "b")] ref string place, nint value);
    [DllImport(Library, EntryPoint = "store")] static extern void CustomOut([MarshalAs(Custom, MarshalType = "Loud", MarshalCookie = "b")] out string place, nint value);
    [DllImport(Library, EntryPoint = "identity")] static extern nint CustomInOut([In, Out, MarshalAs(Custom, MarshalType = "Loud", MarshalCookie = "b")] string value);
    [DllImport(Library, EntryPoint = "identity")] static extern nint CustomNull([MarshalAs(Custom, MarshalType = "NoInstance")] string value);
    [DllImport(Library, EntryPoint = "identity")] static extern nint CustomWrong([MarshalAs(Custom, MarshalType = "Base")] string value);
    [DllImport(Library, EntryPoint = "identity")] static extern nint CustomMissing([MarshalAs(Custom, MarshalType = "Missing")] string value);

    static void Try(string what, Func<object> action)
    {
        try { Console.WriteLine($"{what}: {action()}"); }
        catch (Exception error) { Console.WriteLine($"{what}: {error.GetType().Name} {error.HResult:x}"); }
    }

    static string Joined<T>(T[] items) => string.Join(",", items);

    static void Main()
    {
        Handles();
        Text();
        Arrays();
        Objects();
        Errors();
        CustomMarshalers();
    }

    static void Handles()
    {
        Counted opened = Open(5), kept = opened;
        Try("lent", () => identity(opened));
        Try("unchanged", () => { leave_alone(ref kept); return kept == opened; });
        Try("changed", () => { store(ref kept, 6); return $"{kept}, {opened}"; });
        kept.Dispose();
        Try("closed during the call", () => call(() => { opened.Dispose(); Console.WriteLine("  disposed"); return 1; }, opened));
        Try("closed", () => identity(opened));
        Try("null", () => identity((Counted)null));
        Try("out", () => { StoreOut(out Counted made, 7); using (made) return made; });
        Critical critical = OpenCritical(8);
        Try("critical", () => { store(ref critical, 9); return $"{critical}, {identity(critical)}"; });
        Try("null critical", () => identity((Critical)null));
        Try("reference", () => identity(new HandleRef(new object(), 10)));
        Try("type", () => identity(typeof(int).TypeHandle) == typeof(int).TypeHandle.Value);
        var holder = new Holder { Handle = new Counted(11), Other = critical };
        Try("field", () => { leave_alone(ref holder); return holder.Handle; });
        Try("changed field", () => { store(ref holder, 12); return holder.Handle; });
        holder.Handle.Dispose();
        Try("null field", () => { holder = default; leave_alone(ref holder); return 0; });
    }

    static void Text()
    {
        foreach (int count in (int[])[0, 84, 85, 86, 255, 256, 5000]) Try($"{count} letters", () => length(new string('€', count)) + length(new string('e', count)));
        Try("returned", () => duplicate("größer") + (duplicate(null) == null));
        Try("replaced", () => { string text = "old"; replace_text(ref text); return text; });
        Try("out by value", () => is_null("text"));
        Try("characters", () => $"{Narrow('A')} {Narrow('é')} {(int)Widen(0x141)} {(int)Widen(0xe9)}");
        Try("booleans", () => $"{AsBool(0x100)} {AsBool((nint)(1L << 32))}");
        Try("odd BSTR", () => { string text = odd_bstr(); return text + " " + dump_bstr(text); });
        Try("narrow BSTR", () => DumpAnsiBstr("aé", 4));
    }

    static void Arrays()
    {
        Try("empty", () => $"{is_null(new int[0])} {is_null(new bool[0])} {is_null((int[])null)} {is_null(ref *(int*)null)}");
        Try("letters", () => dump(['a', 'é', 'b'], 4));
        Try("letters back", () => { var letters = new char[3]; copy(letters, "éb"u8.ToArray(), 3); return Joined(Array.ConvertAll(letters, it => (int)it)); });
        Try("long field", () => dump(new Letters { Items = [.. "abcdef"] }, 4));
        Try("short field", () => dump(new Letters { Items = ['a'] }, 4));
        Try("null field", () => dump(new Letters(), 4));
        Try("two ranks", () => dump(new short[,] { { 1, 2 }, { 3, 4 } }, 8));
        Try("offset", () => { var bytes = new byte[4]; fill(new ArrayWithOffset(bytes, 1), 9, 2); return Joined(bytes); });
        Try("structs", () => { var pairs = new Pair[1]; fill(pairs, 1, 1); return pairs[0].First; });
        Try("counted", () => { squares(out int[] items, out _); return Joined(items); });
        Try("uncounted", () => { FirstSquare(out int[] items, out _); return Joined(items); });
        Try("words", () => { words(out _, out string[] items); return Joined(items); });
    }

    static void Objects()
    {
        Try("guid", () => dump(new Guid("00010203-0405-0607-0809-0a0b0c0d0e0f"), 16));
        Try("pinned", () => { var plain = new Plain(); fill(plain, 1, 2); return plain.Value; });
        Try("derived", () => dump(new Derived(), 8));
        Try("derived back", () => { var derived = new Derived(); fill(derived, 0, 6); return $"{derived.Flag} {derived.Extra:x}"; });
        foreach (object any in (object[])["text", new[] { true }, new short[] { 1, 2 }, "abcd".ToCharArray(), 0x01020304, new Base(), new StringBuilder("four"), new object(), new string[1]])
            Try($"any {any.GetType().Name}", () => DumpAny(any, 4));
        Try("any back", () =>
        {
            (int[] numbers, bool[] flags, char[] letters, Plain plain) = (new int[1], new bool[2], new char[2], new Plain());
            foreach (object any in (object[])[numbers, flags, letters, plain]) FillAny(any, 'a', 2);
            return $"{Joined(numbers)} {Joined(flags)} {Joined(letters)} {plain.Value}";
        });
    }

    static void Errors()
    {
        Try("errno", () => { fail_with(13); FailQuietly(2); return Marshal.GetLastPInvokeError(); });
        Try("cleared", () => { FailQuietly(2); fail_with(0); return Marshal.GetLastPInvokeError(); });
        nint function = NativeLibrary.GetExport(NativeLibrary.Load(Library, typeof(Program).Assembly, null), "fail_with");
        Try("delegate", () => { Marshal.GetDelegateForFunctionPointer<Failing>(function)(17); return Marshal.GetLastPInvokeError(); });
        foreach (uint code in (uint[])[0, 1, 0x80070057, 0x80004005, 0x80131509, 0x80070002])
            Try($"status {code:x}", () => $"{status(code)} {status_with_text(code)}");
        Try("status with handle", () => { using (Counted handle = StatusWithHandle(0)) return handle; });
        Try("status alone", () => { Check(0x8007000E); return 0; });
        CultureInfo.CurrentCulture = CultureInfo.InvariantCulture;
        Try("culture", () => Culture(0));
    }

    static void CustomMarshalers()
    {
        Try("custom", () => CustomBothWays("abc"));
        Try("custom null", () => CustomBothWays(null));
        Try("custom ref", () => { string text = "ab"; CustomRef(ref text, 4); return text; });
        Try("custom out", () => { CustomOut(out string text, 5); return text; });
        Try("custom in and out", () => CustomInOut("abcd"));
        Relay relay = (string value, ref string place) => { Console.WriteLine($"  called {value} {place}"); place = "longer"; return "r"; };
        Try("custom callback", () => { nint place = 3; return ((delegate* unmanaged<nint, nint*, nint>)identity(relay))(2, &place) + 10 * place; });
        GC.KeepAlive(relay);
        Try("no instance", () => CustomNull(""));
        Try("no interface", () => CustomWrong(""));
        Try("no type", () => CustomMissing(""));
    }
}
