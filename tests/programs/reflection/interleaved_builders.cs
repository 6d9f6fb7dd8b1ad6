// Types built side by side, finished on demand, used while their module still grows, and named from a second module.
using System;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.InteropServices;
using static System.Reflection.Emit.OpCodes;

static ModuleBuilder NewModule(string name) => AssemblyBuilder.DefineDynamicAssembly(new(name), AssemblyBuilderAccess.Run).DefineDynamicModule(name);
const MethodAttributes Static = MethodAttributes.Public | MethodAttributes.Static;

var module = NewModule("First");
var holder = module.DefineType("Shapes.Holder", TypeAttributes.Public);
var point = holder.DefineNestedType("Point", TypeAttributes.NestedPublic | TypeAttributes.Sealed | TypeAttributes.ExplicitLayout, typeof(ValueType));
var x = point.DefineField("X", typeof(int), FieldAttributes.Public);
var at = holder.DefineField("At", point, FieldAttributes.Public);
var y = point.DefineField("Y", typeof(long), FieldAttributes.Public);
holder.DefineField("Label", typeof(string), FieldAttributes.Public | FieldAttributes.Static | FieldAttributes.Literal).SetConstant("label");
x.SetOffset(12);
y.SetCustomAttribute(new(typeof(FieldOffsetAttribute).GetConstructor([typeof(int)]), [0]));

var make = holder.DefineMethod("Make", Static, point, [typeof(int)]);
make.DefineParameter(1, ParameterAttributes.Optional, "start").SetConstant(7);
var il = make.GetILGenerator();
var local = il.DeclareLocal(point);
il.Emit(Ldloca, local); il.Emit(Ldarg_0); il.Emit(Stfld, x); il.Emit(Ldloc, local); il.Emit(Ret);
var sum = point.DefineMethod("get_Sum", MethodAttributes.Public | MethodAttributes.SpecialName, typeof(long), []);
il = sum.GetILGenerator();
il.Emit(Ldarg_0); il.Emit(Ldfld, x); il.Emit(Conv_I8); il.Emit(Ldarg_0); il.Emit(Ldfld, y); il.Emit(Add); il.Emit(Ret);
point.DefineProperty("Sum", 0, typeof(long), []).SetGetMethod(sum);

AppDomain.CurrentDomain.TypeResolve += (_, wanted) => { Console.WriteLine($"asked for {wanted.Name}"); return point.CreateType().Assembly; };
Type holderType = holder.CreateType(), pointType = point.CreateType();
object made = holderType.GetMethod("Make").Invoke(null, [Type.Missing]);
Console.WriteLine($"{made} {pointType.GetProperty("Sum").GetValue(made)} size {Marshal.SizeOf(pointType)} {holderType.GetField("Label").GetValue(null)}");
foreach (var type in new[] { holderType, pointType })
    Console.WriteLine(string.Join("; ", type.GetMembers().Where(member => member.DeclaringType == type)));

var second = NewModule("Second");
var data = second.DefineInitializedData("Bytes", [3, 1, 4, 1], FieldAttributes.Public);
second.DefinePInvokeMethod("Absolute", "libc", "abs", Static, CallingConventions.Standard, typeof(int), [typeof(int)], CallingConvention.Cdecl, CharSet.Ansi)
    .SetImplementationFlags(MethodImplAttributes.PreserveSig);
il = second.DefineGlobalMethod("Use", Static, typeof(long), []).GetILGenerator();
local = il.DeclareLocal(pointType);
il.Emit(Ldsflda, data); il.Emit(Ldind_U1); il.Emit(Call, make); il.Emit(Stloc, local); il.Emit(Ldloca, local); il.Emit(Call, sum); il.Emit(Ret);
second.CreateGlobalFunctions();
Console.WriteLine($"{second.GetMethod("Use").Invoke(null, [])} {second.GetMethod("Absolute").Invoke(null, [-5])}");

Type previous = typeof(object);
for (int depth = 0; depth < 300; depth++)
{
    var next = module.DefineType($"Link{depth}", TypeAttributes.Public, depth % 50 == 0 ? typeof(object) : previous);
    il = next.DefineMethod("GetHashCode", MethodAttributes.Public | MethodAttributes.Virtual, typeof(int), []).GetILGenerator();
    il.Emit(Ldc_I4, depth);
    if (depth % 50 != 0) { il.Emit(Ldarg_0); il.Emit(Call, previous.GetMethod("GetHashCode")); il.Emit(Add); }
    il.Emit(Ret);
    previous = next.CreateType();
}
Console.WriteLine($"{Activator.CreateInstance(previous).GetHashCode()} {module.GetTypes().Length}");
module.DefineType("Unfinished");
try { Console.WriteLine(module.Assembly.GetTypes().Length); } catch (ReflectionTypeLoadException e) { Console.WriteLine($"{e.LoaderExceptions.Length} of {e.Types.Length} unfinished"); }
