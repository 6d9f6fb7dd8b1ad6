// Dies of the NullReferenceException that the argument names.
using System;
using System.Collections.Generic;
using System.Threading.Tasks;

sealed class Customer { public string Name; public int[] Scores; }

sealed class Order
{
    public Customer Customer { get; set; }
    public Order Next;
    public List<Customer> Others = [null, null];
    public static Customer Owner;

    public Customer Find(int first, string second) => null;
    public int OwnLength() => Next.Others.Count;
}

static class Program
{
    static int Property(Order order) => order.Customer.Name.Length;
    static void Store(Order order, bool flag) => order.Next.Next = flag ? order : new Order();
    static int Element(Order order, int i) => order.Others[i].Name.Length;
    static void Array(Customer customer, int i) => customer.Scores[i + 1] = Math.Max(i, 2);
    static string Call(Order order) => order.Find(1, "a").Name;
    static string Argument(Customer customer) => customer.Name.Replace("a", customer.ToString());
    static string Either(Order order, bool flag) => (flag ? order.Customer : Order.Owner).Name;

    static string Local(Order order)
    {
        Customer buyer = order.Customer;
        GC.KeepAlive(buyer);
        return buyer.Name + buyer.Name;
    }

    static async Task<int> Later(Order order)
    {
        await Task.Yield();
        return order.Customer.Name.Length;
    }

    static void Main(string[] args)
    {
        var order = new Order();
        Func<object> closure = () => order.Next.Customer;
        switch (args[0])
        {
            case "property": Property(order); break;
            case "store": Store(order, true); break;
            case "element": Element(order, 1); break;
            case "array": Array(new Customer(), 0); break;
            case "call": Call(order); break;
            case "argument": Argument(new Customer()); break;
            case "this": order.OwnLength(); break;
            case "static": Console.WriteLine(Order.Owner.Name); break;
            case "local": Local(order); break;
            case "async": Later(order).Wait(); break;
            case "closure": closure(); break;
            case "either": Either(order, true); break;
            case "thrown": throw new NullReferenceException();
        }
    }
}
