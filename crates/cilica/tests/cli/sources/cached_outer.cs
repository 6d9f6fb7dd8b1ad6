public struct Outer
{
    public Inner Inner;
    public long After;
}

public static class Facade
{
    public static long Mix(long value) => Rules.Mix(value) + 1;

    public static int Limit() => Rules.Limit;
}
