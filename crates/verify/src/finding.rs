//! What the verifier reports.

use std::fmt;

use cilica_metadata::Token;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// It has a meaning, but cannot be proved safe.
    Unverifiable,
    /// It has no meaning.
    Invalid,
}

impl Severity {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Unverifiable => "unverifiable",
            Self::Invalid => "invalid",
        }
    }
}

macro_rules! rules {
    ($($rule:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Rule { $($rule),* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$rule => $name),* }
            }
        }
    };
}

rules! {
    Encoding "encoding",
    Unresolved "unresolved",
    Metadata "metadata",
    BranchTarget "branch-target",
    Region "region",
    StackDepth "stack-depth",
    StackMerge "stack-merge",
    OperandType "operand-type",
    Assignment "assignment",
    Prefix "prefix",
    Call "call",
    TailCall "tail-call",
    Construction "construction",
    Delegate "delegate",
    Access "access",
    Constraint "constraint",
    ReadOnly "read-only",
    Escape "escape",
    Pointer "pointer",
    Uninitialized "uninitialized",
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub severity: Severity,
    pub rule: Rule,
    /// The method, type or other row that it is about.
    pub token: Token,
    pub subject: String,
    pub il_offset: Option<u32>,
    /// The file and line, for whoever has a PDB to fill in.
    pub source: Option<(String, u32)>,
    pub message: String,
    pub found: Option<String>,
    pub expected: Option<String>,
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} [{}] {}", self.severity.name(), self.rule.name(), self.subject)?;
        if let Some(offset) = self.il_offset {
            write!(out, " at IL_{offset:04x}")?;
        }
        if let Some((file, line)) = &self.source {
            write!(out, " in {file}:{line}")?;
        }
        write!(out, ": {}", self.message)?;
        match (&self.found, &self.expected) {
            (Some(found), Some(expected)) => write!(out, " (found {found}, expected {expected})"),
            (Some(found), None) => write!(out, " (found {found})"),
            _ => Ok(()),
        }
    }
}
