// Prints what the stock runtime makes of every type in some assemblies and of the awkward ones below.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;

struct Empty { }
struct Three { byte a, b, c; }
struct Padded { byte a; long b; short c; }
struct WithReference { byte a; string b; Three c; int d; object e; }
struct WithAuto { byte a; DateTime b; byte c; (byte, int) d; }
struct WithWide { byte a; Int128 b; Vector256<int> c; Vector64<int> d; }
struct WideAndReference { object a; Int128 b; }
[StructLayout(LayoutKind.Auto)] struct AutoSmall { byte a; short b; }
[StructLayout(LayoutKind.Auto)] struct AutoInts { int a, b, c; }
[StructLayout(LayoutKind.Auto)] struct AutoNested { Three a, b, c; }
[StructLayout(LayoutKind.Auto)] struct AutoWide { byte a; Int128 b; }
[StructLayout(LayoutKind.Sequential, Pack = 1)] struct Packed { byte a; long b; Padded c; }
[StructLayout(LayoutKind.Sequential, Pack = 2, Size = 21)] struct Sized { byte a; int b; }
[StructLayout(LayoutKind.Sequential, Size = 2)] struct Undersized { long a; byte b; }
[StructLayout(LayoutKind.Sequential, Size = 64)] struct SizedWithReference { object a; byte b; }
[StructLayout(LayoutKind.Explicit)] struct Union { [FieldOffset(0)] double a; [FieldOffset(0)] int b; [FieldOffset(9)] byte c; }
[StructLayout(LayoutKind.Explicit)] struct References { [FieldOffset(8)] string a; [FieldOffset(8)] object b; [FieldOffset(16)] byte c; }
[StructLayout(LayoutKind.Explicit, Size = 13)] struct ExplicitSized { [FieldOffset(1)] int a; }
struct HoldsOdd { byte a; Sized b; byte c; ExplicitSized d; AutoSmall e; Empty f; AutoInts g; }
[InlineArray(3)] struct InlinePadded { Padded a; }
[InlineArray(3)] struct InlineSized { Sized a; }
[InlineArray(5)] struct InlineReferences { WithReference a; }
ref struct WithByref { byte a; ref int b; byte c; Span<int> d; }
class Base { byte a; }
class Gap : Base { long a; short b; byte c; int d; object e; Three f; }
class Gap2 : Gap { int a; byte b; Int128 c; }
[StructLayout(LayoutKind.Sequential)] class Ordered { byte a; int b; byte c; }
[StructLayout(LayoutKind.Sequential)] class Ordered2 : Ordered { byte a; long b; }
[StructLayout(LayoutKind.Sequential)] class OrderedEmpty { }
[StructLayout(LayoutKind.Sequential)] class OrderedEmpty2 : OrderedEmpty { int a; }
[StructLayout(LayoutKind.Explicit)] class Placed { [FieldOffset(4)] int a; [FieldOffset(9)] byte b; }
class AfterOrdered : Ordered { byte a; long b; }
class AfterPlaced : Placed { byte a; }

interface IRun<T> { void Run(T value); void Stop() { } }
interface IHalt<T> : IRun<T> { void IRun<T>.Stop() { } }
class Colliding<T> : IRun<T> { public virtual void Run(T value) { } public virtual void Run(int value) { } }
class Overriding<T> : Colliding<List<T>>, IHalt<List<T>> { public override void Run(List<T> value) { } }
class Relisting : Colliding<string>, IRun<string> { public new virtual void Run(string value) { } }
class Hiding : Colliding<string> { public new virtual void Run(string value) { } }
class Tower<T> { Tower<Tower<T>> above; }

static class Program
{
    const BindingFlags Own = BindingFlags.DeclaredOnly | BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic;

    static void Main(string[] names)
    {
        using var output = new StreamWriter(Console.OpenStandardOutput());
        foreach (var assembly in names.Select(Assembly.Load).Append(typeof(Program).Assembly))
            foreach (var definition in assembly.GetTypes().Where(type => type != typeof(void)))
                foreach (var argument in definition.IsGenericType ? new[] { typeof(byte), typeof(int), typeof(string) } : [typeof(void)])
                    if (Instantiate(definition, argument) is { } type)
                        output.WriteLine($"{assembly.GetName().Name} {definition.MetadataToken} {argument.Name} {Describe(type)}");
    }

    static Type Instantiate(Type type, Type argument)
    {
        try { return type.IsGenericType ? type.MakeGenericType(type.GetGenericArguments().Select(_ => argument).ToArray()) : type; }
        catch (ArgumentException) { return null; }
    }

    static string Describe(Type type)
    {
        var facts = new List<string> { type.AssemblyQualifiedName, $"size {RuntimeHelpers.SizeOf(type.TypeHandle)}" };
        facts.AddRange(type.GetFields(Own).OrderBy(field => field.MetadataToken).Select(field => $"{field.Name}@{Offset(field)}"));
        foreach (var implemented in type.GetInterfaces())
        {
            facts.Add(implemented.ToString());
            if (type.IsInterface) continue;
            var map = type.GetInterfaceMap(implemented);
            facts.AddRange(map.InterfaceMethods.Zip(map.TargetMethods).Where(pair => pair.First.IsVirtual && !pair.First.IsFinal)
                .OrderBy(pair => pair.First.MetadataToken).Select(pair => $"{pair.First.Name}={pair.Second?.MetadataToken}"));
        }
        return string.Join("|", facts);
    }

    // The runtime's own record of the field holds its offset in the low 27 bits of the fourth 32-bit word.
    static int Offset(FieldInfo field) => Marshal.ReadInt32(field.FieldHandle.Value, 12) & 0x7FFFFFF;
}
