//! Runs .NET 10 code inside a Rust program.
//!
//! A [`Runtime`] is a *domain*: it has its own heap, statics and threads, and whatever ends it leaves the process and
//! the other runtimes running. Dropping it gives its memory back. It needs an installed .NET 10 class library, which
//! `cilica setup` provides.
//!
//! ```
//! use cilica::Runtime;
//!
//! let runtime = Runtime::new()?;
//! let builder = runtime.get_type("System.Text.StringBuilder")?.construct(&["six times seven is ".into()])?;
//! builder.call("Append", &[42.into()])?;
//! assert_eq!(builder.to_text()?, "six times seven is 42");
//!
//! let parse = runtime.get_type("System.Int32")?.function::<(&str,), i32>("Parse")?;
//! assert_eq!(parse.call(("17",))?, 17);
//! let error = parse.call(("seventeen",)).unwrap_err();
//! assert!(matches!(error, cilica::Error::Exception(it) if it.type_name == "System.FormatException"));
//! # Ok::<(), cilica::Error>(())
//! ```
//!
//! [`Builder`] starts applications, [`Runtime::callback`] lets managed code call Rust, and [`Builder::listener`] hears
//! from the compilers and the collector.

#![warn(missing_docs)]

mod builder;
mod callback;
mod error;
mod function;
mod host_policy;
mod object;
mod reflection;
mod runtime;
mod value;

pub use builder::Builder;
pub use cilica_vm::{Event, Fate, Tier};
pub use error::{Error, Exception, Result};

pub use function::{Arguments, Function, Input, Output};
pub use object::Object;
pub use reflection::{Assembly, Member, MemberKind, Type};
pub use runtime::Runtime;
pub use value::{Primitive, Value};
