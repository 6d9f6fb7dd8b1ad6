// make_deltas SOURCE.cs FOLDER REFERENCE...
//
// Compiles a debug build of the source, and then once more for each of the symbols V1, V2... that it mentions, with
// that symbol and all before it defined. Writes NAME.dll, NAME.pdb and, from Roslyn's EmitDifference, NAME.N.meta and
// NAME.N.il. All versions are one text, so a node's position tells which node of the last version it is.
using System;
using System.Collections.Generic;
using System.Collections.Immutable;
using System.IO;
using System.Linq;
using System.Reflection.Metadata;
using System.Reflection.PortableExecutable;
using System.Text;
using Microsoft.CodeAnalysis;
using Microsoft.CodeAnalysis.CSharp;
using Microsoft.CodeAnalysis.CSharp.Syntax;
using Microsoft.CodeAnalysis.Emit;

string text = File.ReadAllText(args[0]), name = Path.GetFileNameWithoutExtension(args[0]), stem = Path.Combine(args[1], name);
var options = new CSharpCompilationOptions(OutputKind.ConsoleApplication, allowUnsafe: true, deterministic: true);
var empty = CSharpCompilation.Create(name, [], args[2..].Select(path => MetadataReference.CreateFromFile(path)), options);

var last = Version(0);
MemoryStream image = new(), symbols = new();
Require(last.Emit(image, symbols, options: new EmitOptions(debugInformationFormat: DebugInformationFormat.PortablePdb)));
File.WriteAllBytes(stem + ".dll", image.ToArray());
File.WriteAllBytes(stem + ".pdb", symbols.ToArray());

var file = new PEReader(ImmutableArray.Create(image.ToArray()));
var pdb = MetadataReaderProvider.FromPortablePdbImage(ImmutableArray.Create(symbols.ToArray())).GetMetadataReader();
var baseline = EmitBaseline.CreateInitialBaseline(last, ModuleMetadata.CreateFromImage(image.ToArray()), DebugInformation, Locals, true);
for (int generation = 1; text.Contains($"V{generation}"); generation++)
{
    var next = Version(generation);
    var edits = Edits(last, next).ToList();
    MemoryStream metadata = new(), il = new();
    var result = next.EmitDifference(baseline, edits, _ => false, metadata, il, new MemoryStream());
    Require(result);
    File.WriteAllBytes($"{stem}.{generation}.meta", metadata.ToArray());
    File.WriteAllBytes($"{stem}.{generation}.il", il.ToArray());
    (last, baseline) = (next, result.Baseline);
}

CSharpCompilation Version(int generation)
{
    var parsing = new CSharpParseOptions(preprocessorSymbols: Enumerable.Range(1, generation).Select(number => $"V{number}"));
    return empty.AddSyntaxTrees(CSharpSyntaxTree.ParseText(text, parsing, name + ".cs", Encoding.UTF8));
}

static void Require(EmitResult result)
{
    if (!result.Success) throw new Exception(string.Join("\n", result.Diagnostics.Where(it => it.Severity == DiagnosticSeverity.Error)));
}

EditAndContinueMethodDebugInformation DebugInformation(MethodDefinitionHandle method)
{
    ImmutableArray<byte> Find(string kind) => pdb.GetCustomDebugInformation(method).Select(pdb.GetCustomDebugInformation)
        .Where(it => pdb.GetGuid(it.Kind) == new Guid(kind)).Select(it => pdb.GetBlobContent(it.Value)).FirstOrDefault();
    return EditAndContinueMethodDebugInformation.Create(
        Find("755F52A8-91C5-45BE-B4B8-209571E552BD"), Find("A643004C-0240-496F-A783-30D64F4979DE"), Find("8B78CD68-2EDE-420B-980B-E15884B8AAA3"));
}

StandaloneSignatureHandle Locals(MethodDefinitionHandle method)
{
    int address = file.GetMetadataReader().GetMethodDefinition(method).RelativeVirtualAddress;
    return address == 0 ? default : file.GetMethodBody(address).LocalSignature;
}

static IEnumerable<SemanticEdit> Edits(Compilation before, Compilation after)
{
    var nodes = before.SyntaxTrees.Single().GetRoot().DescendantNodes().ToLookup(node => (node.SpanStart, node.RawKind));
    SyntaxNode Earlier(SyntaxNode node) => nodes[(node.SpanStart, node.RawKind)].FirstOrDefault();
    var (old, fresh) = (Declared(before), Declared(after));
    bool IsInBoth(ISymbol symbol) => symbol is null || (old.ContainsKey(Id(symbol)) && fresh.ContainsKey(Id(symbol)));
    foreach (var (id, symbol) in fresh.Where(pair => IsInBoth(pair.Value.ContainingType)))
    {
        if (!old.TryGetValue(id, out var earlier))
            yield return new SemanticEdit(SemanticEditKind.Insert, null, symbol);
        else if (Text(earlier) != Text(symbol))
            yield return new SemanticEdit(SemanticEditKind.Update, earlier, symbol, symbol is IMethodSymbol { IsImplicitlyDeclared: false } ? Earlier : null);
    }
    foreach (var (_, symbol) in old.Where(pair => IsInBoth(pair.Value.ContainingType) && !fresh.ContainsKey(pair.Key)))
        yield return new SemanticEdit(SemanticEditKind.Delete, symbol, fresh[Id(symbol.ContainingType)]);
}

static string Id(ISymbol symbol) => symbol.GetDocumentationCommentId();

static Dictionary<string, ISymbol> Declared(Compilation compilation)
{
    static IEnumerable<ISymbol> Within(INamespaceOrTypeSymbol outer) =>
        outer.GetMembers().SelectMany(member => member is INamespaceOrTypeSymbol inner ? Within(inner).Prepend(member) : [member]);
    return Within(compilation.Assembly.GlobalNamespace)
        .Where(symbol => symbol is IMethodSymbol || (symbol is not INamespaceSymbol && !symbol.IsImplicitlyDeclared)).ToDictionary(Id);
}

// What must stay the same for a symbol not to need an update.
static string Text(ISymbol symbol)
{
    static IEnumerable<SyntaxNode> Nodes(ISymbol symbol) => symbol.DeclaringSyntaxReferences.Select(reference => reference.GetSyntax());
    var nodes = symbol is IMethodSymbol ? Nodes(symbol) : [];
    if (symbol is IMethodSymbol { MethodKind: MethodKind.Constructor or MethodKind.StaticConstructor })
    {
        var members = symbol.ContainingType.GetMembers().Where(it => it is IFieldSymbol { IsConst: false } or IPropertySymbol && it.IsStatic == symbol.IsStatic);
        nodes = nodes.Concat(members.SelectMany(Nodes).SelectMany(node => node.ChildNodes().OfType<EqualsValueClauseSyntax>()));
    }
    return string.Join(" ", nodes.SelectMany(node => node.DescendantTokens())) + string.Join(" ", symbol.GetAttributes());
}
