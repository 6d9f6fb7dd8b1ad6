// The collections of the class library, with keys and elements of many shapes.
using System;
using System.Buffers;
using System.Collections;
using System.Collections.Concurrent;
using System.Collections.Frozen;
using System.Collections.Generic;
using System.Collections.Immutable;
using System.Collections.ObjectModel;
using System.Collections.Specialized;
using System.Linq;

var random = new Random(7);
var byPoint = new Dictionary<Point, int>();
var byTuple = new Dictionary<(int, string), List<int>>();
var byEnum = new SortedDictionary<DayOfWeek, double?>();
var byMixed = new HashSet<Mixed>();
for (int i = 0; i < 3000; i++)
{
    var point = new Point { X = random.Next(20), Y = random.Next(20) };
    byPoint[point] = byPoint.GetValueOrDefault(point) + 1;
    byTuple.TryAdd((point.X, "k" + point.Y % 3), []);
    byTuple[(point.X, "k" + point.Y % 3)].Add(i);
    byEnum[(DayOfWeek)(i % 7)] = i % 5 == 0 ? null : i / 4.0;
    byMixed.Add(new Mixed { Name = "n" + point.X % 4, Weight = point.Y % 2 == 0 ? 0.0 : -0.0, Tag = (byte)(i % 3) });
}
Console.WriteLine($"{byPoint.Count} {byPoint.Values.Max()} {byTuple.Count} {byTuple[(3, "k1")].Count} {byMixed.Count}");
Show(byEnum);

var list = Enumerable.Range(0, 200).Select(_ => random.Next(1000)).ToList();
list.Sort((a, b) => b.CompareTo(a));
list.RemoveAll(n => n % 3 != 0);
list.InsertRange(2, [-1, -2]);
list.Reverse(0, 5);
Show(list.GetRange(0, 8).ConvertAll(n => n.ToString("x")));
Show(new SortedSet<int>(list).GetViewBetween(100, 200).Reverse());
Show(new SortedList<string, int>(StringComparer.OrdinalIgnoreCase) { ["b"] = 1, ["A"] = 2, ["B"] = 3 });

var linked = new LinkedList<string>(["a", "c"]);
linked.AddAfter(linked.First, "b");
var queue = new PriorityQueue<string, (int, long)>(linked.Select((s, i) => (s, (i % 2, (long)-i))));
Show(new Stack<string>(new Queue<string>([queue.Dequeue(), queue.Dequeue(), queue.Dequeue()])));
Show(new OrderedDictionary<char, Guid> { ['z'] = default, ['a'] = Guid.AllBitsSet });
Show(new BitArray([0b1011]).Xor(new BitArray(32, true)).Cast<bool>().Take(5));
Show(new Hashtable { [1] = "one", [2L] = "two" }.Keys.Cast<object>().Select(k => k.GetType().Name).Order());
Console.WriteLine(new NameValueCollection { { "k", "1" }, { "K", "2" } }["k"]);

var immutable = ImmutableList.Create(1, 2, 3);
Show(immutable.Insert(1, 9).Remove(3).Concat(immutable));
Show(ImmutableSortedDictionary<string, int>.Empty.Add("y", 1).SetItem("x", 2));
Show(ImmutableArray.Create("p", "q").AddRange("r").Sort(StringComparer.Ordinal).Reverse());
var frozen = list.Distinct().ToFrozenDictionary(n => "key" + n, n => n);
Console.WriteLine($"{frozen.Count} {frozen.ContainsKey("key-1")} {list.ToFrozenSet().Contains(-2)} {list.ToImmutableHashSet().Count}");

var concurrent = new ConcurrentDictionary<int, string>();
for (int i = 0; i < 500; i++) concurrent.AddOrUpdate(i % 70, "", (_, old) => old + ".");
Console.WriteLine($"{concurrent.Count} {concurrent[3]} {new ConcurrentQueue<long>([4, 5]).TryDequeue(out long head)} {head} {new ConcurrentBag<int>([1, 2]).Count}");

var observed = new ObservableCollection<string>();
observed.CollectionChanged += (_, e) => Console.WriteLine($"{e.Action} at {e.NewStartingIndex}");
observed.Add("x");
observed[0] = "y";

string[] names = ["pear", "fig", "apple"];
double[] weights = [3, 1, 2];
Array.Sort(weights, names);
Array.Resize(ref names, 4);
Show(names);
var grid = (int[,])Array.CreateInstance(typeof(int), [2, 3], [1, 5]);
grid[2, 7] = 9;
grid.SetValue((short)4, 1, 5);
Show(((int[,])grid.Clone()).Cast<int>());
long[] widened = new long[3];
Array.Copy(new[] { 1, 2, 3 }, widened, 3);
object[] boxed = new object[3];
widened.CopyTo(boxed, 0);
Console.WriteLine($"{boxed[2].GetType()} {Array.IndexOf(boxed, 2L)} {((IList<long>)widened).IsReadOnly} {StructuralComparisons.StructuralEqualityComparer.Equals(widened, boxed)}");
byte[] rented = ArrayPool<byte>.Shared.Rent(100);
ArrayPool<byte>.Shared.Return(rented);
Console.WriteLine($"{rented.Length} {new Lazy<Point>().Value} {Tuple.Create(1, "a").Equals(Tuple.Create(1, "a"))} {Comparer<int?>.Default.Compare(null, 1)}");

static void Show<T>(IEnumerable<T> items) => Console.WriteLine(string.Join(" ", items));

struct Point { public int X, Y; }
struct Mixed { public string Name; public double Weight; public byte Tag; }
