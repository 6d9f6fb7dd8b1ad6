// A small assembly whose deltas have rows of most tables.
using System;

#if V2
[Obsolete]
#endif
class Shape<T> : ICloneable
{
    public T Size;
#if V1
    public string Name { get; set; }
    public event Action Changed;
    struct Corner<U> : IDisposable where U : class { public U At; void IDisposable.Dispose() { } }
#endif
#if V2
    public long Count;
    const int Most = 3;
    static int[] Sides(int extra = 2) => new[] { 3, 4, 5, 6 };
#endif

    public object Clone()
    {
#if V2
        try { return Count++ + Sides()[0]; } finally { Changed(); }
#elif V1
        return Name + "copy";
#else
        return Size;
#endif
    }
}

static class Program
{
    static void Main() { }
}
