// Dead dynamic methods give back their code, records and literals, while a living one keeps working.
using System;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

static class Program
{
    static Func<int, int> Make(int number)
    {
        var method = new DynamicMethod("Add" + number, typeof(int), [typeof(int)]);
        ILGenerator il = method.GetILGenerator();
        il.Emit(OpCodes.Ldstr, "a literal that only this method has: " + number);
        il.Emit(OpCodes.Call, typeof(string).GetProperty("Length").GetMethod);
        il.Emit(OpCodes.Ldc_I4, 1000);
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Div);
        il.Emit(OpCodes.Add);
        il.Emit(OpCodes.Ret);
        return method.CreateDelegate<Func<int, int>>();
    }

    static long Churn(int first, int count)
    {
        long sum = 0;
        for (int number = first; number < first + count; number++)
        {
            Func<int, int> add = Make(number);
            // Some get hot, so that optimized code and profiles refer to them too.
            for (int call = number % 1000 == 0 ? 5000 : 1; call > 0; call--) sum += add(call);
            if (number % 2000 == 0) Collect();
        }
        return sum;
    }

    static void Collect()
    {
        for (int i = 0; i < 3; i++) { GC.Collect(); GC.WaitForPendingFinalizers(); }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static Exception FailInsideOne()
    {
        try { Make(-1)(0); } catch (DivideByZeroException e) { return e; }
        return null;
    }

    static void Main()
    {
        Func<int, int> survivor = Make(7);
        Exception failure = FailInsideOne();
        long sum = Churn(0, 20_000);
        long before = Environment.WorkingSet;
        sum += Churn(20_000, 100_000);
        long growth = Environment.WorkingSet - before;
        Console.WriteLine($"sum {sum}, survivor {survivor(10)}");
        Console.WriteLine($"the trace still names its method: {failure.StackTrace.Contains("Add-1")}");
        Console.WriteLine(growth < 8 << 20 ? "memory is flat" : $"memory grew by {growth >> 10} KB");
    }
}
