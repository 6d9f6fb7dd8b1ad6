// The concurrency that creeps into ordinary programs: delays, the pool, parallel loops and a worker.
using System;
using System.Collections.Concurrent;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

await Task.Delay(5);
await Task.Yield();
Console.WriteLine((await Task.WhenAll(Enumerable.Range(1, 8).Select(n => Task.Run(() => n * n)))).Sum());
long total = 0;
Parallel.For(0, 10_000, i => Interlocked.Add(ref total, i.ToString().Length));
Console.WriteLine($"{total} {Enumerable.Range(0, 5000).AsParallel().Where(n => n % 7 == 0).Sum()}");

using var queue = new BlockingCollection<int>(2);
var worker = new Thread(() => Console.WriteLine(queue.GetConsumingEnumerable().Sum())) { Name = "worker" };
worker.Start();
for (int i = 0; i < 100; i++) queue.Add(i);
queue.CompleteAdding();
worker.Join();

using var cancel = new CancellationTokenSource(10);
try { await Task.Delay(Timeout.Infinite, cancel.Token); }
catch (OperationCanceledException e) { Console.WriteLine(e.Message); }
