// What CreateType says about a type parameter, or another thing that is no interface, in place of one.
using System;
using System.Collections.Generic;
using System.Reflection;
using System.Reflection.Emit;

Type ofMethod = typeof(Array).GetMethod("Empty").GetGenericArguments()[0];
foreach (Type wrong in new[] { typeof(List<>).GetGenericArguments()[0], ofMethod, typeof(int), typeof(string), typeof(int[]), typeof(List<int>) })
{
    ModuleBuilder module = AssemblyBuilder.DefineDynamicAssembly(new("Emitted"), AssemblyBuilderAccess.Run).DefineDynamicModule("Emitted");
    TypeBuilder type = module.DefineType("Implementer");
    type.AddInterfaceImplementation(wrong);
    try { Console.WriteLine($"{wrong}: {type.CreateType()}"); }
    catch (Exception e) { Console.WriteLine($"{wrong}: {e.GetType()}"); }
}
