//! All that the debugger needs of a runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use cilica_abi::stops::Arming;
use cilica_types::{Field, LoadError, Method, Module, Type, TypeSystem};

pub enum Failure {
    Refused(String),
    /// The program's code threw this object.
    Thrown(Place),
    TimedOut,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self::Refused(reason)
    }
}

impl From<&str> for Failure {
    fn from(reason: &str) -> Self {
        Self::Refused(reason.to_owned())
    }
}

impl From<LoadError> for Failure {
    fn from(error: LoadError) -> Self {
        Self::Refused(error.message().to_owned())
    }
}

/// An address that stays right when objects move, and keeps its object alive. That of an object is its reference.
#[derive(Clone)]
pub struct Place {
    /// A word that the collector updates.
    pub anchor: Option<Arc<AtomicUsize>>,
    pub offset: usize,
    /// The program has only claimed that there is memory.
    pub is_doubtful: bool,
}

impl Place {
    pub fn fixed(address: usize) -> Self {
        Self { anchor: None, offset: address, is_doubtful: false }
    }

    pub fn plus(&self, bytes: usize) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self.clone() }
    }

    /// Good until the next call that takes a [`Thread`] mutably.
    pub fn address(&self) -> usize {
        self.anchor.as_ref().map_or(0, |anchor| anchor.load(Ordering::Relaxed)).wrapping_add(self.offset)
    }
}

/// Where a method is running.
#[derive(Clone, Copy)]
pub struct Site {
    pub method: Method,
    /// Of the instruction that is next or, below the top of a stack, under way.
    pub il_offset: u32,
    /// Of its frame. Newer frames have lower ones.
    pub address: usize,
}

#[derive(Clone)]
pub struct Frame {
    pub site: Site,
    /// The addresses of the arguments, then of the locals. Only debug code has them.
    pub variables: Vec<usize>,
}

pub enum Argument {
    Bits(u64),
    Object(Option<Place>),
    /// A struct, a struct's `this`, or what a `ref` parameter refers to.
    At(Place),
}

pub type Job = Box<dyn FnOnce(&mut dyn Thread) + Send>;

/// Never called by a thread that holds up collections: see [`Thread::outside`].
pub trait Process: Send + Sync {
    /// Makes threads call the session as `wanted` says, which is asked under a lock.
    fn arm(&self, wanted: &dyn Fn() -> Arming);

    /// Runs `work` on a new thread, which is never held.
    fn start_helper(&self, work: Job) -> std::io::Result<()>;
}

/// The current thread. Collections wait for it except while it is borrowed mutably.
///
/// The debugger takes every place that it names from a frame, a reference or a type's layout, and accesses it as what
/// its type says.
pub trait Thread {
    /// The managed id.
    fn id(&self) -> u32;
    fn types(&self) -> &'static TypeSystem;
    fn modules(&self) -> Vec<Module>;

    /// Runs what may block, and must not touch types or places.
    fn outside(&mut self, work: &mut dyn FnMut());

    /// The program's threads, with their names.
    fn threads(&mut self) -> Vec<(u32, Option<String>)>;
    /// This thread's newest method.
    fn site(&self) -> Option<Site>;
    /// This thread's newest frames, newest first.
    fn frames(&self, most: usize) -> Vec<Frame>;
    /// Those of any thread, which is held.
    fn frames_of(&mut self, id: u32) -> Vec<Frame>;
    /// Where an exception has been: a list for each time that it was thrown, the first first. These have no addresses.
    fn trace_of(&mut self, exception: &Place) -> Vec<Vec<Site>>;

    fn read(&self, from: &Place, bytes: &mut [u8]) -> Result<()>;
    /// The bytes hold no reference.
    fn write(&self, to: &Place, bytes: &[u8]) -> Result<()>;
    /// Where the reference or managed pointer that is stored here leads.
    fn follow(&self, at: &Place) -> Result<Option<Place>>;
    fn type_of(&self, object: &Place) -> Type;
    fn store_reference(&self, to: &Place, object: Option<&Place>) -> Result<()>;
    fn copy_struct(&self, ty: Type, to: &Place, from: &Place) -> Result<()>;

    fn allocate(&mut self, ty: Type, length: usize) -> Result<Place>;
    fn new_string(&mut self, chars: &[u16]) -> Result<Place>;
    fn type_object(&mut self, ty: Type) -> Result<Place>;
    /// Runs the class's initializer first.
    fn static_place(&mut self, field: Field, limit: Duration) -> Result<Place>;

    /// Gives the object that the method returns, or where its value is. `this` is the first argument.
    fn call(&mut self, method: Method, is_virtual: bool, with: &[Argument], limit: Duration) -> Result<Option<Place>>;
}
