// Records, LINQ, decimals, exceptions and a hot loop: `cilica examples/orders.cs`.

Order[] orders = [new("Ada", "tea", 4.50m), new("Linus", "coffee", 3.20m), new("Ada", "cake", 6.25m), new("Grace", "tea", 4.50m)];

foreach (var group in orders.GroupBy(order => order.Customer).OrderByDescending(group => group.Sum(order => order.Price)))
    Console.WriteLine($"{group.Key,-6} {group.Sum(order => order.Price),6:F2}  {string.Join(", ", group.Select(order => order.Item))}");

try
{
    var menu = orders.DistinctBy(order => order.Item).ToDictionary(order => order.Item, order => order.Price);
    Console.WriteLine(menu["soup"]);
}
catch (KeyNotFoundException error)
{
    Console.WriteLine(error.Message);
}

var composite = new bool[10_000_000];
int primes = 0;
for (int n = 2; n < composite.Length; n++)
{
    if (composite[n])
        continue;
    primes++;
    for (long multiple = (long)n * n; multiple < composite.Length; multiple += n)
        composite[multiple] = true;
}
Console.WriteLine($"There are {primes:N0} primes below {composite.Length:N0}.");

record Order(string Customer, string Item, decimal Price);
