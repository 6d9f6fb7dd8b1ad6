// The habits of several disassemblers, and no `.assembly extern`.
.assembly _ { .hash algorithm 0x00008004 // SHA1
  .ver 0:0:0:0 }
.imagebase 0x10000000 .file alignment 0x00000200 .subsystem 0x0003 .corflags 0x00000001
.typelist { Program }
.class private auto ansi '<Module>' extends [mscorlib]System.Object { }
.class /*02000002*/ public auto ansi flags(0x100000)
  Program
    extends [System.Runtime/*23000001*/]System.Object
{
  .custom instance void [System.Runtime]System.ObsoleteAttribute::.ctor(string)
    = (
      01 00 03 6f 6c 64 // ...old
      00 00
    )
  .field private static initonly unsigned int8 small;
  .field public marshal(safearray bstr) string[] names
  .field public marshal(interface(iidparam = 1)) object unknown
  .field static int32 number at I_0001
  .data cil I_0001 = bytearray (2A 00 00 00)

  .method private hidebysig static int32
    Main(
      string[] args
    ) cil managed
  {
    .entrypoint
    .locals /*11000001*/ init (
      [0] class [System.Collections]System.Collections.Generic.List`1<int32>,
      [1] float64 'value'
    )
    IL_0000: /* 73 | (0A)000001 */ newobj instance void class [System.Collections]System.Collections.Generic.List`1<int32>::.ctor()
    IL_0005: stloc.s V_0
    ldloc.0
    ldsfld int32 .this::number
    callvirt instance void class [System.Collections]System.Collections.Generic.List`1<int32>::Add(!0/*int32*/)
    ldc.r8 -inf
    stloc 'value'
    .try
    {
      ldnull
      throw
    } // end .try
    filter
    {
      pop
      ldc.i4.1
      endfilter
    } // end filter
    catch
    {
      pop
      ldstr "caught "
      + "{0} {1}"
      ldloc.0
      ldc.i4.0
      callvirt instance !0 class [System.Collections]System.Collections.Generic.List`1<int32>::get_Item(int32)
      box [System.Runtime]System.Int32
      ldloc 'value'
      ldc.r8 (00 00 00 00 00 00 F0 FF)
      ceq
      box bool
      call void [System.Console]System.Console::WriteLine(string,
                                                          object, object)
      leave.s DONE
    } // end handler
    DONE: ldc.i4.7
    ret
  } // end of method Program::Main
}
