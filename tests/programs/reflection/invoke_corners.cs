// The first Invoke of a method and the slow path of a field, with every kind of argument, result and storage.
using System;
using System.Reflection;
using System.Runtime.CompilerServices;

struct Wide { public long A; public string B; public double C; public object D; public byte E; public override string ToString() => $"({A} {B} {C} {D} {E})"; }
struct Counter { public int Count; public Counter(int start) => Count = start; public int Next() => ++Count; }
class Fragile { public static int Value = int.Parse("x"); }

unsafe class Subject
{
    static Wide shared = new() { B = "shared" };
    [ThreadStatic] static Wide perThread;
    static readonly int Fixed = 1;
    static int? maybe;
    int* pointer; Wide? optional;

    static Wide Many(byte a, Wide b, float c, string d, double e, DayOfWeek f, int? g, long h, object i, decimal j) => new() { A = a + h, B = d + b.B + f + g + j, C = c + e, D = i };
    static void Swap(ref Wide left, ref string right, out int? length) { (left.B, right) = (right, left.B); length = right.Length; }
    static ref Wide Shared() => ref shared;
    static ref int Nowhere() => ref Unsafe.NullRef<int>();
    static int* Advance(int* from) => from + 1;
    static int? Half(int value) => value % 2 == 0 ? value / 2 : null;

    const BindingFlags Any = BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.Static | BindingFlags.Instance;
    static object Call(string name, params object[] arguments) => typeof(Subject).GetMethod(name, Any).Invoke(null, arguments);
    static FieldInfo Field(string name) => typeof(Subject).GetField(name, Any);
    static object RoundTrip(string name, object target, object value) { Field(name).SetValue(target, value); return Field(name).GetValue(target); }

    static void Show(Func<object> action)
    {
        try { Console.WriteLine(action() ?? "null"); }
        catch (Exception e) { Console.WriteLine($"{e.GetType().Name} {e.InnerException?.GetType().Name} {e.Message}"); }
    }

    static void Main()
    {
        var wide = new Wide { A = 1, B = "b", C = 2.5, D = 'd', E = 9 };
        Show(() => Call("Many", (byte)1, wide, 2f, "d", 3.5, DayOfWeek.Friday, 7, 8L, wide, 1.25m));
        object[] swapped = [wide, "other", null];
        Show(() => Call("Swap", swapped) ?? string.Join(" ", swapped));
        Show(() => Call("Shared"));
        Show(() => Call("Nowhere"));
        Show(() => (nint)Pointer.Unbox(Call("Advance", Pointer.Box((void*)64, typeof(int*)))));
        Show(() => $"{Call("Half", 8)} {Call("Half", 7) is null}");
        object counter = typeof(Counter).GetConstructor([typeof(int)]).Invoke([4]);
        Show(() => $"{typeof(Counter).GetMethod("Next").Invoke(counter, [])} {((Counter)counter).Count}");
        Show(() => typeof(int?).GetMethod("GetValueOrDefault", []).Invoke(5, []));
        Show(() => typeof(int?).GetConstructor([typeof(int)]).Invoke([6]));
        Show(() => typeof(string).GetConstructor([typeof(char), typeof(int)]).Invoke(['z', 3]));
        Show(() => ((Array)typeof(int[,]).GetConstructors()[1].Invoke([5, 2, -1, 3])).GetUpperBound(1));
        Show(() => typeof(string[,]).GetMethod("Get").Invoke(new[,] { { "a", "b" } }, [0, 1]));
        Show(() => RoundTrip("shared", null, wide));
        Show(() => RoundTrip("perThread", null, wide));
        Show(() => $"{RoundTrip("maybe", null, 3)} {RoundTrip("maybe", null, null) is null} {RoundTrip("optional", new Subject(), wide)}");
        Show(() => (nint)Pointer.Unbox(RoundTrip("pointer", new Subject(), (nint)128)));
        Show(() => RoundTrip("Fixed", null, 2));
        Show(() => typeof(Fragile).GetField("Value").GetValue(null));
        Show(() => { var local = wide; typeof(Wide).GetField("B").SetValueDirect(__makeref(local), "direct"); return $"{local} {typeof(Wide).GetField("C").GetValueDirect(__makeref(local))}"; });
    }
}
