//! Makes a pack from what is still good in an older one, and from what this process has compiled.

use std::borrow::Cow;
use std::path::Path;

use cilica_types::{BoundReference, Module, TypeSystem};
use hashbrown::{HashMap, HashSet};

use crate::assemblies::{Home, Record, Reference, Table};
use crate::format::{self, RawEntry, assembly_indexes};
use crate::identity::{content_hash, is_settled};
use crate::{Flavor, Kind, NameWriter, Pack};

struct Draft {
    kind: Kind,
    hash: u32,
    requirement: u32,
    assemblies: Vec<u8>,
    key: Cow<'static, [u8]>,
    data: Cow<'static, [u8]>,
    code: Cow<'static, [u8]>,
}

pub struct PackWriter {
    types: &'static TypeSystem,
    flavor: Flavor,
    /// If set, entries may rest only on the assemblies in this folder.
    confined_to: Option<&'static Path>,
    table: Table,
    /// `None` for an assembly that nothing may rest on.
    indexes: HashMap<Module, Option<usize>>,
    requirements: HashMap<Vec<Reference>, u32>,
    /// The process's references so far, each with its number in the order of binding.
    references: HashMap<Module, Vec<(usize, BoundReference)>>,
    reference_count: usize,
    /// What is required of the references within reach of an assembly, among the first so many.
    reach: HashMap<(Module, usize), Option<Vec<Reference>>>,
    drafts: Vec<Draft>,
    positions: HashMap<(Kind, u32), Vec<usize>>,
}

impl PackWriter {
    /// Starts with those entries of `older` that this process does not know to be out of date. `None` if the class
    /// library has been replaced meanwhile.
    pub fn new(
        types: &'static TypeSystem,
        flavor: Flavor,
        older: Option<&'static Pack>,
        confined_to: Option<&'static Path>,
    ) -> Option<Self> {
        let mut writer = Self {
            types,
            flavor,
            confined_to,
            table: Table::default(),
            indexes: HashMap::new(),
            requirements: HashMap::new(),
            references: HashMap::new(),
            reference_count: 0,
            reach: HashMap::new(),
            drafts: Vec::new(),
            positions: HashMap::new(),
        };
        if let Some(older) = older {
            writer.carry_over(older);
        }
        (writer.index_of(types.corelib())? == 0).then_some(writer)
    }

    fn carry_over(&mut self, older: &'static Pack) {
        let matcher = &older.assemblies;
        let mut kept = 0..;
        let keep = |index| if matcher.is_sound(index) == Some(false) { None } else { kept.next() };
        let moved: Vec<Option<usize>> = (0..matcher.table.records.len()).map(keep).collect();
        for (index, record) in matcher.table.records.iter().enumerate().filter(|&(index, _)| moved[index].is_some()) {
            self.table.records.push(Record {
                stamp: matcher.file(index).map_or(record.stamp, |file| Some(file.stamp).filter(is_settled)),
                references: record.references.iter().map(|&to| moved[to].expect("sound, as its referrer is")).collect(),
                ..record.clone()
            });
        }
        let move_reference = |it: &Reference| Some(Reference { from: moved[it.from]?, row: it.row, to: moved[it.to]? });
        let requirements: Vec<Option<Vec<Reference>>> = matcher
            .table
            .requirements
            .iter()
            .map(|references| references.iter().map(move_reference).collect())
            .collect();
        for (hash, entry) in older.reader.entries() {
            let assemblies = pack_indexes(assembly_indexes(entry.assemblies).map(|index| moved[index]));
            if let (Some(assemblies), Some(references)) = (assemblies, &requirements[entry.requirement as usize]) {
                let requirement = self.requirement(references);
                let (key, data, code) = (entry.key.into(), entry.data.into(), entry.code.into());
                self.append(Draft { kind: entry.kind, hash, requirement, assemblies, key, data, code });
            }
        }
    }

    fn append(&mut self, draft: Draft) {
        self.positions.entry((draft.kind, draft.hash)).or_default().push(self.drafts.len());
        self.drafts.push(draft);
    }

    fn requirement(&mut self, references: &[Reference]) -> u32 {
        *self.requirements.entry_ref(references).or_insert_with(|| {
            self.table.requirements.push(references.to_vec());
            self.table.requirements.len() as u32 - 1
        })
    }

    fn index_of(&mut self, module: Module) -> Option<usize> {
        if let Some(&known) = self.indexes.get(&module) {
            return known;
        }
        let index = self.add_record(module);
        self.indexes.insert(module, index);
        index
    }

    fn add_record(&mut self, module: Module) -> Option<usize> {
        let (file, home, records) = (module.file()?, Home::of(module)?, &mut self.table.records);
        if self.confined_to.is_some_and(|folder| home != Home::Trusted || file.path.parent() != Some(folder))
            || !file.is_unchanged()
        {
            return None;
        }
        let stamp = Some(file.stamp).filter(is_settled);
        let known = records.iter().position(|record| record.home == home && record.name == module.name());
        match known {
            Some(index) if records[index].stamp == Some(file.stamp) => known,
            Some(index) => known.filter(|_| content_hash(file) == Some(records[index].content)),
            None => {
                let (name, size, content) = (module.name().to_owned(), file.bytes.len(), content_hash(file)?);
                records.push(Record { name, home, size, content, stamp, references: Vec::new() });
                Some(records.len() - 1)
            }
        }
    }

    /// Lists the predictable references within reach of `root`, and gives the others.
    fn follow_references(&mut self, root: Module, reference_count: usize) -> Option<Vec<Reference>> {
        let (mut required, mut reached, mut waiting) = (Vec::new(), HashSet::<_>::from([root]), vec![root]);
        while let Some(module) = waiting.pop() {
            let from = self.index_of(module)?;
            let references = self.references.get(&module).cloned().unwrap_or_default();
            for (_, reference) in references.into_iter().take_while(|&(number, _)| number < reference_count) {
                let to = self.index_of(reference.to)?;
                if !(module.context().is_default() && reference.to.is_trusted()) {
                    required.push(Reference { from, row: reference.row, to });
                } else if !self.table.records[from].references.contains(&to) {
                    self.table.records[from].references.push(to);
                }
                waiting.extend(reached.insert(reference.to).then_some(reference.to));
            }
        }
        Some(required)
    }

    fn position(&self, kind: Kind, names: &NameWriter, assemblies: &[u8]) -> Option<usize> {
        let key_assemblies = &assemblies[..2 * names.key_modules().len()];
        let is_named = |draft: &Draft| *draft.key == *names.key() && draft.assemblies.starts_with(key_assemblies);
        self.positions.get(&(kind, names.hash()))?.iter().copied().find(|&position| is_named(&self.drafts[position]))
    }

    /// Adds or replaces an entry. `reference_count` is the type system's, taken after the compilation. `None` if it
    /// rests on an assembly that cannot be recognized again.
    pub fn add(
        &mut self,
        kind: Kind,
        names: &NameWriter,
        reference_count: usize,
        data: Vec<u8>,
        code: Cow<'static, [u8]>,
    ) -> Option<()> {
        if reference_count > self.reference_count {
            for reference in self.types.references_from(self.reference_count) {
                self.references.entry(reference.from).or_default().push((self.reference_count, reference));
                self.reference_count += 1;
            }
        }
        let mut required = Vec::new();
        for &module in names.modules() {
            if !self.reach.contains_key(&(module, reference_count)) {
                let references = self.follow_references(module, reference_count);
                self.reach.insert((module, reference_count), references);
            }
            required.extend(self.reach[&(module, reference_count)].as_ref()?);
        }
        required.sort_unstable();
        required.dedup();
        let assemblies = pack_indexes(names.modules().iter().map(|&module| self.index_of(module)))?;
        let position = self.position(kind, names, &assemblies);
        let (hash, requirement, key) = (names.hash(), self.requirement(&required), names.key().to_vec().into());
        let draft = Draft { kind, hash, requirement, assemblies, key, data: data.into(), code };
        match position {
            Some(position) => self.drafts[position] = draft,
            None => self.append(draft),
        }
        Some(())
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.drafts.iter().filter(|draft| draft.kind == kind).count()
    }

    /// The file. Entries of a kind stay together, in the order in which they were added. A run is expected to use most of
    /// the first `dense_baseline` entries of baseline code, and few of the rest.
    pub fn to_bytes(&self, dense_baseline: usize) -> Vec<u8> {
        let of_kind = |wanted| {
            self.drafts.iter().filter(move |draft| draft.kind == wanted).map(|draft| {
                let Draft { kind, hash, requirement, ref assemblies, ref key, ref data, ref code } = *draft;
                (hash, RawEntry { kind, requirement, assemblies, key, data, code })
            })
        };
        let others = [Kind::Profile, Kind::ValidTypes].into_iter().flat_map(of_kind);
        let dense = of_kind(Kind::Baseline).take(dense_baseline).chain(others);
        let sparse = of_kind(Kind::Baseline).skip(dense_baseline);
        format::write(self.flavor, self.table.clone(), of_kind(Kind::Optimized), dense, sparse)
    }
}

fn pack_indexes(indexes: impl Iterator<Item = Option<usize>>) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for index in indexes {
        bytes.extend(u16::try_from(index?).ok()?.to_le_bytes());
    }
    Some(bytes)
}
