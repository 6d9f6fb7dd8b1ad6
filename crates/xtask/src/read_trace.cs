// Prints the first events of each kind in a trace, as TraceEvent reads them. Usage: read_trace LIBRARY.dll FILE
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;

dynamic source = Activator.CreateInstance(Assembly.LoadFrom(args[0]).GetType("Microsoft.Diagnostics.Tracing.EventPipeEventSource"), args[1]);
var counts = new Dictionary<string, int>();
Action<object> print = (dynamic written) =>
{
    string name = $"{written.ProviderName} {written.EventName}";
    string fields = string.Join(" ", ((string[])written.PayloadNames).Select(field => $"{field}={written.PayloadByName(field)}"));
    counts[name] = counts.GetValueOrDefault(name) + 1;
    if (counts[name] <= 20 || fields.Contains("Fibonacci")) Console.WriteLine($"{name} {fields}");
};
foreach (object parser in new[] { source.Clr, source.Dynamic })
{
    EventInfo all = parser.GetType().GetEvent("All");
    all.AddEventHandler(parser, Delegate.CreateDelegate(all.EventHandlerType, print.Target, print.Method));
}
source.Process();
Console.WriteLine($"lost {source.EventsLost}");
