// Static fields that live in the image can be written to, directly and through their addresses.
.assembly extern mscorlib { }
.assembly writable_data { }

.data COUNT = int32(5)
.data TABLE = { int16(1), int16(2), int16(3) }
.data LATE = int64(0)

.class public Late
{
  .field public static initonly int64 filled at LATE
  .method static void .cctor() { ldc.i8 77 stsfld int64 Late::filled ret }
}

.class public Program
{
  .field static int32 count at COUNT
  .field static int32 alias at COUNT
  .field static int16 table at TABLE

  .method static void Main()
  {
    .entrypoint
    AGAIN: ldsfld int32 Program::count ldc.i4.1 add dup stsfld int32 Program::count ldc.i4 100000 blt AGAIN
    ldsfld int32 Program::alias call void [mscorlib]System.Console::WriteLine(int32)
    ldsflda int16 Program::table ldc.i4.4 add dup dup ldind.i2 ldc.i4.s 10 mul stind.i2
    ldind.i2 call void [mscorlib]System.Console::WriteLine(int32)
    ldsfld int64 Late::filled call void [mscorlib]System.Console::WriteLine(int64)
    ret
  }
}
