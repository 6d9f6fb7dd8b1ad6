//! Compares names, sizes, field offsets, interface lists and interface dispatch with the stock runtime's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cilica_host::Sdk;
use cilica_types::{Context, NameFormat, Token, Type};

/// Only precompiled assemblies whose classes have no odd-sized parents in other assemblies: the stock
/// runtime pads those for the sake of its precompiled code, which we have no reason to do.
const ASSEMBLIES: [&str; 3] = ["System.Private.CoreLib", "System.Linq", "System.Collections.Immutable"];
const CONFIGURATION: &str = r#"{"runtimeOptions":{"framework":{"name":"Microsoft.NETCore.App","version":"10.0.0"}}}"#;

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    text
}

fn compile_describer(sdk: &Sdk) -> PathBuf {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("describe.dll");
    let references = fs::read_dir(&sdk.references).unwrap().map(|entry| entry.unwrap().path());
    let references = references.filter(|path| path.extension().is_some_and(|it| it == "dll"));
    output_of(
        Command::new(sdk.dotnet())
            .arg(sdk.csharp_compiler())
            .args(["-nologo", "-noconfig", "-nostdlib", "-warn:0", &format!("-out:{}", program.display())])
            .args(references.map(|path| format!("-r:{}", path.display())))
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/types/describe.cs")),
    );
    fs::write(program.with_extension("runtimeconfig.json"), CONFIGURATION).unwrap();
    program
}

fn describe(ty: Type) -> Vec<String> {
    ty.complete().unwrap();
    let mut facts = vec![ty.format_name(NameFormat::ASSEMBLY_QUALIFIED), format!("size {}", ty.size().unwrap())];
    let fields = ty.fields().filter(|field| !field.is_static());
    facts.extend(fields.map(|field| format!("{}@{}", field.name(), field.offset().unwrap())));
    for &interface in ty.interfaces().unwrap() {
        facts.push(interface.to_string());
        for method in interface.methods().filter(|it| !ty.is_interface() && it.is_virtual() && !it.is_final()) {
            let target = ty.find_implementation(method).unwrap().map(|target| target.token().0.to_string());
            facts.push(format!("{}={}", method.name(), target.unwrap_or_default()));
        }
    }
    facts
}

#[test]
fn types_are_as_on_the_stock_runtime() {
    let sdk = Sdk::find().unwrap();
    let program = compile_describer(&sdk);
    let expected = output_of(Command::new(sdk.dotnet()).arg(&program).args(ASSEMBLIES));
    let system = crate::new_system();
    system.load_from_path(&program).unwrap();
    let mut differences = Vec::new();
    for line in expected.lines() {
        let [assembly, token, argument, facts] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let module = system.load_by_name(assembly).unwrap();
        let definition = module.resolve_type(Token(token.parse().unwrap()), Context::EMPTY).unwrap();
        let arguments = vec![system.corelib_type("System", argument).unwrap(); definition.type_arguments().len()];
        let ty = definition.instantiate(&arguments).unwrap();
        ty.check_constraints().unwrap();
        let ours = describe(ty);
        if ours.join("|") != facts {
            let first = ours.iter().zip(facts.split('|')).find(|(ours, stock)| ours != stock);
            differences.push(format!("{ty}: (ours, stock) = {first:?}"));
        }
    }
    assert!(expected.lines().count() > 3000);
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
}
