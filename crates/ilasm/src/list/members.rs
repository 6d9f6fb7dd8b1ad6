//! Lists a type and its members.

use super::Listing;
use super::literals::{self, name};
use super::names::Names;
use crate::keywords::{self, ACCESS, describe};
use cilica_metadata::signature::{MAX_DEPTH, TOO_DEEP, TypeHead};
use cilica_metadata::{Blob, Error, Result, Table, Token, rows};

impl<'m, 'a> Listing<'m, 'a> {
    pub fn type_definition(&mut self, token: Token) -> Result<()> {
        let (metadata, names) = (self.metadata, self.names().in_type(token));
        if self.depth > MAX_DEPTH as usize {
            return Err(TOO_DEEP);
        }
        let row = metadata.type_def(token.row())?;
        let is_plain_module = token.row() == 1 && metadata.custom_attributes_of(token).next().is_none();
        if is_plain_module && !self.nested.contains_key(&1) {
            return self.members(token, names);
        }
        let (flags, name) = (describe(row.flags(), keywords::TYPE), literals::full_name(row.namespace(), row.name()));
        self.line("");
        self.line(format!(".class {flags}{name}{}", self.generic_parameters(token, names)?));
        if !row.extends().is_nil() {
            self.line(format!("  extends {}", names.type_token(row.extends())?));
        }
        let interfaces = metadata
            .interface_impls_of(token)
            .map(|row| names.type_token(row.interface()))
            .collect::<Result<Vec<_>>>()?;
        if !interfaces.is_empty() {
            self.line(format!("  implements {}", interfaces.join(", ")));
        }
        self.block(|listing| {
            listing.attributes(token)?;
            listing.generic_attributes(token, names)?;
            for (row, interface) in metadata.interface_impls_of(token).zip(&interfaces) {
                listing.attributes_after(row.token(), || Ok(format!(".interfaceimpl type {interface}")))?;
            }
            if let Some(layout) = metadata.class_layout_of(token) {
                listing.line(format!(".pack {}", layout.packing_size()));
                listing.line(format!(".size {}", layout.class_size()));
            }
            listing.members(token, names)
        })
    }

    fn members(&mut self, owner: Token, names: Names) -> Result<()> {
        let metadata = self.metadata;
        for row in metadata.fields_of(owner.row()) {
            self.declaration(Token::new(Table::Field, row), |listing| listing.field(metadata.field(row)?, names));
        }
        for row in metadata.methods_of(owner.row()) {
            let method = metadata.method_def(row)?;
            self.line("");
            self.declaration(method.token(), |listing| listing.method(owner, method));
        }
        let is_own =
            |body: Token| body.is(Table::MethodDef) && metadata.owner_of_method(body.row()) == Some(owner.row());
        for explicit in metadata.method_impls_of(owner).filter(|explicit| !is_own(explicit.body())) {
            self.line(format!(
                ".override method {} with method {}",
                names.member(explicit.declaration())?,
                names.member(explicit.body())?
            ));
        }
        self.properties_and_events(owner, names)?;
        for nested in self.nested.remove(&owner.row()).unwrap_or_default() {
            self.declaration(nested, |listing| listing.type_definition(nested));
        }
        Ok(())
    }

    pub fn attributes(&mut self, owner: Token) -> Result<()> {
        for attribute in self.metadata.custom_attributes_of(owner) {
            let constructor = self.names().member(attribute.constructor())?;
            match attribute.value() {
                [] => self.line(format!(".custom {constructor}")),
                value => self.bytes(&format!(".custom {constructor} ="), value),
            }
        }
        for set in self.metadata.decl_securities_of(owner) {
            let action = keywords::SECURITY_ACTIONS
                .get(usize::from(set.action()).wrapping_sub(1))
                .ok_or(Error::Invalid("security action"))?;
            self.bytes(&format!(".permissionset {action} ="), set.permission_set());
        }
        Ok(())
    }

    /// If the row has attributes: the directive that names it, then those.
    fn attributes_after(&mut self, owner: Token, directive: impl FnOnce() -> Result<String>) -> Result<()> {
        if self.metadata.custom_attributes_of(owner).next().is_some() {
            self.line(directive()?);
        }
        self.indented(|listing| listing.attributes(owner))
    }

    fn generic_attributes(&mut self, owner: Token, names: Names) -> Result<()> {
        for parameter in self.metadata.generic_params_of(owner) {
            let number = u32::from(parameter.number()) + 1;
            self.attributes_after(parameter.token(), || Ok(format!(".param type [{number}]")))?;
            for row in self.metadata.constraints_of(parameter.token()) {
                self.attributes_after(row.token(), || {
                    Ok(format!(".param constraint [{number}], {}", names.type_token(row.constraint())?))
                })?;
            }
        }
        Ok(())
    }

    fn generic_parameters(&self, owner: Token, names: Names) -> Result<String> {
        let mut parameters = Vec::new();
        for parameter in self.metadata.generic_params_of(owner) {
            let constraints =
                self.metadata.constraints_of(parameter.token()).map(|row| names.type_token(row.constraint()));
            let constraints = constraints.collect::<Result<Vec<_>>>()?.join(", ");
            let constraints = if constraints.is_empty() { constraints } else { format!("({constraints}) ") };
            parameters.push(
                describe(parameter.flags(), keywords::GENERIC_PARAMETER) + &constraints + &name(parameter.name()),
            );
        }
        Ok(if parameters.is_empty() { String::new() } else { format!("<{}>", parameters.join(", ")) })
    }

    fn default_value(&self, owner: Token) -> Result<String> {
        let Some(constant) = self.metadata.constant_of(owner) else { return Ok(String::new()) };
        Ok(format!(" = {}", literals::constant(constant.element_type(), constant.value())?))
    }

    fn marshalling(&self, owner: Token) -> String {
        let Some(blob) = self.metadata.field_marshal_of(owner).map(|row| row.native_type()) else {
            return String::new();
        };
        match keywords::NATIVE_TYPES.iter().find(|row| [row.1] == blob) {
            Some(row) => format!("marshal({})", row.0),
            None => format!("marshal({{{}}})", literals::hexadecimal(blob)),
        }
    }

    fn field(&mut self, field: rows::Field, names: Names) -> Result<()> {
        let token = field.token();
        let offset = self.metadata.field_layout_of(token).map(|layout| format!("[{}] ", layout.offset()));
        let data =
            self.metadata.field_rva_of(token).map(|row| self.data_label(row.rva(), field.signature())).transpose()?;
        let marshal = self.marshalling(token);
        self.line(format!(
            ".field {}{}{}{marshal}{}{} {}{}{}",
            offset.unwrap_or_default(),
            describe(field.flags(), ACCESS),
            describe(field.flags(), keywords::FIELD),
            if marshal.is_empty() { "" } else { " " },
            names.field_type(field.signature())?,
            names.defined_name(token)?,
            data.map(|number| format!(" at D_{number}")).unwrap_or_default(),
            self.default_value(token)?,
        ));
        self.indented(|listing| listing.attributes(token))
    }

    /// Lists a field's data, unless another field's has been, and returns its label's number.
    fn data_label(&mut self, address: u32, signature: &[u8]) -> Result<usize> {
        let mut blob = Blob::new(signature);
        blob.field_header()?;
        let size = loop {
            match blob.type_head()? {
                TypeHead::Modifier { .. } => {}
                TypeHead::Simple(element) => break element.primitive_size(),
                TypeHead::ValueType(token) => {
                    break self
                        .metadata
                        .class_layout_of(token)
                        .map(|layout| layout.class_size())
                        .filter(|&size| size != 0);
                }
                _ => break Some(8),
            }
        };
        // Without a stated size, all up to the next field's data may belong to it.
        let next = || {
            self.metadata
                .field_rvas()
                .map(|row| row.rva())
                .filter(|&other| other > address)
                .min()
                .map(|next| next - address)
        };
        let (rest, count) = (self.image.data_at(address)?, self.data_labels.len());
        let bytes = &rest[..size.or_else(next).map_or(rest.len(), |size| rest.len().min(size as usize))];
        let number = *self.data_labels.entry((address, bytes.len())).or_insert(count);
        if number == count {
            self.bytes(&format!(".data D_{number} = bytearray"), bytes);
        }
        Ok(number)
    }

    pub fn method(&mut self, owner: Token, method: rows::MethodDef) -> Result<()> {
        let (metadata, token) = (self.metadata, method.token());
        let names = self.names().in_type(owner).in_method(token);
        self.summary.methods += 1;

        let mut signature = names.method_signature(method.signature())?;
        let mut rows = metadata.params_of(token.row()).map(|row| metadata.param(row)).collect::<Result<Vec<_>>>()?;
        rows.sort_by_key(rows::Param::sequence);
        for parameter in &rows {
            // Sequence number zero is the result.
            let text = usize::from(parameter.sequence())
                .checked_sub(1)
                .map_or(Some(&mut signature.result), |index| signature.parameters.get_mut(index));
            let Some(text) = text else { continue };
            let flags = describe(parameter.flags(), keywords::PARAMETER).replace("[ ", "[").replace(" ]", "]");
            let own_name = if parameter.sequence() == 0 || parameter.name().is_empty() {
                "".into()
            } else {
                name(parameter.name())
            };
            let parts = [&(flags + text), &*self.marshalling(parameter.token()), &own_name].map(str::to_owned);
            *text = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ");
        }
        self.line(format!(
            ".method {}{}{}{} {}",
            describe(method.flags(), ACCESS),
            describe(method.flags(), keywords::METHOD),
            self.native_import(token)?,
            signature.around(&(names.defined_name(token)? + &self.generic_parameters(token, names)?)),
            describe(method.impl_flags(), keywords::IMPLEMENTATION).trim_end(),
        ));
        self.line("{");
        let listed = self.indented(|listing| {
            if listing.image.entry_point() == Some(token) {
                listing.line(".entrypoint");
            }
            listing.attributes(token)?;
            listing.generic_attributes(token, names)?;
            for parameter in &rows {
                let default = listing.default_value(parameter.token())?;
                let directive = format!(".param [{}]{default}", parameter.sequence());
                if default.is_empty() {
                    listing.attributes_after(parameter.token(), || Ok(directive))?;
                } else {
                    listing.line(directive);
                    listing.indented(|listing| listing.attributes(parameter.token()))?;
                }
            }
            for declaration in listing.overridden.remove(&(owner.row(), token)).unwrap_or_default() {
                listing.line(format!(".override method {}", names.member(declaration)?));
            }
            if method.rva() == 0 {
                Ok(())
            } else {
                listing.body(token, &listing.image.method_body(method.rva())?, names)
            }
        });
        self.line(format!("}} // end of method {}::{}", names.type_token(owner)?, name(method.name())));
        listed
    }

    fn native_import(&self, method: Token) -> Result<String> {
        let Some(import) = self.metadata.impl_map_of(method) else { return Ok(String::new()) };
        let [library, entry_point] = [self.metadata.module_ref(import.import_scope())?.name(), import.import_name()]
            .map(|text| literals::quoted(text, '"'));
        Ok(format!(
            "pinvokeimpl({library} as {entry_point} {}) ",
            describe(import.flags(), keywords::PINVOKE).replace(" : ", ":").trim_end()
        ))
    }

    fn properties_and_events(&mut self, owner: Token, names: Names) -> Result<()> {
        for row in self.metadata.properties_of(owner.row()) {
            let property = self.metadata.property(row)?;
            let signature = names.method_signature(property.signature())?.around(&name(property.name()));
            self.line(format!(
                ".property {}{signature}{}",
                describe(property.flags(), keywords::SPECIAL),
                self.default_value(property.token())?
            ));
            self.accessors(property.token(), names)?;
        }
        for row in self.metadata.events_of(owner.row()) {
            let event = self.metadata.event(row)?;
            let ty =
                if event.event_type().is_nil() { String::new() } else { names.type_token(event.event_type())? + " " };
            self.line(format!(".event {}{ty}{}", describe(event.flags(), keywords::SPECIAL), name(event.name())));
            self.accessors(event.token(), names)?;
        }
        Ok(())
    }

    fn accessors(&mut self, owner: Token, names: Names) -> Result<()> {
        self.block(|listing| {
            listing.attributes(owner)?;
            for accessor in listing.metadata.method_semantics_of(owner) {
                let method = names.member(Token::new(Table::MethodDef, accessor.method()))?;
                listing.line(describe(accessor.semantics(), keywords::ACCESSOR) + &method);
            }
            Ok(())
        })
    }
}
