//! What `explain` has found. The text and the page are two views of this.

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Report {
    pub methods: Vec<Life>,
    pub bodies: Vec<Body>,
}

/// A method's IL and source, which its instantiations share.
#[derive(Default, Serialize)]
pub struct Body {
    pub name: String,
    pub instructions: Vec<IlInstruction>,
    pub file: Option<String>,
    /// With their numbers.
    pub source: Vec<(u32, String)>,
}

#[derive(Serialize)]
pub struct IlInstruction {
    pub offset: u32,
    pub text: String,
    pub line: Option<u32>,
}

#[derive(Default, Serialize)]
pub struct Life {
    pub name: String,
    /// Indexes the report's bodies, here and in a [`Place`].
    pub body: usize,
    pub history: Vec<Happening>,
    /// By IL offset.
    pub profile: Vec<(u32, String)>,
    pub versions: Vec<Version>,
    /// What became of the calls of it in other optimized methods.
    pub callers: Vec<String>,
}

#[derive(Serialize)]
pub struct Happening {
    /// From the program's start to the first time.
    pub milliseconds: f64,
    pub text: String,
    pub times: u64,
}

/// One compilation.
#[derive(Clone, Serialize)]
pub struct Version {
    pub title: String,
    pub places: Vec<Place>,
    /// In the order of the IL, those within an inlined call after the one on that call.
    pub remarks: Vec<Remark>,
    /// Empty unless a page is wanted.
    pub code: Vec<CodeLine>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Place {
    pub body: usize,
    pub offset: u32,
    /// The place of the call that it was inlined at.
    pub caller: Option<u32>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Remark {
    pub place: u32,
    pub depth: usize,
    pub verdict: &'static str,
    /// `None` for a guess.
    pub is_gain: Option<bool>,
    pub text: String,
}

#[derive(Clone, Serialize)]
pub struct CodeLine {
    pub offset: u32,
    pub text: String,
    pub place: Option<u32>,
}

impl Body {
    /// As in `IL_000c, line 9`.
    pub fn position(&self, offset: u32) -> String {
        let instruction = self.instructions.iter().rfind(|instruction| instruction.offset <= offset);
        match instruction.and_then(|instruction| instruction.line) {
            Some(line) => format!("IL_{offset:04x}, line {line}"),
            None => format!("IL_{offset:04x}"),
        }
    }
}
