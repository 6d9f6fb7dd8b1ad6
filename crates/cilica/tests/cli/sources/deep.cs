struct Wrapper<T> { }

static class Program
{
    static int Depth<T>(int left) => left == 0 ? 0 : 1 + Depth<Wrapper<T>>(left - 1);

    static int Main() => Depth<int>(100);
}
