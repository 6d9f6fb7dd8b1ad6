// Files, folders, streams and the process's surroundings.
using System;
using System.Diagnostics;
using System.IO;
using System.IO.Compression;
using System.Linq;
using System.Text;

string folder = Directory.CreateTempSubdirectory("files é ").FullName;
try
{
    string notes = Path.Combine(folder, "notes.txt");
    File.WriteAllLines(notes, Enumerable.Range(1, 2000).Select(n => $"línea {n}"));
    File.AppendAllText(notes, "end");
    Console.WriteLine($"{new FileInfo(notes).Length} {File.ReadLines(notes).Count(line => line.EndsWith('7'))} {File.ReadAllText(notes)[^8..]}");

    string data = Path.Combine(Directory.CreateDirectory(Path.Combine(folder, "a", "b")).FullName, "data.bin");
    using (var writer = new BinaryWriter(File.Create(data)))
    {
        writer.Write(42);
        writer.Write("text");
        writer.Write(1.5m);
        writer.Write7BitEncodedInt(300);
    }
    using (var reader = new BinaryReader(File.OpenRead(data)))
        Console.WriteLine($"{reader.ReadInt32()} {reader.ReadString()} {reader.ReadDecimal()} {reader.Read7BitEncodedInt()} {reader.Read()}");

    using (var stream = new FileStream(data, FileMode.Open))
    {
        stream.Seek(-2, SeekOrigin.End);
        stream.Write("tail"u8);
        Console.WriteLine($"{stream.Length} {stream.Position}");
    }
    using (var packer = new GZipStream(File.Create(notes + ".gz"), CompressionLevel.Fastest))
        packer.Write(File.ReadAllBytes(notes));
    using (var unpacker = new StreamReader(new GZipStream(File.OpenRead(notes + ".gz"), CompressionMode.Decompress)))
        Console.WriteLine(unpacker.ReadToEnd() == File.ReadAllText(notes));

    File.Copy(notes, Path.ChangeExtension(notes, "bak"));
    File.Move(notes, Path.Combine(folder, "a", "moved.txt"));
    var entries = Directory.EnumerateFileSystemEntries(folder, "*", SearchOption.AllDirectories);
    Console.WriteLine(string.Join(" ", entries.Select(path => Path.GetRelativePath(folder, path)).Order(StringComparer.Ordinal)));

    foreach (Action bad in new Action[] { () => File.ReadAllText(notes), () => File.Create(Path.Combine(notes, "x")), () => Directory.Delete(folder) })
    {
        try { bad(); }
        catch (IOException e) { Console.WriteLine($"{e.GetType().Name}: {e.Message.Replace(folder, "~")}"); }
    }
}
finally
{
    Directory.Delete(folder, true);
}

var memory = new MemoryStream();
using (var writer = new StreamWriter(memory, Encoding.Unicode, leaveOpen: true)) writer.Write("wide");
memory.Position = 0;
Console.WriteLine($"{memory.Length} {new StreamReader(memory).ReadLine()} {Console.ReadLine() ?? "no input"} {Console.IsInputRedirected}");

TextWriter console = Console.Out;
var captured = new StringWriter();
Console.SetOut(captured);
Console.Write("{0}+{1}", 1, 2);
Console.SetOut(console);
Console.OutputEncoding = new UTF8Encoding(false);
using (var fast = new StreamWriter(Console.OpenStandardOutput())) fast.WriteLine(captured);

Environment.SetEnvironmentVariable("GREETING", "hi");
Console.WriteLine($"{Environment.ExpandEnvironmentVariables("%GREETING%!")} {Environment.Version.Major} {Environment.ProcessorCount > 0} {Environment.Is64BitProcess} {Environment.CurrentManagedThreadId}");
Console.WriteLine($"{Path.GetFileName(Environment.GetCommandLineArgs()[0])} {File.Exists(AppContext.BaseDirectory + "files_and_streams.dll")} {AppDomain.CurrentDomain.FriendlyName} {Environment.TickCount64 > 0}");
var watch = Stopwatch.StartNew();
System.Threading.Thread.Sleep(20);
Console.WriteLine(watch.ElapsedMilliseconds >= 19);
AppDomain.CurrentDomain.ProcessExit += (_, _) => Console.WriteLine("exiting");
