// Loads an assembly, reflects over it and compiles its methods, but runs none of them.
using System;
using System.Reflection;
using System.Runtime.CompilerServices;

const BindingFlags All = BindingFlags.Public | BindingFlags.NonPublic | BindingFlags.Static | BindingFlags.Instance
    | BindingFlags.DeclaredOnly;

Try(() =>
{
    Module module = Assembly.LoadFrom(args[0]).ManifestModule;
    for (int row = 1; row < 100; row++)
    {
        Try(() =>
        {
            foreach (MemberInfo member in module.ResolveType(0x02000000 + row).GetMembers(All))
                Try(() => _ = (member.ToString(), member.GetCustomAttributesData()));
        });
    }
    for (int row = 1; row < 200; row++)
        Try(() => RuntimeHelpers.PrepareMethod(module.ResolveMethod(0x06000000 + row).MethodHandle));
});

static void Try(Action action)
{
    try { action(); } catch (Exception) { }
}
