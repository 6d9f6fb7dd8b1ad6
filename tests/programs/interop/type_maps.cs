// TypeMapping: external and proxy maps by group, and what it refuses.
using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;

[assembly: TypeMap<Java>("java/lang/String", typeof(string))]
[assembly: TypeMap<Java>("größe", typeof(List<Java.Inner>), typeof(int))]
[assembly: TypeMap<List<int>>("java/lang/String", typeof(Uri))]
[assembly: TypeMapAssemblyTarget<Java>("System.Linq")]
[assembly: TypeMapAssemblyTarget<Java>("type_maps")]
[assembly: TypeMapAssociation<Java>(typeof(string), typeof(Java))]
[assembly: TypeMapAssociation<Java>(typeof(Java.Inner), typeof(byte))]
[assembly: TypeMapAssociation<Java>(typeof(List<>), typeof(short))]
[assembly: TypeMapAssociation<Java>(typeof(Dictionary<string, Java.Inner[]>), typeof(long))]
[assembly: TypeMapAssociation<Java>(typeof(List<int>.Enumerator), typeof(char))]
[assembly: TypeMapAssociation<Java>(typeof(int[,]), typeof(float))]
[assembly: TypeMapAssociation<Java>(typeof(int*), typeof(double))]
[assembly: TypeMap<byte>("twice", typeof(int))]
[assembly: TypeMap<byte>("twice", typeof(long))]
[assembly: TypeMap<short>(null, typeof(int))]
[assembly: TypeMapAssemblyTarget<long>("No.Such.Assembly")]

class Java { public class Inner { } }

class Program
{
    static void Show<Group>(string key)
    {
        try { Console.WriteLine($"{key}: {TypeMapping.GetOrCreateExternalTypeMapping<Group>().TryGetValue(key, out Type found)} {found}"); }
        catch (Exception e) { Console.WriteLine($"{key}: {e.GetType()}"); }
    }

    static void Main()
    {
        foreach (string key in new[] { "java/lang/String", "größe", "twice" }) { Show<Java>(key); Show<List<int>>(key); }
        Show<byte>("twice");
        Show<short>("null");
        Show<long>("missing");
        var proxies = TypeMapping.GetOrCreateProxyTypeMapping<Java>();
        Type[] sources = [typeof(string), typeof(Java.Inner), typeof(List<>), typeof(List<int>), typeof(Dictionary<string, Java.Inner[]>),
            typeof(List<int>.Enumerator), typeof(int[,]), typeof(int[]), typeof(int*)];
        foreach (Type source in sources) Console.WriteLine($"{source}: {proxies.TryGetValue(source, out Type proxy)} {proxy}");
    }
}
