//! What a `DllImport`, a delegate type or a `calli` says about a native function.

use std::cell::OnceCell;

use cilica_metadata::attribute::Value;
use cilica_metadata::flags::{method_impl, param, pinvoke};
use cilica_metadata::{Blob, Table, Token};
use cilica_types::{CallingConvention, ElementType, InModule, Method, Module, Signature, Type};
use smallvec::SmallVec;

use super::descriptor::{Descriptor, native_type};
use super::marshaler::{Encoding, Marshaler};
use super::rejection::{MISMATCH, Rejection, TYPE_LOAD, because};
use super::select::{self, Selector, Site};
use super::{INTEROP, MarshalError, Result};
use crate::invoke_method;

pub(super) struct Declaration {
    pub signature: Signature,
    module: Module,
    /// Whose Param rows describe the parameters.
    method: Option<Method>,
    is_wide: bool,
    pub sets_last_error: bool,
    /// `PreserveSig = false`: the function returns an HRESULT, and its result through a last parameter.
    pub returns_status: bool,
    pub suppresses_transition: bool,
    /// `LCIDConversion`: where the current culture's id goes among the arguments.
    pub culture_position: Option<usize>,
    marshals: OnceCell<bool>,
}

pub(super) struct Parameter {
    /// Without the byref.
    pub ty: Type,
    pub marshaler: Marshaler,
    pub is_byref: bool,
    pub is_result: bool,
    /// Whether the caller's value goes to the callee.
    pub is_in: bool,
    /// Whether the callee's value comes back.
    pub is_out: bool,
}

pub(super) struct Plan {
    pub parameters: SmallVec<[Parameter; 4]>,
    pub result: Option<Parameter>,
}

impl Declaration {
    pub fn of_signature(signature: Signature, module: Module) -> Self {
        Self {
            signature,
            module,
            method: None,
            is_wide: false,
            sets_last_error: false,
            returns_status: false,
            suppresses_transition: signature.suppresses_gc_transition,
            culture_position: None,
            marshals: OnceCell::new(),
        }
    }

    pub fn of_method(method: Method) -> Result<Self> {
        Ok(Self { method: Some(method), ..Self::of_signature(*method.signature()?, method.module()) })
    }

    pub fn of_import(method: Method) -> Result<Self> {
        let attributes = method.native_import().map_or(0, |import| import.attributes);
        let mut declaration = Self {
            is_wide: attributes & pinvoke::CHAR_SET_MASK == pinvoke::CHAR_SET_UNICODE,
            sets_last_error: attributes & pinvoke::SUPPORTS_LAST_ERROR != 0,
            returns_status: method.impl_attributes() & method_impl::PRESERVE_SIG == 0,
            suppresses_transition: method.has_attribute(INTEROP, "SuppressGCTransitionAttribute"),
            ..Self::of_method(method)?
        };
        if declaration.signature.convention == CallingConvention::VarArg {
            return Err(MarshalError::new(
                "System.InvalidProgramException",
                "Vararg calling convention not supported.",
            ));
        }
        if attributes & pinvoke::CONVENTION_MASK == pinvoke::CONVENTION_FASTCALL {
            return Err(MarshalError::new(TYPE_LOAD, "Unsupported unmanaged calling convention."));
        }
        if let Some(mut blob) = method.module().attribute_arguments(method.token(), INTEROP, "LCIDConversionAttribute")
        {
            declaration.culture_position = Some(blob.u32().in_module(method.module())? as usize);
        }
        Ok(declaration)
    }

    pub fn of_delegate(ty: Type) -> Result<Self> {
        let mut declaration = Self::of_method(invoke_method(ty)?)?;
        if let Some(blob) = ty.module().attribute_arguments(ty.token(), INTEROP, "UnmanagedFunctionPointerAttribute") {
            declaration.read_options(blob).in_module(ty.module())?;
        }
        Ok(declaration)
    }

    fn read_options(&mut self, mut blob: Blob<'_>) -> cilica_metadata::Result<()> {
        const UNICODE: u8 = 3;
        let _convention = blob.u32()?;
        for _ in 0..blob.named_argument_count()? {
            let argument = blob.named_argument::<cilica_metadata::Error>(&mut |_| Ok(ElementType::I4))?;
            match (argument.name, argument.value) {
                ("CharSet", Value::Bits(&[set, ..])) => self.is_wide = set == UNICODE,
                ("SetLastError", Value::Bits(&[flag])) => self.sets_last_error = flag != 0,
                _ => {}
            }
        }
        Ok(())
    }

    /// Looked up late: most signatures mean the same either way.
    fn marshals(&self) -> bool {
        let attribute = "DisableRuntimeMarshallingAttribute";
        *self.marshals.get_or_init(|| !self.module.has_attribute("System.Runtime.CompilerServices", attribute))
    }

    pub fn needs_no_marshalling(&self) -> bool {
        let is_copied = |value: &Parameter| !value.is_byref && matches!(value.marshaler, Marshaler::Copy(_));
        self.plan(false).is_ok_and(|plan| plan.parameters.iter().chain(&plan.result).all(is_copied))
    }

    /// `is_incoming`: native code calls managed code.
    pub fn plan(&self, is_incoming: bool) -> Result<Plan> {
        self.check_options(is_incoming)?;
        let Signature { params, ret, .. } = self.signature;
        // The flags and token of each Param row, by position.
        let mut rows: SmallVec<[(u16, Token); 8]> = smallvec::smallvec![(0, Token(0)); params.len() + 1];
        let metadata = self.module.metadata();
        for row in self.method.into_iter().flat_map(|method| metadata.params_of(method.token().row())) {
            let param = metadata.param(row).in_module(self.module)?;
            if let Some(place) = rows.get_mut(usize::from(param.sequence())) {
                *place = (param.flags(), Token::new(Table::Param, row));
            }
        }
        let at = |position: usize, ty| {
            let checked = self.parameter(ty, rows[position], position == 0).and_then(|parameter| {
                self.check_direction(&parameter, is_incoming)?;
                parameter.marshaler.check()?;
                Ok(parameter)
            });
            checked.map_err(|rejection| match rejection {
                Rejection::Because(reason) => MarshalError::at(position, &reason),
                Rejection::Whole(error) => error,
            })
        };
        let parameters = params.iter().zip(1..).map(|(&ty, position)| at(position, ty)).collect::<Result<_>>()?;
        Ok(Plan { parameters, result: (!ret.is_void()).then(|| at(0, ret)).transpose()? })
    }

    fn check_options(&self, is_incoming: bool) -> Result<()> {
        let options = [
            (self.sets_last_error && !is_incoming, "Setting SetLastError to 'true'"),
            (self.returns_status, "Setting PreserveSig to false for a P/Invoke"),
            (self.culture_position.is_some(), "The LCIDConversionAttribute"),
        ];
        if let Some((_, option)) = options.into_iter().find(|&(is_set, _)| is_set && !self.marshals()) {
            return Err(MarshalError::directive(&format!(
                "{option} is not supported when runtime marshalling is disabled."
            )));
        }
        if self.culture_position.is_some_and(|position| position > self.signature.params.len()) {
            let message = "The value of the LCID conversion attribute must not exceed the number of parameters.";
            return Err(MarshalError::new("System.IndexOutOfRangeException", message));
        }
        Ok(())
    }

    fn parameter(&self, declared: Type, (flags, token): (u16, Token), is_result: bool) -> Result<Parameter, Rejection> {
        let has_descriptor = flags & param::HAS_MARSHAL != 0;
        let by_value =
            |marshaler| Parameter { ty: declared, marshaler, is_byref: false, is_result, is_in: true, is_out: false };
        if select::is_plain(declared) && !has_descriptor {
            return Ok(by_value(Marshaler::Copy(declared)));
        }
        if !self.marshals() {
            return select::unconverted(declared).map(by_value);
        }
        let descriptor = if has_descriptor { Descriptor::of(self.module, token)? } else { Descriptor::NONE };
        if descriptor.count_parameter.is_some_and(|index| index >= self.signature.params.len()) {
            return because("Array size control parameter index is out of range.");
        }
        let is_byref = declared.is_byref();
        let ty = declared.element().filter(|_| is_byref).unwrap_or(declared);
        let marshaler = match self.method.filter(|_| descriptor.native_type == native_type::CUSTOM) {
            Some(method) if ty.is_reference_type() => Marshaler::Custom { method, parameter: token, ty },
            Some(_) => {
                return because(
                    "Custom marshalers are only allowed on classes, strings, arrays, and boxed value types.",
                );
            }
            None => {
                let site = if is_byref { Site::Referent } else { Site::Value };
                Selector { site, is_wide: self.is_wide, depth: 0 }.select(ty, descriptor)?
            }
        };
        let (is_in, is_out) = match (flags & param::IN != 0, flags & param::OUT != 0) {
            _ if is_result => (false, true),
            (false, false) => (true, is_byref || matches!(marshaler, Marshaler::Builder(_))),
            // A value that the callee cannot change always goes in.
            (is_in, is_out) => (is_in || !(is_byref || marshaler.is_mutable()), is_out),
        };
        Ok(Parameter { ty, marshaler, is_byref, is_result, is_in, is_out })
    }

    /// Refuses the marshalers that work only in some places.
    fn check_direction(&self, parameter: &Parameter, is_incoming: bool) -> Result<(), Rejection> {
        let &Parameter { ty, is_byref, is_result, is_in, is_out, .. } = parameter;
        let is_plain_argument = !is_byref && !is_result && !is_incoming;
        let is_struct =
            matches!(parameter.marshaler, Marshaler::Copy(_) | Marshaler::Struct(_)) && ty.scalar().is_none();
        match &parameter.marshaler {
            _ if is_result && is_byref => because(MISMATCH),
            _ if is_result && is_struct && self.returns_status => Err(MarshalError::incompatible_signature().into()),
            Marshaler::Currency | Marshaler::ArrayWithOffset if is_result => {
                Err(MarshalError::incompatible_signature().into())
            }
            Marshaler::Array(_) if is_result => because(MISMATCH),
            Marshaler::Array(elements) if is_incoming || (is_byref && is_out) => {
                let count = elements.count_parameter.map(|index| self.signature.params[index]);
                let count = count.map(|ty| ty.element().filter(|_| ty.is_byref()).unwrap_or(ty));
                let is_integer = |ty: Type| select::is_plain(ty) && ty.scalar().is_some_and(|it| !it.is_float());
                if count.is_none_or(is_integer) {
                    Ok(())
                } else {
                    because("Array size control parameter type not supported.")
                }
            }
            Marshaler::Text(Encoding::Utf16) if is_plain_argument && is_out => {
                because("Cannot marshal a string by-value with the [Out] attribute.")
            }
            &Marshaler::Handle { is_counted, .. } => check_handle(parameter, is_counted, is_incoming),
            Marshaler::HandleRef if !is_plain_argument => {
                because("HandleRefs cannot be marshaled ByRef or from unmanaged to managed.")
            }
            Marshaler::ArrayWithOffset if !(is_plain_argument && is_in && is_out) => {
                because("ArrayWithOffsets can only be marshaled as inout, non-ByRef, managed-to-unmanaged parameters.")
            }
            Marshaler::Any { .. } if !is_plain_argument => because(
                "AsAny cannot be used on return types, ByRef parameters, ArrayWithOffset, or parameters passed from \
                 unmanaged to managed.",
            ),
            Marshaler::RuntimeHandle(_) if !is_plain_argument => {
                Err(MarshalError::new(TYPE_LOAD, "Method's type signature is not Interop compatible.").into())
            }
            _ => Ok(()),
        }
    }
}

fn check_handle(parameter: &Parameter, is_counted: bool, is_incoming: bool) -> Result<(), Rejection> {
    let (ty, name) = (parameter.ty, if is_counted { "SafeHandle" } else { "CriticalHandle" });
    let is_made = parameter.is_out && (parameter.is_byref || parameter.is_result);
    match (is_incoming, parameter.is_result) {
        (true, true) => because(&format!("{name}s cannot be returned from managed to unmanaged.")),
        (true, false) => because(&format!("{name}s cannot be marshaled from unmanaged to managed.")),
        (_, true) if ty.is_abstract() => because(&format!("Returned {name}s cannot be abstract.")),
        _ if is_made && ty.is_abstract() => because(&format!("Ref and out {name} parameters cannot be abstract.")),
        _ if is_made && ty.default_constructor().is_none() => {
            Err(MarshalError::new("System.MissingMethodException", ".ctor").into())
        }
        _ => Ok(()),
    }
}
