// A state machine resumes at many places within its loops, each nearer to its switch than the loops' tops are.
using System;
using System.Runtime.CompilerServices;
using System.Threading.Tasks;

static class Program
{
    static long sum, suspensions;
    static Action waiting;

    // Suspends for one value in three, and otherwise goes straight on.
    readonly struct Note(int value) : INotifyCompletion
    {
        public Note GetAwaiter() => this;
        public bool IsCompleted => (value + sum) % 3 != 0;
        public void OnCompleted(Action next) => (waiting, suspensions) = (next, suspensions + 1);
        public void GetResult() => sum = sum * 31 + value;
    }

    static async Task Walk(int seed)
    {
        if (seed < 0) seed = -seed;
        if (seed > 400) seed -= 7;
        int turns = 0;
        do
        {
            switch (seed % 8)
            {
                case 0: await new Note(seed); await new Note(seed += 3); break;
                case 1: await new Note(-seed); await new Note(seed += 5); continue;
                case 2: await new Note(seed * 2); await new Note(seed += 9); goto case 5;
                case 3: for (int i = 0; i < 3; i++) { await new Note(i); await new Note(seed += i); } break;
                case 4: await new Note(turns); await new Note(seed += 11); break;
                case 5: await new Note(seed ^ turns); await new Note(seed += 13); break;
                case 6: while (seed % 5 != 0) { await new Note(seed++); await new Note(5); } break;
                default: await new Note(1); await new Note(seed += 2); await new Note(3); break;
            }
            seed += turns;
        }
        while (++turns < 12);
    }

    static void Main()
    {
        for (int seed = -500; seed < 500; seed++)
            for (var walk = Walk(seed); !walk.IsCompleted;)
                waiting();
        Console.WriteLine($"{suspensions} {sum}");
    }
}
