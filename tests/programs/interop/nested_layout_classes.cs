// A layout class that is a field lies in line in native memory, aligned by its own fields and its packing.
using System;
using System.Runtime.InteropServices;

foreach (Type type in new[] { typeof(HoldsUnion), typeof(HoldsPacked), typeof(HoldsOdd) })
    Console.WriteLine($"{type}: {Marshal.OffsetOf(type, "Inner")} {Marshal.OffsetOf(type, "After")} of {Marshal.SizeOf(type)}");

[StructLayout(LayoutKind.Explicit)] class Union { [FieldOffset(0)] public long Wide; [FieldOffset(0)] public byte Narrow; }
[StructLayout(LayoutKind.Explicit, Pack = 2)] class Packed { [FieldOffset(0)] public long Wide; }
[StructLayout(LayoutKind.Explicit)] class Odd { [FieldOffset(0)] public int Wide; [FieldOffset(4)] public byte Narrow; }
struct HoldsUnion { public byte Before; public Union Inner; public byte After; }
struct HoldsPacked { public byte Before; public Packed Inner; public byte After; }
struct HoldsOdd { public byte Before; public Odd Inner; public byte After; }
