// Methods that claim a body which the runtime does not have, and an array of nothing.
.assembly extern mscorlib { }
.assembly missing_bodies { }

.class public Math { .method public static float64 Sin(float64) cil managed internalcall { } }
.class public import Component
{
  .custom instance void [mscorlib]System.Runtime.InteropServices.GuidAttribute::.ctor(string) = { string('13709620-C279-11CE-A49E-444553540001') }
  .method public specialname instance void .ctor() runtime managed internalcall { }
}

.method static void Internal() noinlining { ldc.r8 1.0 call float64 Math::Sin(float64) pop ret }
.method static void Imported() noinlining { newobj instance void Component::.ctor() pop ret }
.method static void Nothing() noinlining { ldc.i4.1 newarr [mscorlib]System.Void pop ret }

.method static void Try(native int action)
{
  .try { ldarg.0 calli void() leave DONE }
  catch [mscorlib]System.Exception
  {
    callvirt instance class [mscorlib]System.Type [mscorlib]System.Object::GetType()
    call void [mscorlib]System.Console::WriteLine(object)
    leave DONE
  }
  DONE: ret
}

.method static void Main()
{
  .entrypoint
  ldftn void Internal() call void Try(native int)
  ldftn void Imported() call void Try(native int)
  ldftn void Nothing() call void Try(native int)
  ret
}
