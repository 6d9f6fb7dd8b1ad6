// Prints its process id, then ends at once in the way that the argument names.
using System;

Console.WriteLine(Environment.ProcessId);
if (args[0] == "exit")
    Environment.Exit(3);
Environment.FailFast("as asked");
