// Libraries that build on reflection and run-time code: JSON, XML, expression trees and dynamic.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Linq.Expressions;
using System.Text.Json;
using System.Text.Json.Nodes;
using System.Text.Json.Serialization;
using System.Xml.Linq;

var order = new Order(7, "é\"", [new Line { Item = "tea", Price = 4.5m, Day = DayOfWeek.Monday }], new() { ["gift"] = true });
string json = JsonSerializer.Serialize(order, new JsonSerializerOptions(JsonSerializerDefaults.Web) { Converters = { new JsonStringEnumConverter() } });
Console.WriteLine(json);
Console.WriteLine(JsonSerializer.Deserialize<Order>(JsonSerializer.Serialize(order)).Lines[0].Price + " " + JsonNode.Parse(json)["lines"][0]["day"]);
Console.WriteLine(new XElement("order", new XAttribute("id", 7), XElement.Parse("<a><b>1</b><b>2</b></a>").Elements().Reverse()));

Expression<Func<Line, int, decimal>> total = (line, count) => line.Item.Length > 2 ? line.Price * count : 0;
Console.WriteLine($"{total} = {total.Compile()(order.Lines[0], 3)}");
Console.WriteLine(new[] { 3, 1, 2 }.AsQueryable().Where(n => n > 1).OrderBy(n => n).First());
dynamic late = order;
Console.WriteLine(late.Id + 1.5 + late.Note);

record Order(int Id, string Note, List<Line> Lines, Dictionary<string, bool> Options);
class Line { public string Item { get; set; } public decimal Price { get; set; } public DayOfWeek Day { get; set; } }
