// Everything that reflection says about a spread of types, down to modifiers, defaults and attributes.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Runtime.InteropServices;

enum Shade : sbyte { Dark = -1, Light = 1 }
[AttributeUsage(AttributeTargets.All, AllowMultiple = true, Inherited = false)]
class NoteAttribute(object value, Shade shade, params Type[] types) : Attribute
{
    public object Any; public long[] Numbers { get; set; }
    public override string ToString() => $"Note({Program.Text(value)} {shade} {Program.Text(types)} {Program.Text(Any)} {Program.Text(Numbers)})";
}
class TagAttribute<T>(T value) : Attribute { public override string ToString() => $"Tag({value})"; }

interface IShape<in T> where T : class { static abstract int Sides { get; } void Draw(T on); string Name => "shape"; }
abstract class Animal { public abstract Animal Clone(); public virtual int Legs { get; protected set; } public event Action Fed; protected internal const string Kind = "animal"; }

[Note(Shade.Dark, Shade.Light, typeof(List<int[]>), null, Any = new object[] { 1.5, "two", typeof(Dog<>) }, Numbers = [1, 2]), Note(null, 0), Tag<char>('x')]
unsafe class Dog<T> : Animal, IShape<object> where T : struct, IComparable<T>
{
    public static volatile int Count; [ThreadStatic] static T perThread; readonly delegate* unmanaged[Cdecl]<in int, void> callback; T[,] grid;
    public static int Sides => 4;
    public override Dog<T> Clone() => this;
    public override int Legs => 4;
    public T this[int row] { get => default; init { } }
    void IShape<object>.Draw(object on) { }
    public U Fetch<U>([Optional] in T thing, [MarshalAs(UnmanagedType.LPArray, SizeConst = 3)] int[] path = null, Shade shade = Shade.Dark, decimal far = 1.5m, string say = "") where U : Animal, new()
    {
        try { fixed (int* first = path) return new U(); } catch (InvalidCastException) when (far > 1) { return null; } finally { Count++; }
    }
    protected class Puppy { }
}
[StructLayout(LayoutKind.Explicit, Size = 24, Pack = 2)] struct Overlay { [FieldOffset(4)] public int A; [FieldOffset(4)] public float B; }

static class Program
{
    [DllImport("libc", EntryPoint = "abs", SetLastError = true)] static extern int Absolute(int value);
    const BindingFlags All = BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.Instance | BindingFlags.Static;

    public static string Text(object value) => value is Array array ? $"[{string.Join(", ", array.Cast<object>().Select(Text))}]" : value?.ToString() ?? "null";
    static string Notes(ICustomAttributeProvider member) => Text(member.GetCustomAttributes(inherit: true));

    static string Describe(ParameterInfo p) =>
        $"{p.Position} {p} {p.Attributes} ={Text(p.DefaultValue)} {Text(p.GetRequiredCustomModifiers())} {Notes(p)} {p.GetCustomAttribute<MarshalAsAttribute>()?.SizeConst}";

    static string Describe(MethodBody body) => body == null ? "no body"
        : $"{Text(body.LocalVariables.Take(3).ToArray())} {Text(body.ExceptionHandlingClauses.Select(clause => clause.Flags).ToArray())}";

    static string Describe(MemberInfo member) => member switch
    {
        MethodInfo m => $"{m.Attributes} base {m.GetBaseDefinition().DeclaringType} {m.CallingConvention} {Text(m.GetGenericArguments())} {Text(m.GetParameters().Prepend(m.ReturnParameter).Select(Describe).ToArray())}"
            + (m.Module == typeof(Program).Module ? Describe(m.GetMethodBody()) : ""),
        FieldInfo f => $"{f.Attributes} {Text(f.GetRequiredCustomModifiers())} {(f.IsLiteral ? f.GetRawConstantValue() : "")}"
            + (f.FieldType.IsFunctionPointer ? Text(f.GetModifiedFieldType().GetFunctionPointerCallingConventions()) + Text(f.GetModifiedFieldType().GetFunctionPointerParameterTypes()[0].GetRequiredCustomModifiers()) : ""),
        PropertyInfo p => Text(p.GetAccessors(nonPublic: true)),
        EventInfo e => $"{e.AddMethod}",
        ConstructorInfo c => $"{c.Attributes}",
        _ => "",
    };

    static void Survey(Type type)
    {
        Console.WriteLine($"== {type} {type.Name} {type.Namespace} {type.FullName?.Length > 0} {type.Attributes} : {type.BaseType} in {type.DeclaringType} visible={type.IsVisible} {Notes(type)}");
        Console.WriteLine($"{Text(type.GetInterfaces())} {Text(type.GetGenericArguments())} {type.StructLayoutAttribute?.Size} {(type.IsGenericParameter ? Text(type.GetGenericParameterConstraints()) + type.GenericParameterAttributes + type.DeclaringMethod : "")}");
        foreach (var member in type.GetMembers(All).Where(member => member.DeclaringType.Assembly == typeof(Program).Assembly || member.DeclaringType.IsArray))
            Console.WriteLine($"  {member.MemberType} {member} of {member.DeclaringType} {Notes(member)} {Describe(member)}");
        foreach (var map in type.GetInterfaces().Where(it => it.Assembly == typeof(Program).Assembly && type.IsClass).Select(type.GetInterfaceMap))
            Console.WriteLine($"  {Text(map.InterfaceMethods)} -> {Text(map.TargetMethods)}");
    }

    static unsafe void Main()
    {
        var parameters = typeof(Dog<>).GetGenericArguments().Concat(typeof(Dog<>).GetMethod("Fetch").GetGenericArguments());
        Type[] types = [typeof(Dog<>), typeof(Dog<int>), typeof(IShape<>), typeof(Shade), typeof(Overlay), typeof(int[,]), typeof(Shade[][]), typeof(int*), typeof(delegate*<int, void>), typeof(int).MakeByRefType()];
        foreach (var type in types.Concat(parameters)) Survey(type);
        var import = typeof(Program).GetMethod(nameof(Absolute), All).GetCustomAttribute<DllImportAttribute>();
        Console.WriteLine($"{import.Value} {import.EntryPoint} {import.SetLastError}");
    }
}
