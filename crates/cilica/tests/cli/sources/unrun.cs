using System;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

static class Program
{
    static int total;

    static int Add(int step) => Interlocked.Add(ref total, step);

    // Over `object`, this is invalid.
    static T Unboxed<T>(object box) where T : struct => Unsafe.Unbox<T>(box);

    // The state machine's switch is nearer to each of the loop's many other ways in than to its top.
    static async Task Pump(Func<Task<int>> next)
    {
        if (total < 0) Add(1);
        if (total > 9) Add(2);
        do
        {
            switch (total)
            {
                case 0: Add(await next()); Add(await next()); break;
                case 1: Add(await next()); Add(await next()); break;
                case 2: Add(await next()); Add(await next()); break;
                case 3: Add(await next()); Add(await next()); break;
                case 4: Add(await next()); Add(await next()); break;
                case 5: Add(await next()); Add(await next()); break;
                case 6: Add(await next()); Add(await next()); break;
                case 7: Add(await next()); Add(await next()); break;
                case 8: Add(await next()); Add(await next()); break;
                case 9: Add(await next()); Add(await next()); break;
                case 10: Add(await next()); Add(await next()); break;
                case 11: Add(await next()); Add(await next()); break;
            }
        }
        while (await next() > 0);
    }

    [UnsafeAccessor(UnsafeAccessorKind.StaticMethod)]
    static extern void Absent([UnsafeAccessorType("Nowhere")] object owner);

    static void Main() => Console.WriteLine($"has run {Add(5)}");
}
