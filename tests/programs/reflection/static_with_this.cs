// A static method whose signature has a `this` makes its type invalid.
using System;
using System.Reflection;
using System.Reflection.Emit;

foreach (var convention in new[] { CallingConventions.Standard, CallingConventions.HasThis, CallingConventions.ExplicitThis })
{
    ModuleBuilder module = AssemblyBuilder.DefineDynamicAssembly(new("Emitted"), AssemblyBuilderAccess.Run).DefineDynamicModule("Emitted");
    TypeBuilder type = module.DefineType("Owner");
    type.DefineMethod("Run", MethodAttributes.Static, convention, typeof(void), []).GetILGenerator().Emit(OpCodes.Ret);
    try { Console.WriteLine($"{convention}: {type.CreateType()}"); }
    catch (Exception e) { Console.WriteLine($"{convention}: {e.GetType()}"); }
}
