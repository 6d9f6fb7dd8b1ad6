//! What the host does for a program: options, start-up hooks, plug-ins and compiling source files.

use crate::sandbox::{Run, Sandbox};
use anyhow::{Result, ensure};
use cilica_harness::{Build, repository};
use cilica_host::{Framework, Sdk};
use std::fs;

crate::cases![
    lists_what_is_installed,
    tools_reach_the_sdk_through_cilica,
    fsharp_scripts_run_here_and_see_the_reference_assemblies,
    msbuild_starts_a_compiler_that_finds_dotnet,
    exec_takes_the_options_of_dotnet,
    startup_hooks_run_before_main,
    plugins_find_their_dependencies,
    a_profile_compiles_the_last_start_ahead,
    source_files_are_compiled_when_they_change,
    the_example_runs,
];

fn lists_what_is_installed(sandbox: &Sandbox) -> Result<()> {
    let version = Framework::find()?.version.to_string();
    sandbox.run(&["--list-runtimes"])?.exits(0)?.prints(&[&format!("Microsoft.NETCore.App {version} [/")])?;
    sandbox.run(&["--info"])?.exits(0)?.prints(&["Class library: /", "SDK: /", &version]).map(drop)
}

fn tools_reach_the_sdk_through_cilica(sandbox: &Sandbox) -> Result<()> {
    let version = Sdk::find()?.directory.file_name().unwrap_or_default().to_string_lossy().into_owned();
    sandbox.run(&["--list-sdks"])?.exits(0)?.prints(&[&format!("{version} [/")])?;
    let mut as_dotnet = sandbox.command(&["--version"]);
    as_dotnet.env("DOTNET_HOST_PATH", crate::cilica().canonicalize()?).env("DOTNET_CLI_HOME", sandbox.path("home"));
    Run::of(&mut as_dotnet)?.exits(0)?.prints(&[&version])?;
    sandbox.write("global.json", r#"{ "sdk": { "version": "10.9.900" } }"#)?;
    sandbox.run(&["build"])?.exits(155)?.fails_with(&["global.json", "10.9.900"])
}

fn fsharp_scripts_run_here_and_see_the_reference_assemblies(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("path.fsx", r#"printfn "on %s" System.Environment.ProcessPath"#)?;
    sandbox.write("hidden.fsx", r#"Internal.Console.WriteLine "only the implementation has this""#)?;
    let run = sandbox.run(&["fsi", "--nologo", "--load:path.fsx", "--exec", "hidden.fsx"])?;
    run.prints(&[&format!("on {}", crate::cilica().canonicalize()?.display())])?.fails_with(&["hidden.fsx", "FS0039"])
}

fn msbuild_starts_a_compiler_that_finds_dotnet(sandbox: &Sandbox) -> Result<()> {
    let (sdk, corelib) = (Sdk::find()?, Framework::find()?.directory.join("System.Private.CoreLib.dll"));
    sandbox.write("a.cs", "class A {}")?;
    sandbox.write(
        "a.proj",
        r#"<Project>
             <UsingTask TaskName="Csc" AssemblyFile="$(MSBuildBinPath)/Roslyn/Microsoft.Build.Tasks.CodeAnalysis.dll" />
             <Target Name="Build">
               <Csc Sources="a.cs" References="$(CORELIB)" NoConfig="true" NoStandardLib="true" TargetType="library" />
             </Target>
           </Project>"#,
    )?;
    let mut msbuild = sandbox.command(&[]);
    msbuild.arg(sdk.directory.join("MSBuild.dll")).args(["a.proj", "-nodeReuse:false"]).env("CORELIB", corelib);
    Run::of(&mut msbuild)?.exits(0)?;
    ensure!(sandbox.path("a.dll").is_file(), "nothing was compiled");
    Ok(())
}

fn exec_takes_the_options_of_dotnet(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("echo")?;
    let framework = r#""framework": { "name": "Microsoft.NETCore.App", "version": "8.0.0" }"#;
    sandbox.write(
        "other.json",
        format!(r#"{{ "runtimeOptions": {{ {framework}, "configProperties": {{ "Greeting": "hi" }} }} }}"#),
    )?;
    sandbox
        .run(&["exec", "--runtimeconfig", "other.json", "echo.dll"])?
        .exits(150)?
        .fails_with(&["other.json", "--roll-forward"])?;
    let arguments = ["exec", "--runtimeconfig", "other.json", "--roll-forward", "major", "echo.dll", "--depsfile"];
    sandbox.run(&arguments)?.exits(1)?.prints(&["[--depsfile] hi in"])?;
    sandbox.run(&["--fx-version", "10.9.9", "echo.dll"])?.exits(150)?.fails_with(&["--fx-version", "10.9.9"])
}

fn startup_hooks_run_before_main(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("echo")?;
    sandbox.add("hook", Build::Library, &[])?;
    let mut command = sandbox.command(&["echo.dll"]);
    Run::of(command.env("DOTNET_STARTUP_HOOKS", sandbox.path("hook.dll")))?.exits(0)?.prints(&["hooked\n[]"]).map(drop)
}

fn plugins_find_their_dependencies(sandbox: &Sandbox) -> Result<()> {
    sandbox.add_program("plugin_host")?;
    let library = fs::read(sandbox.add("greeter", Build::Library, &[])?)?;
    sandbox.write("plugin/plugin.dll", "")?;
    sandbox.write("plugin/unix/greeter.dll", library)?;
    let assets = r#""runtimeTargets": { "unix/greeter.dll": { "rid": "unix", "assetType": "runtime" } }"#;
    let dependencies =
        format!(r#"{{ "runtimeTarget": "net", "targets": {{ "net": {{ "greeter/1": {{ {assets} }} }} }} }}"#);
    sandbox.write("plugin/plugin.deps.json", dependencies)?;
    let resolve = || sandbox.run(&["plugin_host.dll", "plugin/plugin.dll"])?.exits(0);
    resolve()?.prints(&["True\n", "/plugin/unix/greeter.dll\n"])?;
    sandbox.write("plugin/plugin.deps.json", "{")?;
    resolve()?.prints(&["plugin.deps.json", "line 1"]).map(drop)
}

fn a_profile_compiles_the_last_start_ahead(sandbox: &Sandbox) -> Result<()> {
    let is_compiled_ahead = || {
        let run = sandbox.run(&["profiled.dll"])?.exits(0)?.prints(&["sum 10\n"])?;
        anyhow::Ok(run.stdout.contains("compiled ahead: True"))
    };
    sandbox.add_program("profiled")?;
    ensure!(!is_compiled_ahead()?, "the first start has no profile");
    let has_spare_processor = std::thread::available_parallelism()?.get() > 1;
    ensure!(is_compiled_ahead()? == has_spare_processor, "the second start plays the first one's profile");
    let profile = fs::read_to_string(sandbox.path("start.cilica"))?;
    sandbox.write("start.cilica", profile.replace(" 600", " 200").replace("1 3 0", "2 3 1"))?;
    ensure!(!is_compiled_ahead()?, "a damaged profile is passed over");
    Ok(())
}

fn source_files_are_compiled_when_they_change(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("my app.cs", "Console.WriteLine(args.Single() + 1)")?;
    sandbox.run(&["my app.cs", "x"])?.fails_with(&["my app.cs(1,37): error CS1002"])?;
    sandbox.write(
        "my app.cs",
        "Console.WriteLine(args.Single() + File.GetLastWriteTime(typeof(Program).Assembly.Location).Ticks);",
    )?;
    let first = sandbox.run(&["my app.cs", "x"])?.exits(0)?.prints(&["x6"])?;
    sandbox.run(&["my app.cs", "x"])?.exits(0)?.prints(&[&first.stdout])?;
    sandbox.write("my app.cs", "\nthrow new Exception();")?;
    sandbox.run(&["my app.cs"])?.exits(134)?.fails_with(&["my app.cs:line 2"])
}

fn the_example_runs(sandbox: &Sandbox) -> Result<()> {
    let run = Run::of(sandbox.command(&[]).arg(repository().join("examples/orders.cs")))?;
    run.exits(0)?.prints(&["Ada     10.75  tea, cake", "'soup'", "664,579 primes"]).map(drop)
}
