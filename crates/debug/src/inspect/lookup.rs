//! What a name means in the method that is looked at: a variable, a member, or a type.

use std::iter::successors;

use cilica_metadata::{Table, Token};
use cilica_types::{Context, Method, Module, Type};

use super::calls::methods_of;
use super::evaluate::Term;
use super::members::{field_name, properties};
use super::{Inspector, Value, Variable, lineage};
use crate::Result;
use crate::expression::{Expression, Name, TypeName};
use crate::names::{KEYWORDS, written_name, written_type};

/// These are searched after those that the source file uses.
const USUAL_NAMESPACES: [&str; 3] = ["System", "System.Collections.Generic", "System.Linq"];

fn metadata_name(name: &Name) -> String {
    if name.arguments.is_empty() { name.text.clone() } else { format!("{}`{}", name.text, name.arguments.len()) }
}

impl Inspector<'_> {
    fn method(&self) -> Option<Method> {
        self.scope.as_ref().filter(|_| self.subject.is_none()).map(|scope| scope.frame.site.method)
    }

    fn local(&mut self, name: &str) -> Option<Value> {
        if self.subject.is_some() {
            return self.subject.clone().filter(|_| name == "this");
        }
        self.parameters
            .clone()
            .iter()
            .rev()
            .chain(self.locals().iter())
            .find(|local| local.0 == name)
            .map(|local| local.1.clone())
    }

    pub(super) fn this(&mut self) -> Option<Value> {
        self.local("this")
    }

    /// The type whose code this is, and those around it.
    fn owners(&self) -> Vec<Type> {
        let own = self.subject.as_ref().map(|subject| subject.ty).or(self.method().map(|it| written_type(it.owner())));
        let outer = |ty: &Type| {
            let outer = ty.enclosing_type().ok()??;
            let arguments = ty.type_arguments().get(..outer.type_arguments().len()).filter(|it| !it.is_empty());
            Some(arguments.and_then(|arguments| outer.instantiate(arguments).ok()).unwrap_or(outer))
        };
        successors(own, outer).collect()
    }

    /// The namespaces that are open, and the types of `using static` and of aliases.
    fn imports(&self) -> (Vec<String>, Vec<(Option<String>, Type)>) {
        let home = self.owners().last().map_or("", |owner| owner.namespace());
        let mut namespaces: Vec<String> =
            successors(Some(home), |it| Some(it.rsplit_once('.')?.0)).map(Into::into).collect();
        namespaces.push(String::new());
        let mut types = Vec::new();
        if let Some(scope) = &self.scope
            && let Some(assembly) = &scope.assembly
        {
            let site = scope.frame.site;
            for imports in assembly.symbols.naming.imports_at(site.method.token().row(), site.il_offset) {
                namespaces.extend(imports.namespaces.iter().cloned());
                let resolve = |token| assembly.module.resolve_type(token, Context::EMPTY).ok();
                types.extend(imports.types.iter().filter_map(|(alias, token)| Some((alias.clone(), resolve(*token)?))));
            }
        }
        namespaces.extend(USUAL_NAMESPACES.map(String::from));
        (namespaces, types)
    }

    fn static_imports(&self) -> impl Iterator<Item = Type> + use<> {
        self.imports().1.into_iter().filter(|(alias, _)| alias.is_none()).map(|(_, ty)| ty)
    }

    pub(super) fn look_up(&mut self, name: &Name) -> Result<Term> {
        let value = match name.text.as_str() {
            "$exception" => self.exception.clone().map(|exception| self.value_of(exception)),
            "base" => self.this().and_then(|this| Some(Value { ty: this.ty.parent().ok()??, ..this })),
            text => self.local(text).filter(|_| name.arguments.is_empty()),
        };
        if let Some(value) = value {
            return Ok(Term::Variable(Variable::Value(value)));
        }
        let mut this = self.this();
        for owner in self.owners().into_iter().chain(self.static_imports()).filter(|_| name.arguments.is_empty()) {
            if let Some(member) = self.member_of(owner, this.take().as_ref(), &name.text)? {
                return Ok(Term::Variable(member));
            }
        }
        self.type_or_namespace(name)
    }

    /// Local functions that capture nothing are among them.
    pub(super) fn methods_in_scope(&self, name: &str) -> Vec<Method> {
        let is_local =
            |it: &Method| it.name().contains(">g__") && written_name(it.name()).rsplit('.').next() == Some(name);
        let locals = self.owners().into_iter().take(1).flat_map(Type::methods).filter(is_local);
        locals
            .chain(self.owners().into_iter().chain(self.static_imports()).flat_map(|ty| methods_of(ty, name)))
            .collect()
    }

    /// Those that have loaded, the method's own first.
    fn modules(&self) -> impl Iterator<Item = Module> + use<> {
        self.method().map(Method::module).into_iter().chain(self.thread.modules())
    }

    pub(super) fn extension_methods(&self, name: &str) -> Vec<Method> {
        const ATTRIBUTES: &str = "System.Runtime.CompilerServices";
        // The program may not have needed it yet.
        let _ = self.thread.types().load_by_name("System.Linq");
        let (namespaces, mut methods) = (self.imports().0, Vec::new());
        for module in self.thread.modules().into_iter().filter(|it| it.has_attribute(ATTRIBUTES, "ExtensionAttribute"))
        {
            let metadata = module.metadata();
            let rows = metadata.method_defs().filter(|row| row.is_named(name));
            let rows =
                rows.filter(|row| metadata.find_attribute(row.token(), ATTRIBUTES, "ExtensionAttribute").is_some());
            let found = rows.filter_map(|row| module.resolve_method(row.token(), Context::EMPTY).ok());
            methods.extend(found.filter(|method| namespaces.iter().any(|open| open == method.owner().namespace())));
        }
        methods
    }

    fn type_parameter(&self, name: &str) -> Option<Type> {
        let method = self.method()?;
        let owners =
            [(method.token(), method.type_arguments()), (method.owner().token(), method.owner().type_arguments())];
        owners.into_iter().find_map(|(owner, arguments)| {
            let row = method.module().metadata().generic_params_of(owner).find(|row| row.name() == name)?;
            arguments.get(usize::from(row.number())).copied()
        })
    }

    fn type_or_namespace(&mut self, name: &Name) -> Result<Term> {
        if let Some((_, core_name)) = KEYWORDS.iter().find(|keyword| keyword.0 == name.text) {
            return Ok(Term::Type(self.thread.types().corelib_type("System", core_name)?));
        }
        let (namespaces, types) = self.imports();
        let alias = types.iter().find(|(alias, _)| alias.as_ref() == Some(&name.text)).map(|&(_, ty)| ty);
        let mut found = self.type_parameter(&name.text).or(alias);
        for owner in self.owners() {
            found = found.map_or_else(|| self.nested_type(owner, name), |ty| Ok(Some(ty)))?;
        }
        for namespace in &namespaces {
            found = found.map_or_else(|| self.top_level_type(namespace, name), |ty| Ok(Some(ty)))?;
        }
        Ok(found.map_or_else(|| Term::Namespace(name.text.clone()), Term::Type))
    }

    /// The namespace may be given from within the method's own.
    pub(super) fn type_in_namespace(&mut self, path: &str, name: &Name) -> Result<Option<Type>> {
        let home = self.owners().last().map_or("", |owner| owner.namespace());
        let inner = successors(Some(home), |it| Some(it.rsplit_once('.')?.0)).map(|outer| format!("{outer}.{path}"));
        inner.chain([path.to_owned()]).find_map(|path| self.top_level_type(&path, name).transpose()).transpose()
    }

    fn top_level_type(&mut self, namespace: &str, name: &Name) -> Result<Option<Type>> {
        self.find_type(namespace, &metadata_name(name)).map(|ty| self.with_arguments(ty, &[], name)).transpose()
    }

    pub(super) fn find_type(&self, namespace: &str, name: &str) -> Option<Type> {
        let is_public = |ty: &Type| ty.attributes() & 7 == 1 || Some(ty.module()) == self.method().map(Method::module);
        let found: Vec<_> = self.modules().filter_map(|module| module.find_type(namespace, name).ok()?).collect();
        // The method's assembly may name it in one that has not loaded yet.
        let referenced = || {
            let module = self.method()?.module();
            let row = module.metadata().type_refs().find(|row| row.is_named(name) && row.namespace() == namespace)?;
            module.resolve_type(Token::new(Table::TypeRef, row.row()), Context::EMPTY).ok()
        };
        found.iter().copied().find(is_public).or_else(referenced).or(found.first().copied())
    }

    pub(super) fn nested_type(&mut self, outer: Type, name: &Name) -> Result<Option<Type>> {
        let text = metadata_name(name);
        let found = lineage(outer).find_map(|owner| Some((owner, owner.find_nested_type(&text).ok()??)));
        found.map(|(owner, nested)| self.with_arguments(nested, owner.type_arguments(), name)).transpose()
    }

    fn with_arguments(&mut self, ty: Type, outer: &[Type], name: &Name) -> Result<Type> {
        let own = name.arguments.iter().map(|argument| self.type_named(argument));
        let arguments = outer.iter().copied().map(Ok).chain(own).collect::<Result<Vec<_>>>()?;
        if arguments.is_empty() {
            return Ok(ty);
        }
        let ty = ty.instantiate(&arguments)?;
        Ok(ty.check_constraints().map(|()| ty)?)
    }

    pub(super) fn type_named(&mut self, name: &TypeName) -> Result<Type> {
        Ok(match name {
            TypeName::Array(element, 1) => self.type_named(element)?.vector()?,
            TypeName::Array(element, rank) => self.type_named(element)?.array(*rank)?,
            TypeName::Pointer(element) => self.type_named(element)?.pointer()?,
            TypeName::Nullable(inner) => match self.type_named(inner)? {
                ty if ty.is_value_type() => ty.system().known(cilica_types::Known::Nullable)?.instantiate(&[ty])?,
                ty => ty,
            },
            TypeName::Path(path) => {
                let first = self.type_or_namespace(&path[0])?;
                match path[1..].iter().try_fold(first, |outer, name| self.select(outer, name))? {
                    Term::Type(ty) => ty,
                    _ => return Err(format!("there is no type `{}` here", path[path.len() - 1].text).into()),
                }
            }
        })
    }

    /// The names that can follow `target.`, or without one, stand alone. Each comes with its kind.
    pub fn names_after(&mut self, target: Option<&Expression>) -> Result<Vec<(String, &'static str)>> {
        let mut names = Vec::new();
        let (owners, wants_static) = match target.map(|target| self.term(target)).transpose()? {
            Some(Term::Variable(variable)) => {
                let value = self.read(&variable)?;
                (vec![value.ty, self.concrete(&value)?.ty], Some(false))
            }
            Some(Term::Type(ty)) => (vec![ty], Some(true)),
            Some(Term::Namespace(_)) => (Vec::new(), None),
            None => {
                names.extend(self.locals().iter().map(|local| (local.0.clone(), "variable")));
                (self.owners(), self.this().is_none().then_some(true))
            }
        };
        for ty in owners.into_iter().flat_map(super::members::declarers) {
            let fields = ty.fields().filter_map(|it| Some((field_name(it)?, it.is_static(), "field")));
            let properties =
                properties(ty).filter(|it| it.index_count() == 0).map(|it| (it.name, it.is_static(), "property"));
            let is_plain = |it: &Method| it.attributes() & cilica_metadata::flags::method::SPECIAL_NAME == 0;
            let methods = ty.methods().filter(is_plain).map(|it| (it.name(), it.is_static(), "method"));
            let members =
                fields.chain(properties).chain(methods).filter(|it| wants_static.is_none_or(|wanted| wanted == it.1));
            names
                .extend(members.filter(|it| !it.0.contains(['<', '.'])).map(|(name, _, kind)| (name.to_owned(), kind)));
        }
        names.sort();
        names.dedup();
        Ok(names)
    }
}
