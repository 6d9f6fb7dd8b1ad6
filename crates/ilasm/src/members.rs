//! Lists a type and its members.

use crate::listing::Listing;
use crate::names::Names;
use crate::{keywords, literals};
use cilica_metadata::flags::semantics;
use cilica_metadata::{Result, Table, Token, rows};

impl<'m, 'a> Listing<'m, 'a> {
    pub fn type_definition(&mut self, token: Token) -> Result<()> {
        let (metadata, names) = (self.metadata, self.names().in_type(token));
        let definition = metadata.type_def(token.row())?;
        let (flags, name) = (keywords::type_flags(definition.flags()), names.type_token(token)?);
        self.line("");
        self.line(format!(".class {flags}{name}{} // {token}", self.generic_parameters(token, names)?));
        if !definition.extends().is_nil() {
            self.line(format!("  extends {}", names.type_token(definition.extends())?));
        }
        for implemented in metadata.interface_impls_of(token) {
            self.line(format!("  implements {}", names.type_token(implemented.interface())?));
        }
        self.block(|listing| {
            listing.attributes(token)?;
            if let Some(layout) = metadata.class_layout_of(token) {
                listing.line(format!(".pack {}", layout.packing_size()));
                listing.line(format!(".size {}", layout.class_size()));
            }
            for row in metadata.fields_of(token.row()) {
                listing
                    .declaration(Token::new(Table::Field, row), |listing| listing.field(metadata.field(row)?, names));
            }
            for row in metadata.methods_of(token.row()) {
                let method = metadata.method_def(row)?;
                listing.line("");
                listing.declaration(method.token(), |listing| listing.method(token, method));
            }
            listing.properties_and_events(token, names)
        })
    }

    pub fn attributes(&mut self, owner: Token) -> Result<()> {
        for attribute in self.metadata.custom_attributes_of(owner) {
            let constructor = self.names().member(attribute.constructor())?;
            self.line(match attribute.value() {
                // The prolog, and no named arguments.
                [1, 0, 0, 0] => format!(".custom {constructor}"),
                value => format!(".custom {constructor} = {}", literals::bytes(value)),
            });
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
            parameters.push(keywords::generic_parameter_flags(parameter.flags()) + &constraints + parameter.name());
        }
        Ok(if parameters.is_empty() { String::new() } else { format!("<{}>", parameters.join(", ")) })
    }

    fn default_value(&self, owner: Token) -> Result<String> {
        let Some(constant) = self.metadata.constant_of(owner) else { return Ok(String::new()) };
        Ok(format!(" = {}", literals::constant(constant.element_type(), constant.value())?))
    }

    fn field(&mut self, field: rows::Field, names: Names) -> Result<()> {
        let token = field.token();
        let offset = self.metadata.field_layout_of(token).map(|layout| format!("[{}] ", layout.offset()));
        let data = self.metadata.field_rva_of(token).map(|data| format!(" at I_{:08X}", data.rva()));
        self.line(format!(
            ".field {}{}{} {}{}{}",
            offset.unwrap_or_default(),
            keywords::field_flags(field.flags()),
            names.field_type(field.signature())?,
            field.name(),
            data.unwrap_or_default(),
            self.default_value(token)?,
        ));
        self.indented(|listing| listing.attributes(token))
    }

    pub fn method(&mut self, owner: Token, method: rows::MethodDef) -> Result<()> {
        let (metadata, token) = (self.metadata, method.token());
        let names = self.names().in_type(owner).in_method(token);
        self.summary.methods += 1;

        let mut signature = names.method_signature(method.signature())?;
        for row in metadata.params_of(token.row()) {
            let parameter = metadata.param(row)?;
            // Sequence number zero is the return value.
            let index = usize::from(parameter.sequence()).checked_sub(1);
            if let Some(text) = index.and_then(|index| signature.parameters.get_mut(index)) {
                let (flags, default) =
                    (keywords::parameter_flags(parameter.flags()), self.default_value(parameter.token())?);
                *text = format!("{flags}{text} {}{default}", parameter.name());
            }
        }
        let name = format!("{}::{}{}", names.type_token(owner)?, method.name(), self.generic_parameters(token, names)?);
        self.line(format!(
            ".method {}{}{} {} // {token}",
            keywords::method_flags(method.flags()),
            self.native_import(token)?,
            signature.around(&name),
            keywords::implementation_flags(method.impl_flags()),
        ));
        self.block(|listing| {
            if listing.image.entry_point() == Some(token) {
                listing.line(".entrypoint");
            }
            listing.attributes(token)?;
            for explicit in metadata.method_impls_of(owner).filter(|explicit| explicit.body() == token) {
                listing.line(format!(".override method {}", names.member(explicit.declaration())?));
            }
            if method.rva() == 0 { Ok(()) } else { listing.body(&listing.image.method_body(method.rva())?, names) }
        })
    }

    fn native_import(&self, method: Token) -> Result<String> {
        let Some(import) = self.metadata.impl_map_of(method) else { return Ok(String::new()) };
        let library = self.metadata.module_ref(import.import_scope())?.name();
        Ok(format!(
            "pinvokeimpl({library:?} as {:?} {}) ",
            import.import_name(),
            keywords::pinvoke_flags(import.flags())
        ))
    }

    fn properties_and_events(&mut self, owner: Token, names: Names) -> Result<()> {
        for row in self.metadata.properties_of(owner.row()) {
            let property = self.metadata.property(row)?;
            let signature = names.method_signature(property.signature())?.around(property.name());
            self.accessors(property.token(), &format!(".property {signature}"))?;
        }
        for row in self.metadata.events_of(owner.row()) {
            let event = self.metadata.event(row)?;
            self.accessors(
                event.token(),
                &format!(".event {} {}", names.type_token(event.event_type())?, event.name()),
            )?;
        }
        Ok(())
    }

    fn accessors(&mut self, owner: Token, declaration: &str) -> Result<()> {
        let mut accessors = String::new();
        for accessor in self.metadata.method_semantics_of(owner) {
            let role = match accessor.semantics() {
                semantics::GETTER => "get",
                semantics::SETTER => "set",
                semantics::ADD_ON => "addon",
                semantics::REMOVE_ON => "removeon",
                semantics::FIRE => "fire",
                _ => "other",
            };
            accessors += &format!(".{role} {} ", self.metadata.method_def(accessor.method())?.name());
        }
        self.line(format!("{declaration} {{ {accessors}}}"));
        self.indented(|listing| listing.attributes(owner))
    }
}
