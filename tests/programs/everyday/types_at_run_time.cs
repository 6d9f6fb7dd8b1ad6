// The reflection that ordinary programs reach: type names, members, attributes and late calls.
using System;
using System.Collections.Generic;
using System.ComponentModel;
using System.Linq;
using System.Reflection;

object[] values = [1, "s", new[] { 1.0 }, new int[1, 1], new List<int?>(), new Dictionary<string, Shape.Kind[]>().Keys, (1, 'c'), new Action(() => { }), Shape.Kind.Round];
foreach (Type type in values.Select(value => value.GetType()))
    Console.WriteLine($"{type} | {type.Name} | {type.Namespace} | {type.BaseType} | {type.IsValueType} {type.IsGenericType} {type.IsArray} {type.IsEnum} {type.IsPrimitive}");
Console.WriteLine($"{typeof(List<Circle>).FullName}\n{typeof(Dictionary<,>)} {typeof(int*)} {typeof(int).MakeByRefType()} {Nullable.GetUnderlyingType(typeof(long?))} {Type.GetType("System.Uri, System.Runtime")}");
Console.WriteLine($"{typeof(IEnumerable<object>).IsAssignableFrom(typeof(string[]))} {typeof(Circle).IsSubclassOf(typeof(Shape))} {string.Join(",", typeof(Circle).GetInterfaces().Select(i => i.Name))}");

Assembly assembly = Assembly.GetExecutingAssembly();
Console.WriteLine($"{assembly.FullName} {assembly == Assembly.GetEntryAssembly()} {typeof(object).Assembly.GetName().Name} {System.IO.Path.GetFileName(assembly.Location)}");
foreach (Type type in assembly.GetTypes().Where(type => type.IsSubclassOf(typeof(Shape))).OrderBy(type => type.Name))
{
    var shape = (Shape)Activator.CreateInstance(type, 2.0);
    Console.WriteLine($"{type.GetCustomAttribute<LabelAttribute>()?.Text} {string.Join(", ", type.GetProperties().OrderBy(p => p.Name).Select(p => $"{p.Name}={p.GetValue(shape)}"))}");
}

var circle = Make<Circle>();
typeof(Circle).GetProperty("Radius").SetValue(circle, 3);
typeof(Shape).GetField("secret", BindingFlags.NonPublic | BindingFlags.Instance).SetValue(circle, 7L);
MethodInfo describe = typeof(Shape).GetMethod("Describe").MakeGenericMethod(typeof(DateOnly));
for (int i = 0; i < 3; i++) Console.WriteLine(describe.Invoke(circle, [new DateOnly(2020, 1, 1 + i), Type.Missing]));
Console.WriteLine($"{describe} {string.Join(",", describe.GetParameters().Select(p => $"{p.Name}:{p.HasDefaultValue}"))}");
Console.WriteLine(typeof(Shape.Kind).GetField("Round").GetCustomAttribute<DescriptionAttribute>().Description);
Console.WriteLine(Activator.CreateInstance(typeof(KeyValuePair<,>).MakeGenericType(typeof(int), typeof(Guid))));

var parse = typeof(int).GetMethod("Parse", [typeof(string)]).CreateDelegate<Func<string, int>>();
Console.WriteLine($"{parse("12")} {parse.Method.Name} {parse.Target is null} {parse.DynamicInvoke("5")}");
try { parse.Method.Invoke(null, ["x"]); }
catch (TargetInvocationException e) { Console.WriteLine(e.InnerException.GetType()); }

static T Make<T>() where T : new() => new();

[AttributeUsage(AttributeTargets.Class)]
class LabelAttribute(string text) : Attribute
{
    public string Text => text + new string('!', Emphasis);
    public int Emphasis { get; set; }
}

abstract class Shape : ICloneable
{
    public enum Kind { [Description("has no corners")] Round, Angular }

    long secret;
    public abstract double Area { get; }
    public object Clone() => MemberwiseClone();
    public string Describe<T>(T extra, int times = 2) => $"{Area * times} {secret} {extra}";
}

[Label("circle", Emphasis = 2)]
class Circle(double radius) : Shape
{
    public Circle() : this(1) { }
    public double Radius { get; set; } = radius;
    public override double Area => 3 * Radius * Radius;
}

class Square(double side) : Shape
{
    public Kind Sort => Kind.Angular;
    public override double Area => side * side;
}
