// A load context that finds nothing asks the default context's handlers, then its own, then the domain's.
using System;
using System.IO;
using System.Reflection;
using System.Runtime.Loader;

static Assembly Note(string who, object name) { Console.WriteLine($"{who}: {name}"); return null; }

var own = new AssemblyLoadContext("own");
own.Resolving += (context, name) => Note($"own ({context.Name})", name.Name);
AssemblyLoadContext.Default.Resolving += (context, name) => Note($"default ({context.Name})", name.Name);
AppDomain.CurrentDomain.AssemblyResolve += (_, request) => Note("domain", new AssemblyName(request.Name).Name);

foreach (AssemblyLoadContext context in new[] { own, AssemblyLoadContext.Default, own })
{
    try { context.LoadFromAssemblyName(new AssemblyName("Absent")); }
    catch (FileNotFoundException) { Console.WriteLine("not found"); }
}
