// What a program sees when an assembly or type cannot be loaded, and when its own resolvers answer or throw.
using System;
using System.IO;
using System.Reflection;
using System.Runtime.Loader;

class Throwing(Exception exception) : AssemblyLoadContext
{
    protected override Assembly Load(AssemblyName name) => throw exception;
}

static class Program
{
    static void Show(string what, Func<object> action)
    {
        try { Console.WriteLine($"{what}: {action() ?? "null"}"); }
        catch (Exception e)
        {
            string subject = e switch
            {
                FileNotFoundException f => f.FileName, FileLoadException f => f.FileName, BadImageFormatException f => f.FileName,
                TypeLoadException t => t.TypeName, _ => "-",
            };
            Console.WriteLine($"{what}: {e.GetType().Name} {e.HResult:x} [{subject}] inner={e.InnerException?.GetType().Name} {(e.InnerException is FormatException ? "" : e.Message).ReplaceLineEndings("\\n")}");
        }
    }

    static void Main()
    {
        Show("absent", () => Assembly.Load("Absent"));
        Show("absent version", () => Assembly.Load("Absent, Version=1.2"));
        Show("too new", () => Assembly.Load("System.Linq, Version=99.0.0.0"));
        Show("any case", () => Assembly.Load("system.LINQ").GetName().Name);
        Show("culture", () => Assembly.Load("System.Linq, Culture=fr"));
        Show("absent file", () => Assembly.LoadFrom("/absent/Absent.dll"));
        Show("absent path", () => AssemblyLoadContext.Default.LoadFromAssemblyPath("/absent/Absent.dll"));
        Show("absent type", () => Type.GetType("No.Such", throwOnError: true));
        Show("absent nested", () => typeof(object).Assembly.GetType("System.String+Such", throwOnError: true));
        Show("quiet", () => Type.GetType("No.Such, Absent"));
        Show("forwarded", () => Type.GetType("system.collections.generic.list`1+ENUMERATOR, System.Collections", true, ignoreCase: true));
        Show("constraint", () => typeof(Nullable<>).MakeGenericType(typeof(string)).Name);
        Show("byref array", () => typeof(int).MakeByRefType().MakeArrayType());
        Show("span array", () => typeof(Span<int>).MakeArrayType());
        Show("void array", () => typeof(void).MakeArrayType());
        Show("rank", () => typeof(int).MakeArrayType(33));
        Show("byref byref", () => typeof(int).MakeByRefType().MakeByRefType());
        Show("byref pointer", () => typeof(int).MakeByRefType().MakePointerType());
        Show("guid", () => $"{typeof(Program).GUID} {typeof(System.Text.StringBuilder).GUID}");
        foreach (var thrown in new Exception[] { new FormatException("odd"), new FileNotFoundException("gone"), new FileLoadException("stuck"), new BadImageFormatException("bad"), new OutOfMemoryException("full") })
            Show("throws", () => new Throwing(thrown).LoadFromAssemblyName(new("Wanted")));

        var context = new AssemblyLoadContext("second");
        var copy = context.LoadFromAssemblyPath(typeof(Program).Assembly.Location);
        Show("again", () => context.LoadFromAssemblyPath(copy.Location) == copy);
        Show("again from bytes", () => context.LoadFromStream(File.OpenRead(copy.Location)) == copy);
        int asked = 0;
        AppDomain.CurrentDomain.AssemblyResolve += (_, wanted) => { asked++; return wanted.Name.StartsWith("Alias") ? copy : null; };
        Show("alias", () => Assembly.Load("Alias") == copy && Assembly.Load("Alias") == copy);
        Show("asked", () => asked);
        AppDomain.CurrentDomain.AssemblyResolve += (_, _) => throw new FormatException("event");
        Show("event throws", () => Assembly.Load("Other"));
        AppDomain.CurrentDomain.TypeResolve += (_, wanted) => wanted.Name == "System.Linq.Enumerable" ? typeof(System.Linq.Enumerable).Assembly : null;
        Show("type event", () => Type.GetType("System.Linq.Enumerable"));
    }
}
