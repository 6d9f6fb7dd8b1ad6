//! Baseline code in packs. It is position independent and names all else by symbols, so it runs where it lies, and a
//! symbol's name is read only when the code first reaches it.

use std::borrow::Cow;

use cilica_cache::{Head, Kind, NameWriter, PackWriter, Scope};
use cilica_jit_api::Symbol;
use cilica_jit_env::{Env, Environment, thunk_origin};
use cilica_types::{LoadError, Method, Type};
use serde::{Deserialize, Serialize};

use super::{Found, NewBaseline};
use crate::code::packed::bytes_of;
use crate::code::{BaselineForm, Code, CodeKind};
use crate::runtime::Runtime;

/// An entry's data. An entry without code marks a method that cannot be stored, which is then no news.
#[derive(Serialize, Deserialize)]
struct Data<'a> {
    profile_words: u32,
    /// Two bytes for each symbol: where in `names` it starts.
    starts: &'a [u8],
    names: &'a [u8],
    layout: &'a [u8],
}

impl Data<'static> {
    #[inline]
    fn of(head: Head) -> Option<(Self, Scope)> {
        let (data, scope) = head.read();
        Some((postcard::from_bytes(data).ok()?, scope))
    }
}

const INSTALLED: &str = "the data of installed code";

pub(crate) fn packed_layout(head: Head) -> &'static [u8] {
    Data::of(head).expect(INSTALLED).0.layout
}

/// May load an assembly, and so run managed code.
pub(crate) fn symbol(
    head: Head,
    index: u32,
    originals: &[Type],
    environment: &Environment,
) -> Result<Symbol, LoadError> {
    let (Data { starts, names, .. }, scope) = Data::of(head).expect(INSTALLED);
    let start = u16::from_le_bytes(starts.as_chunks().0[index as usize]);
    scope.names(&names[start.into()..]).substituting(originals).symbol(environment)
}

pub(crate) fn key_of(method: Method) -> Option<NameWriter> {
    // An `UnsafeAccessor` may find a type by its name, and no reference would show that.
    let is_declared =
        || method.has_body() || method.is_pinvoke() || method.is_internal_call() || method.is_runtime_implemented();
    NameWriter::for_method(method).filter(|_| is_declared() || thunk_origin(method).is_some())
}

/// An entry, ready for a pack.
pub(super) struct Draft {
    names: NameWriter,
    data: Vec<u8>,
    code: Cow<'static, [u8]>,
    reference_count: usize,
}

impl Draft {
    fn new(
        method: Method,
        symbols: impl Iterator<Item = Option<Symbol>>,
        (profile_words, layout): (u32, &[u8]),
        code: Cow<'static, [u8]>,
        reference_count: usize,
    ) -> Option<Self> {
        let (mut names, mut starts) = (key_of(method)?, Vec::new());
        for symbol in symbols {
            starts.extend(u16::try_from(names.written().len()).ok()?.to_le_bytes());
            names.symbol(symbol?)?;
        }
        let data =
            postcard::to_allocvec(&Data { profile_words, starts: &starts, names: names.written(), layout }).ok()?;
        Some(Self { names, data, code, reference_count })
    }

    pub fn add_to(self, writer: &mut PackWriter) -> Option<()> {
        writer.add(Kind::Baseline, &self.names, self.reference_count, self.data, self.code)
    }
}

pub(super) fn mark_unstorable(method: Method, writer: &mut PackWriter) {
    if let Some(key) = key_of(method) {
        writer.add(Kind::Baseline, &key, 0, Vec::new(), Cow::Borrowed(&[]));
    }
}

impl Runtime {
    /// The stored code of a shared form, or else what `compile` gives: code, with its size if it may be stored.
    #[inline]
    pub(crate) fn stored_baseline_or<E>(
        &'static self,
        method: Method,
        compile: impl FnOnce() -> Result<(&'static Code, Option<usize>), E>,
    ) -> Result<&'static Code, E> {
        let Some((stored, key)) =
            self.code.stored.get().and_then(|stored| Some((stored, NameWriter::for_method(method)?)))
        else {
            return Ok(compile()?.0);
        };
        let note = |code| {
            if stored.own.is_some() && key_of(method).is_some() {
                stored.news().baseline.push(NewBaseline {
                    method,
                    code,
                    reference_count: self.types.reference_count(),
                });
            }
        };
        let found = stored.find(self, Kind::Baseline, &key);
        if let Some(found) = &found
            && let Some(code) = self.install_stored_baseline(method, found)
        {
            if found.is_own {
                stored.count_hit(self)
            } else {
                note(None)
            }
            return Ok(code);
        }
        let (code, size) = compile()?;
        if let Some(size) = size.filter(|_| !found.is_some_and(|found| found.is_own)) {
            note(Some((code, size)));
        }
        Ok(code)
    }

    pub(crate) fn has_stored_baseline(&self, shared: Method) -> bool {
        let kind = self.record(shared).baseline.get().map(|code| &code.kind);
        matches!(kind, Some(CodeKind::Baseline(form)) if form.is_stored())
    }

    fn install_stored_baseline(&self, method: Method, Found { entry, space, .. }: &Found) -> Option<&'static Code> {
        let (Data { profile_words, starts, .. }, _) = Data::of(entry.head)?;
        let kind = CodeKind::Baseline(BaselineForm::stored(entry.head, starts.len() as u32 / 2, profile_words));
        let is_mapped = matches!(entry.code, Cow::Borrowed(_));
        let code = if is_mapped && space.pack.is_executable && !self.log.needs_anonymous_code() {
            space.register(Code { start: entry.code.as_ptr() as usize, method, kind }, self.types.permanent())
        } else {
            self.place(method, &entry.code, kind)
        };
        self.log.loaded(code, entry.code.len());
        Some(code)
    }

    pub(super) fn draft_baseline(&self, new: &NewBaseline) -> Option<Draft> {
        let Some((code @ Code { kind: CodeKind::Baseline(form), .. }, size)) = new.code else {
            return self.compile_to_store(new.method)?.1;
        };
        let symbols = (0..form.symbol_count).map(|index| form.symbol(index, &[], &self.environment).ok());
        // SAFETY: lasting code was installed there, with this size.
        let bytes = unsafe { std::slice::from_raw_parts(code.start as *const u8, size) };
        Draft::new(new.method, symbols, (form.profile_words, form.packed_layout()), bytes.into(), new.reference_count)
    }

    /// Compiles a shared form without installing it. Gives its symbols, and its entry if it can have one.
    pub(super) fn compile_to_store(&self, method: Method) -> Option<(Vec<Symbol>, Option<Draft>)> {
        let (facts, options) = (Env::new(&self.environment), self.baseline_options(method));
        let (layout, all_bound) = cilica_types::with_all_bound(|| self.run_baseline_compiler(&facts, method, options));
        let mut layout = layout.ok().filter(|_| all_bound)?;
        let (code, symbols) = (std::mem::take(&mut layout.code), std::mem::take(&mut layout.symbols));
        let maps = (layout.profile_words, &bytes_of(&layout)[..]);
        let draft =
            Draft::new(method, symbols.iter().copied().map(Some), maps, code.into(), self.types.reference_count());
        Some((symbols, draft))
    }
}
