//! `cilica compile`: precompiles an application into a file beside it, or the class library into the cache.

use crate::cli::Failure;
use crate::cli::cache::{WHY_OFF, lock_all, megabytes};
use cilica_abi::convention::Target;
use cilica_cache::{Flavor, Folder};
use cilica_host::{App, Assembly, Framework, Options, Search};
use cilica_metadata::Table;
use cilica_types::{InstructionSets, Module, TypeSystem};
use cilica_vm::{Precompiled, Progress, Runtime};
use lexopt::prelude::*;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub fn command(mut parser: lexopt::Parser) -> Result<ExitCode, Failure> {
    let (mut program, mut output, mut is_framework) = (None, None, false);
    let (mut profiles, mut level) = (Vec::new(), None);
    while let Some(argument) = parser.next()? {
        match argument {
            Long("framework") => is_framework = true,
            Short('o') | Long("output") => output = Some(PathBuf::from(parser.value()?)),
            Long("profile") => profiles.push(PathBuf::from(parser.value()?)),
            Long("cpu") => level = level_named(&parser.value()?.string()?)?,
            Long("target") => level = target_named(&parser.value()?.string()?)?,
            Short('h') | Long("help") => return crate::cli::help::show("compile"),
            Value(path) if program.is_none() => program = Some(PathBuf::from(path)),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let (path, result) = match program {
        None if level.is_some_and(|level| level.target != Target::HOST) => {
            return Err(Failure::usage("code for another processor goes beside a program, so name one"));
        }
        Some(program) if !is_framework => until_steady(|| application(&program, &profiles, output.as_deref(), level))?,
        None if is_framework && output.is_none() && profiles.is_empty() => until_steady(|| framework(level))?,
        _ => return Err(Failure::usage("`cilica compile` takes either a program or `--framework` alone")),
    };
    let Precompiled { bytes, baseline, optimized } = result;
    let size = megabytes(bytes.len() as u64);
    crate::cli::print(&format!(
        "Compiled {baseline} methods and optimized {optimized} into {} ({size}).",
        path.display()
    ))
}

enum Setback {
    /// Even a new link to the file counts, since that cannot be told from a write that restored its time.
    Changed(&'static Path),
    Failed(Failure),
}

impl<T: Into<Failure>> From<T> for Setback {
    fn from(cause: T) -> Self {
        Self::Failed(cause.into())
    }
}

fn until_steady<T>(attempt: impl Fn() -> Result<T, Setback>) -> Result<T, Failure> {
    let mut attempts_left = 3;
    loop {
        attempts_left -= 1;
        match attempt() {
            Ok(result) => return Ok(result),
            Err(Setback::Failed(failure)) => return Err(failure),
            Err(Setback::Changed(path)) if attempts_left == 0 => {
                return Err(Failure::in_file(path, "it keeps changing while it is compiled"));
            }
            Err(Setback::Changed(path)) => eprintln!("cilica: {}: it has changed; starting over", path.display()),
        }
    }
}

/// `None` is this processor's.
fn level_named(name: &str) -> Result<Option<InstructionSets>, Failure> {
    let level = InstructionSets::LEVELS.into_iter().find(|&(other, _)| other == name);
    if level.is_none() && name != "native" {
        let names = InstructionSets::LEVELS.map(|(name, _)| name).join(", ");
        return Err(Failure::usage(format_args!("`--cpu {name}`: the levels are {names} and native")));
    }
    Ok(level.map(|(_, level)| level))
}

/// `None` is this processor.
pub fn target_named(name: &str) -> Result<Option<InstructionSets>, Failure> {
    let least = [InstructionSets::LEVELS[0].1, InstructionSets::ARM64];
    let Some(level) = least.into_iter().find(|level| level.target.name() == name) else {
        let names = least.map(|level| level.target.name()).join(" and ");
        return Err(Failure::usage(format_args!("`--target {name}`: the targets are {names}")));
    };
    Ok((level.target != Target::HOST).then_some(level))
}

fn application(
    program: &Path,
    profiles: &[PathBuf],
    output: Option<&Path>,
    level: Option<InstructionSets>,
) -> Result<(PathBuf, Precompiled), Setback> {
    let app = App::resolve_with(program, &Search::from_environment(), &Options::default())?;
    let beside = cilica_vm::precompiled_path(&app.path);
    let path = output.map_or(beside.clone(), |folder| folder.join(beside.file_name().unwrap_or_default()));
    let unfinished = path.with_added_extension(std::process::id().to_string());
    let cannot_write = |error| Failure::in_file(&path, format_args!("cannot write it: {error}"));
    // Fails now rather than after the work.
    let try_folder = output.map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&unfinished, []));
    try_folder.and_then(|()| std::fs::remove_file(&unfinished)).map_err(cannot_write)?;

    let (runtime, flavor, roots) = load_application(app, profiles, level)?;
    let result = precompile(runtime, flavor, &roots, false)?;
    Folder::replace(&path, &unfinished, &result.bytes, 0o644).map_err(cannot_write)?;
    Ok((path, result))
}

/// A runtime that runs nothing, and the assemblies to compile.
type Loaded = (&'static Runtime, Flavor, Vec<Module>);

pub fn load_application(app: App, profiles: &[PathBuf], level: Option<InstructionSets>) -> Result<Loaded, Failure> {
    let frameworks = app.framework.directory.ancestors().nth(2).filter(|frameworks| !app.path.starts_with(frameworks));
    let (runtime, flavor) = start(&app.core_library, app.assemblies, app.properties, level)?;
    runtime.use_profile_files(profiles, None).map_err(Failure::new)?;
    let main = runtime.types.load_from_path(&app.path).map_err(Failure::new)?;
    let is_own = |module: &Module| !module.path().zip(frameworks).is_some_and(|(path, root)| path.starts_with(root));
    Ok((runtime, flavor, referenced_from(main, is_own)))
}

pub fn load_framework(level: Option<InstructionSets>) -> Result<Loaded, Failure> {
    let framework = Framework::find()?;
    let assemblies = framework.assemblies()?;
    let names: Vec<String> = assemblies.iter().map(|assembly| assembly.name.clone()).collect();
    let (runtime, flavor) = start(&framework.core_library(), assemblies, Vec::new(), level)?;
    let roots = names.iter().map(|name| runtime.types.load_by_name(name).map_err(Failure::new));
    Ok((runtime, flavor, roots.collect::<Result<_, _>>()?))
}

/// A reference that does not bind is left for the program to resolve, or never to use.
fn referenced_from(main: Module, is_wanted: impl Fn(&Module) -> bool) -> Vec<Module> {
    let (mut modules, mut next) = (vec![main], 0);
    while let Some(&module) = modules.get(next) {
        next += 1;
        for row in 1..=module.metadata().row_count(Table::AssemblyRef) {
            let bound = module.referenced_name(row).and_then(|name| module.context().bind(&name, Some(module)));
            modules.extend(bound.ok().filter(|it| is_wanted(it) && !modules.contains(it)));
        }
    }
    modules
}

fn framework(level: Option<InstructionSets>) -> Result<(PathBuf, Precompiled), Setback> {
    let folder = Folder::from_environment().map_err(Failure::new)?.ok_or_else(|| Failure::new(WHY_OFF))?;
    lock_all(&folder)?;
    let (runtime, flavor, roots) = load_framework(level)?;
    let result = precompile(runtime, flavor, &roots, true)?;
    let (_lock, path) = (lock_all(&folder)?, runtime.framework_pack(&folder, flavor));
    folder
        .publish(&path, &result.bytes)
        .map_err(|error| Failure::in_file(&path, format_args!("cannot write it: {error}")))?;
    Ok((path, result))
}

fn start(
    core_library: &Path,
    assemblies: Vec<Assembly>,
    properties: Vec<(String, String)>,
    level: Option<InstructionSets>,
) -> Result<(&'static Runtime, Flavor), Failure> {
    let paths = assemblies.into_iter().map(|assembly| assembly.path).collect();
    let types = TypeSystem::new(core_library, paths).map_err(Failure::new)?;
    let runtime = Runtime::new(types, properties, None, None, cilica_corelib::BINDINGS).map_err(Failure::new)?;
    level.into_iter().for_each(|level| runtime.use_level(level));
    let flavor = runtime.flavor().ok_or_else(|| Failure::new("this cilica was linked without a build id"))?;
    Ok((runtime, flavor))
}

fn precompile(
    runtime: &'static Runtime,
    flavor: Flavor,
    roots: &[Module],
    is_framework: bool,
) -> Result<Precompiled, Setback> {
    const WIDTH: usize = 40;
    let has_terminal = std::io::stderr().is_terminal();
    let show = |Progress { done, known }| {
        if has_terminal && done % (known / 200 + 1) == 0 {
            eprint!("\r[{:WIDTH$}] {done} of {known} methods", "#".repeat(WIDTH * done / known));
        }
    };
    let result = runtime.precompile(roots, is_framework, flavor, &show);
    if has_terminal {
        eprint!("\r\x1b[K");
    }
    result.map_err(Setback::Changed)
}
