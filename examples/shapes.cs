// Something for `cilica explain` and `cilica profile` to look at.
using System;

var shapes = new Shape[1000];
for (int i = 0; i < shapes.Length; i++) shapes[i] = new Circle(i % 7);
var (sizes, counts) = (new int[shapes.Length], new int[256]);
long total = 0;
for (int round = 0; round < 100_000; round++)
{
    if (round == 50_000) shapes[3] = new Square(2);
    total += Survey.Measure(shapes, sizes, counts) + Survey.Describe(shapes[round % 1000]).Length;
}
Console.WriteLine(total);

static class Survey
{
    public static int Measure(Shape[] shapes, int[] sizes, int[] counts)
    {
        for (int i = 0; i < shapes.Length; i++)
            sizes[i] = shapes[i].Bounds().Area;
        int sum = 0;
        foreach (int size in sizes)
            sum += size;
        foreach (int size in sizes)
            counts[size]++;
        return sum;
    }

    public static string Describe(Shape shape) => $"<b>{shape.Bounds()}</b>";
}

record Box(int Width, int Height)
{
    public int Area => Width * Height;
}

abstract class Shape
{
    public abstract Box Bounds();
}

class Circle(int radius) : Shape
{
    public override Box Bounds() => new(2 * radius, 2 * radius);
}

class Square(int side) : Shape
{
    public override Box Bounds() => new(side, side);
}
