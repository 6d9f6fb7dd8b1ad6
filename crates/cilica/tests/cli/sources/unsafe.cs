// Each way of getting at code that is not verifiable.
using System;
using System.Reflection.Emit;
using System.Runtime.InteropServices;
using System.Security;

[StructLayout(LayoutKind.Explicit)]
class Union { [FieldOffset(0)] public object Any; [FieldOffset(0)] public string Text; public string Getter => Text; }

class Program
{
    static unsafe int Peek() { int x = 7; return *&x; }
    static int CallsPeek(bool really) => really ? Peek() : 0;

    static Func<object, string> Emit(bool casts)
    {
        var method = new DynamicMethod("Pun", typeof(string), [typeof(object)]);
        ILGenerator il = method.GetILGenerator();
        il.Emit(OpCodes.Ldarg_0);
        if (casts) il.Emit(OpCodes.Castclass, typeof(string));
        il.Emit(OpCodes.Ret);
        return method.CreateDelegate<Func<object, string>>();
    }

    static void Try(string name, Func<object> run)
    {
        try { Console.WriteLine($"{name}: {run()}"); } catch (VerificationException) { Console.WriteLine($"{name}: refused"); }
    }

    static void Main()
    {
        Try("pointer", () => CallsPeek(true));
        Try("getter", () => new Union().Getter ?? "null");
        Try("pun", () => Emit(false)("text"));
        Try("cast", () => Emit(true)("text"));
        Try("regex", () => new System.Text.RegularExpressions.Regex("a+", System.Text.RegularExpressions.RegexOptions.Compiled).Match("caab"));
    }
}
