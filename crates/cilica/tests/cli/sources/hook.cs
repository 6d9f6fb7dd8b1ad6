static class StartupHook
{
    public static void Initialize() => System.Console.WriteLine("hooked");
}
