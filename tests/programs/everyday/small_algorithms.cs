// Textbook algorithms, each run long enough to be replaced by optimized code in mid-loop.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Text;

uint seed = 12345;
int Next(int limit) { seed ^= seed << 13; seed ^= seed >> 17; seed ^= seed << 5; return (int)(seed % limit); }

int Queens(int n, int row, int columns, int rising, int falling)
{
    if (row == n) return 1;
    int count = 0;
    for (int free = ~(columns | rising | falling) & (1 << n) - 1; free != 0; free &= free - 1)
    {
        int bit = free & -free;
        count += Queens(n, row + 1, columns | bit, (rising | bit) << 1, (falling | bit) >> 1);
    }
    return count;
}
Console.WriteLine(Queens(10, 0, 0, 0, 0));

var board = new bool[40, 40];
for (int i = 0; i < 600; i++) board[Next(40), Next(40)] = true;
for (int generation = 0; generation < 150; generation++)
{
    var next = new bool[40, 40];
    for (int y = 0; y < board.GetLength(0); y++)
        for (int x = 0; x < board.GetLength(1); x++)
        {
            int alive = 0;
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++)
                    if ((dx | dy) != 0 && board[(y + dy + 40) % 40, (x + dx + 40) % 40]) alive++;
            next[y, x] = alive == 3 || alive == 2 && board[y, x];
        }
    board = next;
}
Console.WriteLine(board.Cast<bool>().Count(cell => cell));

var tree = default(Tree<string>);
for (int i = 0; i < 20_000; i++) tree = Tree<string>.Insert(tree, Next(5000).ToString("D4"), StringComparer.Ordinal);
Console.WriteLine($"{tree.Height} {tree.InOrder().Count()} {string.Join(",", tree.InOrder().Skip(100).Take(3))}");

static void MergeSort<T>(Span<T> items, Span<T> spare) where T : IComparable<T>
{
    if (items.Length < 2) return;
    int middle = items.Length / 2, left = 0, right = middle;
    MergeSort(items[..middle], spare);
    MergeSort(items[middle..], spare);
    for (int i = 0; i < items.Length; i++)
        spare[i] = right == items.Length || left < middle && items[left].CompareTo(items[right]) <= 0 ? items[left++] : items[right++];
    spare[..items.Length].CopyTo(items);
}
var pairs = Enumerable.Range(0, 30_000).Select(i => ((short)Next(999), Next(1000) / 8.0)).ToArray();
MergeSort(pairs.AsSpan(), new (short, double)[pairs.Length]);
Console.WriteLine($"{pairs[0]} {pairs[15_000]} {pairs[^1]}");

const string Code = "++++++++[>++++[>++>+++>+++>+<<<<-]>+>+>->>+[<]<-]>>.>---.+++++++..+++.>>>>>-[>-[>++++[-]<-]<-]";
var (tape, jumps, open, text) = (new byte[32], new int[Code.Length], new Stack<int>(), new StringBuilder());
for (int i = 0; i < Code.Length; i++)
    if (Code[i] == '[') open.Push(i);
    else if (Code[i] == ']') jumps[jumps[i] = open.Pop()] = i;
long steps = 0;
for (int pc = 0, head = 0; pc < Code.Length; pc++, steps++)
    switch (Code[pc])
    {
        case '>': head++; break;
        case '<': head--; break;
        case '+': tape[head]++; break;
        case '-': tape[head]--; break;
        case '.': text.Append((char)tape[head]); break;
        case '[' when tape[head] == 0:
        case ']' when tape[head] != 0: pc = jumps[pc]; break;
    }
Console.WriteLine($"{text} {steps}");

int inside = 0, overflows = 0;
for (float y = -1; y < 1; y += 0.01f)
    for (float x = -2; x < 1; x += 0.01f)
    {
        (float re, float im) = (0, 0);
        for (int i = 0; i < 50; i++)
        {
            (re, im) = (re * re - im * im + x, 2 * re * im + y);
            if (re * re + im * im > 4) goto escaped;
        }
        inside++;
    escaped:;
    }
for (int start = 100_000; start < 125_000; start++)
    try { for (int n = start; n != 1;) n = n % 2 == 0 ? n / 2 : checked(3 * n + 1); }
    catch (OverflowException) { overflows++; }
Console.WriteLine($"{inside} {overflows}");

static long Depth(int n) => n == 0 ? 0 : Depth(n - 1) * 3 % 1_000_003 + n;
Console.WriteLine(Depth(50_000));

class Tree<T>(T key)
{
    readonly T key = key;
    Tree<T> left, right;
    public int Height = 1;

    int Balance => (left?.Height ?? 0) - (right?.Height ?? 0);
    Tree<T> Measure() { Height = 1 + Math.Max(left?.Height ?? 0, right?.Height ?? 0); return this; }
    Tree<T> TurnRight() { var top = left; left = top.right; top.right = Measure(); return top.Measure(); }
    Tree<T> TurnLeft() { var top = right; right = top.left; top.left = Measure(); return top.Measure(); }

    public static Tree<T> Insert(Tree<T> node, T key, IComparer<T> order)
    {
        if (node is null) return new(key);
        int side = order.Compare(key, node.key);
        if (side == 0) return node;
        ref Tree<T> child = ref side < 0 ? ref node.left : ref node.right;
        child = Insert(child, key, order);
        if (node.Balance > 1 && node.left.Balance < 0) node.left = node.left.TurnLeft();
        if (node.Balance < -1 && node.right.Balance > 0) node.right = node.right.TurnRight();
        return node.Balance switch { > 1 => node.TurnRight(), < -1 => node.TurnLeft(), _ => node.Measure() };
    }

    public IEnumerable<T> InOrder() => (left?.InOrder() ?? []).Append(key).Concat(right?.InOrder() ?? []);
}
