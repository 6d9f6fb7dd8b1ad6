"""Calls calls.dll through pythonnet, and is called back. The arguments are a DOTNET_ROOT and the assembly."""

import sys

import pythonnet

pythonnet.load("coreclr", dotnet_root=sys.argv[1])

import clr

clr.AddReference(sys.argv[2].removesuffix(".dll"))
from System import Func, Int32, Reflection


def triple(number: int) -> int:
    return 3 * number


calls = Reflection.Assembly.LoadFrom(sys.argv[2]).GetType("Calls")
print(calls.GetMethod("Twice").Invoke(None, [Func[Int32, Int32](triple), Int32(2)]))
