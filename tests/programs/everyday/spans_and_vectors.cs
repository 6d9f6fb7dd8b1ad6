// Searching and reinterpreting memory, and the vector types that every machine has.
using System;
using System.Buffers;
using System.Buffers.Binary;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;
using System.Text;

byte[] bytes = Enumerable.Range(0, 300).Select(i => (byte)(i * 37)).ToArray();
long total = 0;
for (int length = 0; length < 70; length++)
{
    Span<byte> window = bytes.AsSpan(length, length);
    total = total * 31 + window.IndexOf((byte)111) + window.LastIndexOfAny((byte)1, (byte)74) + window.IndexOfAnyInRange((byte)10, (byte)12) + window.Count((byte)37);
    total += window.SequenceCompareTo(bytes.AsSpan(256 + length % 9)) + window.CommonPrefixLength(bytes.AsSpan(length));
    window.CopyTo(bytes.AsSpan(length + 3));
    window.Reverse();
}
Console.WriteLine($"{total} {BinaryPrimitives.ReadUInt32BigEndian(bytes)} {BitConverter.ToInt16(bytes, 5)} {MemoryMarshal.Cast<byte, Pixel>(bytes)[7]} {MemoryMarshal.Read<long>(bytes.AsSpan(1))}");

ReadOnlySpan<char> line = "alpha=1, beta=22, gamma=333, a rather longer tail with ünïcödé in it";
foreach (Range range in line.Split(',')) Console.Write($"[{line[range].Trim()}]");
Console.WriteLine($" {line.IndexOfAny(SearchValues.Create("0123456789"))} {line.IndexOfAny(SearchValues.Create(["GAMMA", "tail"], StringComparison.OrdinalIgnoreCase))} {Ascii.IsValid(line)}");
Console.WriteLine(Encoding.UTF8.GetString(Convert.FromBase64String(Convert.ToBase64String(Encoding.UTF8.GetBytes(line.ToString())))).Replace('a', 'A'));

var output = new ArrayBufferWriter<int>();
output.Write([5, 3, 9]);
Memory<int> copy = output.WrittenMemory.ToArray();
copy.Span.Sort();
var reader = new SequenceReader<int>(new ReadOnlySequence<int>(copy));
Console.WriteLine($"{reader.TryAdvanceTo(5)} {reader.Remaining} {Sum(1, 2, 3, 4)} {Unsafe.SizeOf<Pixel>()} {Marshal.SizeOf<Pixel>()} {Unsafe.BitCast<float, uint>(1f):x}");

var ring = new Ring();
for (int i = 0; i < 10; i++) ring[i % 4] += i;
GC.Collect();
Console.WriteLine(string.Join(",", ((ReadOnlySpan<string>)ring).ToArray()));

var integers = Vector128.Create(1, -2, 3, int.MaxValue);
var reals = Vector128.ConvertToSingle(integers >> 1) * 0.5f;
Console.WriteLine($"{integers + Vector128<int>.One} {Vector128.Dot(integers, Vector128<int>.Indices)} {reals} {Vector128.Max(reals, Vector128<float>.Zero)}");
Console.WriteLine($"{Vector128.Shuffle(integers, Vector128.Create(3, 3, 0, 9))} {Vector128.LessThan(integers, Vector128.Create(2)).ExtractMostSignificantBits()} {Vector128.Widen(integers)}");
Console.WriteLine($"{Vector128.Narrow(integers, -integers)} {Vector256.Sum(Vector256.Create(bytes).AsUInt16())} {Vector256.Create(integers, ~integers).GetUpper()} {Vector64.Create(1.5).ToScalar()}");

unsafe
{
    int* block = (int*)NativeMemory.AllocZeroed(16, sizeof(int));
    new Span<int>(block + 4, 8).Fill(3);
    fixed (byte* first = bytes) Buffer.MemoryCopy(block, first, bytes.Length, 64);
    NativeMemory.Free(block);
    Console.WriteLine(bytes.Take(64).Sum(b => b));
}

static int Sum(params ReadOnlySpan<int> values) => values is [var first, .. var rest] ? first + Sum(rest) : 0;

record struct Pixel(byte Red, byte Green, short Depth);

[InlineArray(4)]
struct Ring { string element; }
