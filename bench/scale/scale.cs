// `scale CASE N` does a job of size N and prints the milliseconds that it took. `scale CASE N make` first writes the
// assemblies that the job loads. Without arguments it lists the cases, each with its usual size.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;
using static System.Reflection.Emit.OpCodes;

static class Scale
{
    record Case(string Name, int Size, Action<int> Job, Action<ModuleBuilder, ILGenerator, int> Make = null);

    const MethodAttributes Static = MethodAttributes.Public | MethodAttributes.Static;
    const MethodAttributes Virtual = MethodAttributes.Public | MethodAttributes.Virtual;
    const TypeAttributes Interface = TypeAttributes.Public | TypeAttributes.Interface | TypeAttributes.Abstract;
    const BindingFlags All = (BindingFlags)62;

    static string file;

    static readonly Case[] Cases =
    [
        new("methods", 3000, Run, (module, main, n) => Class(module, "C", type => Repeat(n, i => main.Emit(Call, Method(type, $"M{i}", Static))))),
        new("types", 3000, Run, (module, main, n) => Repeat(n, i => Class(module, $"C{i}", type => New(main, type)))),
        new("fields", 3000, Run, (module, main, n) => Class(module, "C", type => Repeat(n, i =>
        {
            main.Emit(Ldloc, Instance(main, type));
            main.Emit(Ldfld, type.DefineField($"F{i}", i % 2 == 0 ? typeof(byte) : typeof(object), FieldAttributes.Public));
            main.Emit(Pop);
        }))),
        new("statics", 3000, Run, (module, main, n) => Class(module, "C", type => Repeat(n, i =>
        {
            main.Emit(Ldstr, $"text {i}");
            main.Emit(Stsfld, type.DefineField($"F{i}", typeof(string), FieldAttributes.Public | FieldAttributes.Static));
        }))),
        new("overrides", 1000, Run, (module, main, n) => Overrides(module, main, n, TypeAttributes.Public | TypeAttributes.Abstract)),
        new("interface methods", 1000, Run, (module, main, n) => Overrides(module, main, n, Interface)),
        new("interfaces", 300, Run, (module, main, n) => Class(module, "C", type => Repeat(n, i => Class(module, $"I{i}", contract =>
        {
            type.AddInterfaceImplementation(contract);
            Method(type, $"M{i}", Virtual);
            New(main, type, keep: true);
            main.Emit(Castclass, contract);
            main.Emit(Callvirt, contract.DefineMethod($"M{i}", Virtual | MethodAttributes.Abstract));
        }, Interface)))),
        new("implementers", 3000, Run, (module, main, n) => Repeat(n, i => Class(module, $"C{i}", type =>
        {
            type.AddInterfaceImplementation(typeof(IDisposable));
            Method(type, "Dispose", Virtual);
            New(main, type, keep: true);
            main.Emit(Callvirt, typeof(IDisposable).GetMethod("Dispose"));
        }))),
        new("locals", 3000, Run, (module, main, n) =>
        {
            var locals = Enumerable.Range(0, n).Select(i => main.DeclareLocal(typeof(object))).ToList();
            locals.ForEach(local => { main.Emit(Ldstr, "x"); main.Emit(Stloc, local); });
            locals.ForEach(local => { main.Emit(Ldloc, local); main.Emit(Call, typeof(GC).GetMethod("KeepAlive")); });
        }),
        new("blocks", 10000, Run, (module, main, n) => Repeat(n, i =>
        {
            var next = main.DefineLabel();
            main.Emit(Call, typeof(Environment).GetMethod("get_CurrentManagedThreadId"));
            main.Emit(Brtrue, next);
            main.Emit(Ret);
            main.MarkLabel(next);
        })),
        new("struct types", 1000, Run, (module, main, n) => Repeat(n, i => Class(module, $"S{i}", type =>
        {
            type.SetParent(typeof(ValueType));
            Repeat(1 + i % 5, field => type.DefineField($"F{field}", typeof(int), FieldAttributes.Public));
            main.Emit(Ldloc, main.DeclareLocal(type));
            main.Emit(Box, type);
            main.Emit(Pop);
        }, TypeAttributes.Public | TypeAttributes.Sealed))),
        new("reflected members", 1000, n =>
        {
            var type = Assembly.LoadFile(file).GetType("C");
            foreach (var property in type.GetProperties(All))
                _ = (property.GetCustomAttributes().Count(), property.GetMethod.GetParameters(), type.GetMethod(property.GetMethod.Name));
            foreach (var nested in type.GetNestedTypes())
                _ = (type.Assembly.GetType(nested.FullName, true), nested.GetMembers(), nested.DeclaringType);
        }, (module, main, n) => Class(module, "C", type => Repeat(n, i =>
        {
            var property = type.DefineProperty($"P{i}", PropertyAttributes.None, typeof(void), null);
            property.SetGetMethod(Method(type, $"get_P{i}", Virtual));
            property.SetCustomAttribute(new(typeof(ObsoleteAttribute).GetConstructor([]), []));
            pending.Add(type.DefineNestedType($"N{i}", TypeAttributes.NestedPublic));
        }))),
        new("types by name", 3000, n =>
        {
            var assembly = Assembly.LoadFile(file);
            foreach (var type in assembly.GetTypes())
                _ = (assembly.GetType(type.FullName, true), type.GetNestedTypes(), type.GetProperties(), type.IsDefined(typeof(ObsoleteAttribute)));
        }, (module, main, n) => Repeat(n, i => Class(module, $"Space.C{i}", type =>
        {
            type.DefineProperty("P", PropertyAttributes.None, typeof(void), null).SetGetMethod(Method(type, "get_P", Virtual));
            pending.Add(type.DefineNestedType("N", TypeAttributes.NestedPublic));
        }))),
        new("assemblies", 200, n => Repeat(n, i => Assembly.LoadFrom($"{file}.{i}.dll").GetType("Main").GetMethod("Run").Invoke(null, null))),
        new("load contexts", 200, n => Repeat(n, i =>
        {
            var context = new AssemblyLoadContext(null, isCollectible: true);
            context.LoadFromAssemblyPath(file).GetType("Main").GetMethod("Run").Invoke(null, null);
            context.Unload();
        }), (module, main, n) => { }),
        new("generic depth", 50, n => Nest<int>(n)),
        new("doubling generic depth", 20, n => Double<string>(n)),
        new("instantiations", 1000, n =>
        {
            var types = typeof(object).Assembly.GetExportedTypes().Where(type => type.IsClass && !type.IsGenericType && !type.IsAbstract).ToArray();
            Repeat(n, i => Activator.CreateInstance(typeof(Dictionary<,>).MakeGenericType(types[i % 100], types[i / 100])));
        }),
        new("threads", 200, n =>
        {
            var go = new ManualResetEvent(false);
            var threads = Enumerable.Range(0, n).Select(i => new Thread(() => go.WaitOne(), 256 << 10)).ToList();
            threads.ForEach(thread => thread.Start());
            Repeat(5, _ => GC.Collect());
            go.Set();
            threads.ForEach(thread => thread.Join());
        }),
        new("handles", 300_000, n => Enumerable.Range(0, n).Select(i => GCHandle.Alloc(new object(), (GCHandleType)(i % 3))).ToList().ForEach(handle => handle.Free())),
        new("pinned handles", 30_000, n => Enumerable.Range(0, n).Select(i => GCHandle.Alloc(new byte[100], GCHandleType.Pinned)).ToList().ForEach(handle => handle.Free())),
        new("dependent handles", 10_000, n =>
        {
            // Each is found to be alive only after the one that follows it.
            var links = Enumerable.Range(0, n + 1).Select(i => new object()).ToArray();
            var handles = Enumerable.Range(0, n).Select(i => new DependentHandle(links[i + 1], links[i])).ToList();
            Array.Clear(links, 0, n);
            GC.Collect();
            GC.KeepAlive(links);
        }),
        new("finalizers", 100_000, n => { Repeat(n, i => new Finalized()); GC.Collect(); GC.WaitForPendingFinalizers(); }),
        new("monitors", 10_000, n =>
        {
            var objects = Enumerable.Range(0, n).Select(i => new object()).ToList();
            objects.ForEach(item => { Monitor.Enter(item); item.GetHashCode(); Monitor.Wait(item, 0); });
            objects.ForEach(Monitor.Exit);
        }),
        new("wait handles", 10_000, n => Enumerable.Range(0, n).Select(i => new AutoResetEvent(true)).ToList().ForEach(item => { item.WaitOne(); item.Dispose(); })),
        new("interned strings", 50_000, n => Repeat(n, i => string.Intern(i.ToString()))),
        new("callbacks", 5000, n => GC.KeepAlive(Enumerable.Range(0, n).Select(i => (Action)(() => _ = i)).Select(it => (it, Marshal.GetFunctionPointerForDelegate(it))).ToList())),
        new("dynamic methods", 3000, n => GC.KeepAlive(Enumerable.Range(0, n).Select(Dynamic).ToList())),
        new("dropped dynamic methods", 10_000, n => Repeat(n, i => Dynamic(i))),
        new("emitted types", 1000, n =>
        {
            var module = AssemblyBuilder.DefineDynamicAssembly(new("Emitted"), AssemblyBuilderAccess.Run).DefineDynamicModule("Emitted");
            Repeat(n, i =>
            {
                var type = module.DefineType($"C{i}", TypeAttributes.Public);
                type.DefineField("F", typeof(int), FieldAttributes.Public);
                Method(type, "M", Static);
                type.CreateType().GetMethod("M").Invoke(null, null);
            });
        }),
        new("finally depth", 2000, n => { try { Descend(n); } catch (FormatException) { } }),
    ];

    static readonly List<TypeBuilder> pending = [];
    static readonly Dictionary<TypeBuilder, ConstructorBuilder> constructors = [];

    static void Main(string[] args)
    {
        if (args is not [var name, var size, ..])
        {
            Array.ForEach(Cases, item => Console.WriteLine($"{item.Size} {item.Name}"));
            return;
        }
        var (chosen, n) = (Cases.Single(item => item.Name == name), int.Parse(size));
        file = Path.GetFullPath($"{name} {n}.dll");
        if (args is [_, _, "make"])
        {
            if (chosen.Make != null)
                Save(file, "Made", chosen.Make, n);
            else if (name == "assemblies")
                Repeat(n, i => Save($"{file}.{i}.dll", $"Made{i}", (_, _, _) => { }, 0));
            return;
        }
        var watch = Stopwatch.StartNew();
        chosen.Job(n);
        Console.WriteLine(watch.Elapsed.TotalMilliseconds);
    }

    static void Save(string path, string name, Action<ModuleBuilder, ILGenerator, int> make, int n)
    {
        var assembly = new PersistedAssemblyBuilder(new(name), typeof(object).Assembly);
        var module = assembly.DefineDynamicModule(name);
        Class(module, "Main", type =>
        {
            var main = type.DefineMethod("Run", Static).GetILGenerator();
            make(module, main, n);
            main.Emit(Ret);
        });
        pending.ForEach(type => type.CreateType());
        pending.Clear();
        assembly.Save(path);
    }

    static void Run(int n) => Assembly.LoadFile(file).GetType("Main").GetMethod("Run").CreateDelegate<Action>()();

    static void Repeat(int n, Action<int> action)
    {
        for (int i = 0; i < n; i++)
            action(i);
    }

    static void Class(ModuleBuilder module, string name, Action<TypeBuilder> fill, TypeAttributes attributes = TypeAttributes.Public)
    {
        var type = module.DefineType(name, attributes);
        pending.Add(type);
        fill(type);
    }

    static MethodBuilder Method(TypeBuilder type, string name, MethodAttributes attributes)
    {
        var method = type.DefineMethod(name, attributes);
        Array.ForEach([Ldnull, Pop, Ret], method.GetILGenerator().Emit);
        return method;
    }

    static void New(ILGenerator code, TypeBuilder type, bool keep = false)
    {
        if (!constructors.ContainsKey(type))
            constructors[type] = type.DefineDefaultConstructor(MethodAttributes.Public);
        code.Emit(Newobj, constructors[type]);
        if (!keep)
            code.Emit(Pop);
    }

    static LocalBuilder instance;

    static LocalBuilder Instance(ILGenerator code, TypeBuilder type)
    {
        if (instance == null)
        {
            New(code, type, keep: true);
            code.Emit(Stloc, instance = code.DeclareLocal(type));
        }
        return instance;
    }

    static void Overrides(ModuleBuilder module, ILGenerator main, int n, TypeAttributes kind) => Class(module, "Base", parent => Class(module, "C", type =>
    {
        if (kind == Interface)
            type.AddInterfaceImplementation(parent);
        else
            type.SetParent(parent);
        var constructor = type.DefineConstructor(MethodAttributes.Public, CallingConventions.Standard, null);
        constructor.GetILGenerator().Emit(Ret);
        Repeat(n, i =>
        {
            Method(type, $"M{i}", Virtual);
            main.Emit(Newobj, constructor);
            main.Emit(Callvirt, parent.DefineMethod($"M{i}", Virtual | MethodAttributes.NewSlot | MethodAttributes.Abstract));
        });
    }), kind);

    static object Nest<T>(int depth) => depth == 0 ? new List<T>() : Nest<List<T>>(depth - 1);

    struct Both<A, B>;

    static int Double<T>(int depth) => depth == 0 ? 0 : Double<Both<T, T>>(depth - 1) + 1;

    static Func<int> Dynamic(int number)
    {
        var method = new DynamicMethod("M", typeof(int), null);
        method.GetILGenerator().Emit(Ldc_I4, number);
        method.GetILGenerator().Emit(Ret);
        var function = method.CreateDelegate<Func<int>>();
        function();
        return function;
    }

    static void Descend(int depth)
    {
        try
        {
            if (depth == 0)
                throw new FormatException();
            Descend(depth - 1);
        }
        finally
        {
            file = null;
        }
    }

    class Finalized
    {
        ~Finalized() => file = null;
    }
}
