// Decimals, big and 128-bit integers, complex numbers, generic math and the functions of Math.
using System;
using System.Linq;
using System.Numerics;

decimal balance = 1000m;
for (int month = 0; month < 360; month++) balance = Math.Round(balance * (1 + 0.045m / 12), 2, MidpointRounding.AwayFromZero);
Console.WriteLine($"{balance} {1m / 3} {decimal.MaxValue % 7.5m} {1.10m + 2.205m} {(decimal)0.1f} {(double)1.25m} {(long)-9.99m} {string.Join(",", decimal.GetBits(-1.5m))}");

var factorial = Enumerable.Range(1, 120).Aggregate(BigInteger.One, (product, n) => product * n);
Console.WriteLine($"{factorial}\n{BigInteger.ModPow(3, factorial, BigInteger.Pow(2, 127) - 1)} {BigInteger.GreatestCommonDivisor(factorial, BigInteger.Pow(14, 40)):X}");
Console.WriteLine($"{(double)factorial} {-factorial >> 600} {BigInteger.Parse("123456789012345678901234567890") / 97} {factorial.GetBitLength()} {BigInteger.Log10(factorial):F6}");
UInt128 wide = (UInt128)ulong.MaxValue * ulong.MaxValue;
Console.WriteLine($"{wide} {wide / 1_000_000_007} {(Int128)wide >> 70} {(double)wide} {Math.BigMul(long.MinValue, 3, out long low)} {low}");
Console.WriteLine($"{Complex.Sqrt(-4)} {new Complex(1, 2) * new Complex(3, -1) / 2} {Complex.Exp(new Complex(0, 1)):F5}");

Console.WriteLine($"{Mean<int>([1, 2, 4])} {Mean<double>([1, 2, 4])} {Mean<decimal>([1, 2, 4])} {Mean<Half>([(Half)1, (Half)2])} {Mean<BigInteger>([factorial, -factorial, 9])}");
Console.WriteLine($"{byte.CreateSaturating(300)} {short.CreateTruncating(70000L)} {int.CreateSaturating(double.NaN)} {uint.RotateLeft(0x80000001, 4)} {long.PopCount(-2)} {int.Log2(1000)}");
Console.WriteLine($"{BitOperations.LeadingZeroCount(0u)} {BitOperations.TrailingZeroCount(96L)} {BitOperations.RoundUpToPowerOf2(1000u)} {BitOperations.Crc32C(1, 12345u)}");

Func<double, double>[] functions = [Math.Sin, Math.Cos, Math.Tan, Math.Asin, Math.Atan, Math.Sinh, Math.Acosh, Math.Exp, Math.Log, Math.Log2, Math.Log10, Math.Cbrt, Math.Sqrt, Math.Ceiling, Math.Floor, Math.Round, Math.Truncate, Math.Abs];
Console.WriteLine(string.Join(" ", functions.Select(f => f(0.7).ToString("G10"))));
Func<float, float>[] singles = [MathF.Sin, MathF.Acos, MathF.Tanh, MathF.Exp, MathF.Log, MathF.Cbrt, MathF.Sqrt, MathF.Ceiling, MathF.Round];
Console.WriteLine(string.Join(" ", singles.Select(f => f(0.7f).ToString("G5"))));
Console.WriteLine($"{Math.Pow(2, 0.5)} {Math.Pow(-8, 1 / 3.0)} {Math.Atan2(0, -1)} {Math.IEEERemainder(11, 3)} {-7.5 % 2} {Math.FusedMultiplyAdd(0.1, 10, -1)} {Math.ScaleB(3, 4)} {Math.ILogB(1000)}");
Console.WriteLine($"{Math.SinCos(0)} {Math.Round(2.675, 2)} {Math.CopySign(3, -0.0)} {Math.BitIncrement(1)} {Math.Clamp(15, 0, 10)} {Math.DivRem(-7, 2)} {double.Hypot(3, 4)} {double.Lerp(0, 8, 0.25)}");

var turned = Vector3.Transform(Vector3.Cross(Vector3.UnitX, new Vector3(1, 2, 3)), Matrix4x4.CreateScale(2) * Matrix4x4.CreateTranslation(1, 1, 1));
Console.WriteLine($"{turned} {turned.LengthSquared()} {Vector2.Normalize(new Vector2(3, 4))} {Quaternion.Identity * new Quaternion(1, 2, 3, 4)} {Vector.Sum(new Vector<int>(3) * 2) / Vector<int>.Count}");

foreach (Func<object> bad in new Func<object>[] { () => balance / 0, () => decimal.MaxValue * balance, () => (int)factorial, () => checked(wide * 2), () => Math.Abs(int.MinValue), () => byte.CreateChecked(-1) })
{
    try { Console.WriteLine(bad()); }
    catch (ArithmeticException e) { Console.WriteLine($"{e.GetType().Name}: {e.Message}"); }
}

static T Mean<T>(ReadOnlySpan<T> values) where T : INumber<T>
{
    T sum = T.Zero;
    foreach (T value in values) sum += value;
    return sum / T.CreateChecked(values.Length);
}
