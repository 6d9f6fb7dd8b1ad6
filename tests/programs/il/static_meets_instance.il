// A static method cannot implement an instance method, nor the other way round.
.assembly extern System.Runtime { }
.assembly extern System.Console { }
.assembly static_meets_instance { }

.class interface abstract IStatic { .method public static abstract virtual int32 Get() { } }
.class interface abstract IInstance { .method public abstract virtual newslot instance int32 Get() { } }

.class ByInstance extends [System.Runtime]System.Object implements IStatic
{
  .method public virtual instance int32 Other() { .override method int32 IStatic::Get() ldc.i4.1 ret }
}
.class Heir extends ByInstance { }

.class ByStatic extends [System.Runtime]System.Object implements IInstance
{
  .method public specialname rtspecialname instance void .ctor() { ret }
  .method public static int32 Other() { .override method instance int32 IInstance::Get() ldc.i4.2 ret }
}

.method static int32 Own() noinlining { constrained. ByInstance call int32 IStatic::Get() ret }
.method static int32 Inherited() noinlining { constrained. Heir call int32 IStatic::Get() ret }
.method static int32 Dispatched() noinlining
{
  newobj instance void ByStatic::.ctor()
  callvirt instance int32 IInstance::Get()
  ret
}

.method static void Try(native int target)
{
  .try { ldarg.0 calli int32() call void [System.Console]System.Console::WriteLine(int32) leave done }
  catch [System.Runtime]System.TypeLoadException
  {
    pop
    ldstr "TypeLoadException"
    call void [System.Console]System.Console::WriteLine(string)
    leave done
  }
done:
  ret
}

.method static void Main()
{
  .entrypoint
  ldftn int32 Own() call void Try(native int)
  ldftn int32 Inherited() call void Try(native int)
  ldftn int32 Dispatched() call void Try(native int)
  ret
}
