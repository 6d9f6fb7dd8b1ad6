using System;

static class Program
{
    static int Main(string[] args)
    {
        Console.WriteLine($"[{string.Join("|", args)}] {AppContext.GetData("Greeting")} in {AppContext.BaseDirectory}");
        return args.Length;
    }
}
