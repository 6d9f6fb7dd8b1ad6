//! Starting runtimes.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;

use cilica_corelib::{Inspection, Launch, Trust};
use cilica_host::{App, Framework};
use cilica_vm::Domain;

use crate::{Error, Event, Result, Runtime};

/// How to start a runtime. One builder can start any number.
///
/// ```no_run
/// use cilica::{Builder, Fate};
///
/// let log = std::fs::File::create("shop.log")?;
/// let shop = Builder::application("shop/Shop.dll")?.arguments(["--port", "8080"]).memory_limit(200 << 20).stdout(log);
/// while shop.start()?.run_main()? == Fate::Crashed {
///     eprintln!("starting the shop again");
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Builder {
    /// Without it, the class library is looked for at the start.
    files: Option<Files>,
    arguments: Vec<OsString>,
    properties: Vec<(String, String)>,
    variables: Vec<(String, String)>,
    memory_limit: Option<usize>,
    streams: [Option<Arc<OwnedFd>>; 3],
    trusted: Option<Vec<String>>,
    profiles: Vec<PathBuf>,
    profile_output: Option<PathBuf>,
    listener: Option<Sender<Event>>,
    owns_process: bool,
}

#[derive(Clone)]
struct Files {
    main_assembly: Option<PathBuf>,
    core_library: PathBuf,
    assemblies: Vec<PathBuf>,
    native_directories: Vec<PathBuf>,
    properties: Vec<(String, String)>,
}

impl From<App> for Builder {
    fn from(App { path, core_library, assemblies, native_directories, properties, .. }: App) -> Self {
        let assemblies = assemblies.into_iter().map(|assembly| assembly.path).collect();
        let files = Files { main_assembly: Some(path), core_library, assemblies, native_directories, properties };
        Self { files: Some(files), ..Self::default() }
    }
}

impl Files {
    fn of_properties(core_library: PathBuf, main_assembly: Option<PathBuf>, properties: Vec<(String, String)>) -> Self {
        let paths = |name: &str| {
            let list = properties.iter().find(|property| property.0 == name).map_or("", |property| &property.1);
            list.split(':').filter(|path| !path.is_empty()).map(PathBuf::from).collect()
        };
        let (assemblies, native_directories) = (paths(cilica_host::ASSEMBLIES), paths(cilica_host::NATIVE_DIRECTORIES));
        Self { main_assembly, core_library, assemblies, native_directories, properties }
    }

    fn of_class_library() -> Result<Self> {
        let framework = Framework::find()?;
        Ok(Self::of_properties(framework.core_library(), None, framework.properties_alone()?))
    }

    /// All installed frameworks lie two levels below one folder.
    fn trust(&self, assemblies: Vec<String>) -> Result<Trust> {
        let main = self.main_assembly.as_deref().unwrap_or(Path::new(""));
        let frameworks = self.core_library.ancestors().nth(3).filter(|frameworks| !main.starts_with(frameworks));
        let reason =
            "`--require-verifiable` cannot tell the application from the framework, which lies in the same place";
        let frameworks = frameworks.ok_or_else(|| Error::Start(format!("{}: {reason}", main.display())))?;
        Ok(Trust { frameworks: frameworks.to_owned(), assemblies })
    }
}

impl Builder {
    /// For a runtime with the class library alone: the newest .NET 10 under `DOTNET_ROOT`, beside the `dotnet` on the
    /// path, or from `cilica setup`.
    pub fn new() -> Self {
        Self::default()
    }

    /// For an application, with the frameworks and dependencies that its `runtimeconfig.json` and `deps.json` name.
    pub fn application(main_assembly: impl AsRef<Path>) -> Result<Self> {
        Ok(App::resolve(main_assembly.as_ref())?.into())
    }

    /// For a host that has found the files itself, and gives them as .NET's own does: in the properties
    /// `TRUSTED_PLATFORM_ASSEMBLIES` and `NATIVE_DLL_SEARCH_DIRECTORIES`.
    pub fn from_properties(
        core_library: PathBuf,
        main_assembly: Option<PathBuf>,
        properties: Vec<(String, String)>,
    ) -> Self {
        Self { files: Some(Files::of_properties(core_library, main_assembly, properties)), ..Self::default() }
    }

    /// Adds arguments for `Main`.
    pub fn arguments(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Sets a value of `AppContext`, over any that the application's `runtimeconfig.json` gives.
    pub fn property(mut self, name: &str, value: &str) -> Self {
        self.properties.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sets an environment variable, for this runtime's managed code and the processes that it starts.
    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// The most bytes that the heap may take, at least 4 MB. An allocation past that throws `OutOfMemoryException`.
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// What `Console` reads, in place of the process's standard input.
    pub fn stdin(self, stream: impl Into<OwnedFd>) -> Self {
        self.stream(0, stream.into())
    }

    /// Where `Console` writes. Each runtime has a copy of the descriptor until it is unloaded.
    pub fn stdout(self, stream: impl Into<OwnedFd>) -> Self {
        self.stream(1, stream.into())
    }

    /// Where `Console.Error` writes, and unhandled exceptions are reported.
    pub fn stderr(self, stream: impl Into<OwnedFd>) -> Self {
        self.stream(2, stream.into())
    }

    fn stream(mut self, number: usize, stream: OwnedFd) -> Self {
        self.streams[number] = Some(Arc::new(stream));
        self
    }

    /// Refuses to run unverifiable methods, but for those of the frameworks and of the assemblies with these names.
    pub fn require_verifiable(self, trusted: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { trusted: Some(trusted.into_iter().map(Into::into).collect()), ..self }
    }

    /// Adds a saved profile to optimize by.
    pub fn profile(mut self, file: impl Into<PathBuf>) -> Self {
        self.profiles.push(file.into());
        self
    }

    /// Saves a profile when the application exits.
    pub fn write_profile(self, file: impl Into<PathBuf>) -> Self {
        Self { profile_output: Some(file.into()), ..self }
    }

    /// Sends an event for each method that gets code and each collection, until the receiver is dropped.
    ///
    /// ```
    /// use cilica::{Builder, Event};
    ///
    /// let (sender, events) = std::sync::mpsc::channel();
    /// let runtime = Builder::new().listener(sender).start()?;
    /// runtime.get_type("System.GC")?.call("Collect", &[])?;
    /// assert!(events.try_iter().any(|event| matches!(event, Event::Collection { is_full: true, .. })));
    /// # Ok::<(), cilica::Error>(())
    /// ```
    pub fn listener(self, listener: Sender<Event>) -> Self {
        Self { listener: Some(listener), ..self }
    }

    /// Makes the runtime the process's own, as under `dotnet`, rather than a domain. `Environment.Exit` and unhandled
    /// exceptions then end the process, diagnostic tools can attach, and the runtime is never stopped or unloaded. It has
    /// the process's standard streams.
    pub fn own_process(self) -> Self {
        Self { owns_process: true, ..self }
    }

    /// Starts a runtime, and loads the application if there is one. [`Runtime::run_main`] runs it.
    pub fn start(&self) -> Result<Runtime> {
        self.clone().start_inspected(Inspection::default())
    }

    /// For the commands that look into the compilers.
    #[doc(hidden)]
    pub fn start_inspected(self, inspection: Inspection) -> Result<Runtime> {
        let mut files = self.files.map_or_else(Files::of_class_library, Ok)?;
        let trust = self.trusted.map(|trusted| files.trust(trusted)).transpose()?;
        for (name, value) in self.properties {
            files.properties.retain(|property| property.0 != name);
            files.properties.push((name, value));
        }
        let mut domain = Domain { memory_limit: self.memory_limit, ..Domain::default() };
        for (own, given) in domain.streams.iter_mut().zip(self.streams) {
            let copy = given.map(|descriptor| descriptor.try_clone()).transpose();
            *own = copy.map_err(|error| Error::Start(format!("cannot copy a stream: {error}")))?.map(File::from);
        }
        if self.owns_process && (domain.memory_limit.is_some() || domain.streams.iter().any(Option::is_some)) {
            return Err(Error::Start("only a domain has a memory limit and streams of its own".into()));
        }
        let launch = Launch {
            main_assembly: files.main_assembly,
            arguments: self.arguments,
            core_library: files.core_library,
            trusted_assemblies: files.assemblies,
            native_directories: files.native_directories,
            native_overrides: crate::host_policy::overrides(),
            properties: files.properties,
            variables: self.variables,
            domain: (!self.owns_process).then_some(domain),
            trust,
            profiles: self.profiles,
            profile_output: self.profile_output,
            listener: self.listener,
            inspection,
        };
        cilica_corelib::start(launch).map(|inner| Runtime { inner }).map_err(|error| Error::Start(error.to_string()))
    }
}
