// Type definitions that C# cannot write: interfaces that collapse, a generic parameter as a base class,
// variance in the wrong place, a class that overrides its own method, and a class declared in two parts.
.assembly extern mscorlib { }
.assembly odd_hierarchies { }

.class public interface abstract I`1<T> { }
.class public interface abstract J`1<T> implements class I`1<!T> { }
.class public Both`2<T, U> implements class I`1<!T>, class I`1<!U> { }
.class public Indirect`2<T, U> implements class J`1<!T>, class I`1<!U> { }
.class public interface abstract BothInterface`2<T, U> implements class I`1<!T>, class I`1<!U> { }
.class public First`1<T> implements class I`1<!T> { }
.class public Second`2<T, U> extends class First`1<!T> implements class I`1<!U> { }
.class public FromParameter`1<T> extends !T { }
.class public interface abstract Out`1<+T> { }
.class public interface abstract In`1<-T> { }
.class public interface abstract RightBase`1<+T> implements class In`1<class In`1<!T>> { }
.class public interface abstract WrongBase`1<+T> implements class In`1<!T[]> { }
.class public interface abstract RightBound`1<+T> { .method public abstract virtual instance void M<(class In`1<!T>) U>() { } }
.class public interface abstract WrongBound`1<+T> { .method public abstract virtual instance void M<(class Out`1<!T>) U>() { } }
.class public abstract UsesWrongBound implements class WrongBound`1<int32> { }
.class public OverridesNothing { .method public newslot virtual instance void M() { .override OverridesNothing::Absent ret } }

.class public sealed SelfOverriding
{
  .method public specialname instance void .ctor() { ldarg.0 call instance void [mscorlib]System.Object::.ctor() ret }
  .method public newslot virtual instance int32 Named() { ldc.i4.1 ret }
  .method public newslot virtual instance int32 Other() { .override SelfOverriding::Named ldc.i4.2 ret }
}

.class public Precise { }
.class public beforefieldinit Precise
{
  .method static void .cctor() { ldstr "initialized" call void [mscorlib]System.Console::WriteLine(string) ret }
  .method public static void Touch() { ret }
}

.method static void Load(string name)
{
  .locals init (string result)
  .try
  {
    ldarg.0 ldc.i4.1 call class [mscorlib]System.Type [mscorlib]System.Type::GetType(string, bool)
    pop
    ldstr " loads" stloc.0 leave DONE
  }
  catch [mscorlib]System.TypeLoadException { pop ldstr " is refused" stloc.0 leave DONE }
  DONE: ldarg.0 ldloc.0 call string [mscorlib]System.String::Concat(string, string)
  call void [mscorlib]System.Console::WriteLine(string)
  ret
}

.method static void Main()
{
  .entrypoint
  ldstr "Both`2[System.Int32,System.Int64]" call void Load(string)
  ldstr "Both`2[System.Int32,System.Int32]" call void Load(string)
  ldstr "Both`2[System.String,System.Object]" call void Load(string)
  ldstr "Both`2[System.String,System.String]" call void Load(string)
  ldstr "Indirect`2[System.Int32,System.Int32]" call void Load(string)
  ldstr "BothInterface`2[System.Int32,System.Int32]" call void Load(string)
  ldstr "Second`2[System.Int32,System.Int32]" call void Load(string)
  ldstr "FromParameter`1[System.Object]" call void Load(string)
  ldstr "RightBase`1[System.Object]" call void Load(string)
  ldstr "WrongBase`1[System.Object]" call void Load(string)
  ldstr "RightBound`1[System.Object]" call void Load(string)
  ldstr "WrongBound`1[System.Object]" call void Load(string)
  ldstr "UsesWrongBound" call void Load(string)
  ldstr "OverridesNothing" call void Load(string)
  newobj instance void SelfOverriding::.ctor() dup
  call instance int32 SelfOverriding::Named() call void [mscorlib]System.Console::WriteLine(int32)
  callvirt instance int32 SelfOverriding::Named() call void [mscorlib]System.Console::WriteLine(int32)
  call void Precise::Touch()
  ret
}
