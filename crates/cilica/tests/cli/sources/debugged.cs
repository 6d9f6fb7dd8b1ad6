// Each scene is for a test of the debugger, which finds lines by the marks at their ends.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Runtime.Loader;
using System.Threading;
using System.Threading.Tasks;

string scene = args[0]; // @entry
typeof(Scenes).GetMethod(scene).CreateDelegate<Action>()();
Console.Error.WriteLine("ended " + string.Join("|", args[1..])); // @top
return 7;

static class Scenes
{
    public static void Surroundings()
    {
        Console.WriteLine($"{Path.GetFileName(Directory.GetCurrentDirectory())} {Environment.GetEnvironmentVariable("GREETING")}");
        Console.WriteLine($"attached {Debugger.IsAttached}");
        Debugger.Log(0, "", "logged\n");
        new DefaultTraceListener().WriteLine("traced");
        Debugger.Break(); // @break
    } // @after-break

    static int Square(int n)
    { // @square-open
        int result = n * n; // @square-body
        return result; // @square-return
    } // @square-close

    [DebuggerStepThrough] static int Through(Func<int> inner) { return inner(); }
    [DebuggerHidden] static int Hidden() { return 1; }
    static int Property => Square(2);

    public static void Steps()
    { // @steps-open
        // @comment
        int a = Square(3); // @first
        a += Property + Hidden(); // @second
        a += Through(() => // @through
        { // @lambda-open
            return 4; // @lambda-body
        }); // @lambda-close
        foreach (int n in Count()) // @foreach
            a += n; // @foreach-body
#line hidden
        a++;
#line default
        try // @try
        { // @try-open
            Fail("soft"); // @call-fail
        }
        catch (InvalidOperationException) // @catch
        { // @catch-open
        }
    }

    static IEnumerable<int> Count()
    { // @count-open
        for (int i = 0; i < 2; i++)
            yield return i; // @yield
    }

    static void Fail(string why)
    {
        throw new InvalidOperationException(why, new FormatException("inner")); // @throw
    }

    static T Echo<T>(T value)
    {
        return value; // @echo
    }

    public static void Loop()
    {
        int sum = 0;
        for (int i = 0; i < 10; i++)
        {
            sum += i; // @loop
            Echo(i); // @loop-echo
        }
        Echo("text");
        Console.WriteLine($"sum {sum}"); // @loop-end
    }

    static async Task<int> Fetch(int key)
    { // @fetch-open
        int doubled = key * 2; // @fetch-first
        await Task.Delay(30); // @fetch-await
        return doubled; // @fetch-return
    } // @fetch-close

    static async Task Gather()
    {
        var others = Enumerable.Range(1, 3).Select(Fetch).ToArray();
        int own = await Fetch(21); // @gather-await
        await Task.WhenAll(others); // @gather-next
        Console.WriteLine($"own {own}"); // @gather-print
    }

    public static void Awaits() => Gather().Wait();

    public static void Exceptions()
    {
        try { int.Parse("x"); } catch (FormatException) { } // @parse
        try { Fail("caught"); } catch (InvalidOperationException) { }
        Task.Run(() => Fail("in a task")).ContinueWith(_ => { }).Wait();
        Fail("fatal"); // @fatal
    }

    public static void Escapes() => Parallel.ForEachAsync([1], async (_, _) =>
    {
        await Task.Yield();
        Fail("awaited"); // @awaited
    }).ContinueWith(_ => { }).Wait();

    static volatile bool isReleased;

    public static void Spin()
    {
        long turns = 0;
        var sleeper = new Thread(() => Thread.Sleep(Timeout.Infinite)) { Name = "Sleeper é", IsBackground = true }; // @sleep
        sleeper.Start();
        Console.WriteLine("spinning");
        while (!isReleased && !File.Exists("release"))
        {
            turns++; // @spin
        }
        Console.WriteLine($"attached {Debugger.IsAttached}");
    }

    public static void Crowd()
    {
        int total = 0;
        var threads = Enumerable.Range(0, 4).Select(number => new Thread(() =>
        {
            for (int turn = 0; turn < 5; turn++)
            {
                var garbage = new byte[50_000 + number];
                Interlocked.Add(ref total, 1); // @crowd
            }
        })).ToList();
        threads.ForEach(thread => thread.Start());
        threads.ForEach(thread => thread.Join());
        Console.WriteLine($"total {total}");
    }

    public static void Plugin()
    {
        for (int round = 0; round < 2; round++)
        {
            RunPlugin(round);
            for (int i = 0; i < 5; i++) { GC.Collect(); GC.WaitForPendingFinalizers(); }
        }
    }

    static void RunPlugin(int round)
    {
        var context = new AssemblyLoadContext("plugin", isCollectible: true);
        context.LoadFromAssemblyPath(Path.GetFullPath("inspected_values.dll")).GetType("Shop.Cart").GetMethod("Greet").Invoke(null, [round]);
        context.Unload();
    }
}
