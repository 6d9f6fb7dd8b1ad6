//! The stub of a call from managed to native code.
//!
//! The arguments are converted, the function is called and the results come back, all within a `try` whose `finally`
//! frees what was made. Values that need no conversion stay where they are, so their stub is only the call.

use cilica_abi::object::{STRING_CHARS, VECTOR_ELEMENTS};
use cilica_abi::value::Scalar;
use cilica_jit_api::Symbol;
use cilica_jit_api::facts::{CallConvention, CallSite, Signature, Storage};
use cilica_metadata::Opcode::*;
use cilica_types::{Method, Type};
use smallvec::SmallVec;

use super::convert::Conversion;
use super::declaration::{Declaration, Parameter, Plan};
use super::emitter::{Emitter, Place, Variable};
use super::marshaler::{Encoding, Marshaler};
use super::{Block, Result};
use crate::describe::storage;
use crate::method_id;
use crate::stubs::SyntheticBody;

const SHORT_TEXT: &str = "System.Runtime.InteropServices.Marshalling.Utf8StringMarshaller/ManagedToUnmanagedIn";
const SHORT_TEXT_BYTES: u32 = 256;

/// Where the function's address comes from.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Import(Method),
    /// The stub is an instance method of this delegate type.
    Delegate(Type),
    LastArgument,
}

/// How one argument, or the result, is on its way.
#[derive(Clone, Copy)]
enum Passing<'m> {
    /// The variable holds what the function gets, and nothing comes back through the stub.
    Ready(Variable),
    Converted(Conversion<'m>),
    /// UTF-8 that is on the stack if it fits, in CoreLib's struct for that.
    ShortText {
        pointer: Variable,
        owner: Variable,
    },
    Handle(Handle),
    Any {
        managed: Place,
        pointer: Variable,
        owner: Variable,
    },
}

#[derive(Clone, Copy)]
struct Handle {
    managed: Place,
    raw: Variable,
    /// The caller's handle, and for a `SafeHandle` whether its count has been raised.
    lent: Option<(Variable, Option<Variable>)>,
    /// Made before the call, so that nothing can fail between getting a handle and owning it.
    fresh: Option<Variable>,
}

pub(super) fn write(mut il: Emitter, declaration: &Declaration, target: Target) -> Result<SyntheticBody> {
    let Plan { parameters, result } = &declaration.plan(false)?;
    let first = usize::from(matches!(target, Target::Delegate(_)));
    let managed_of = |index: usize| {
        let argument = Variable::Argument(first + index);
        if parameters[index].is_byref { argument.target() } else { argument.place() }
    };
    let function = il.function_address(target, parameters.len());
    if parameters.iter().chain(result).any(|parameter| parameter.marshaler.holds_objects()) {
        il.cleanup_list = Some(il.local(il.types.object()).place());
    }

    let start = il.here();
    let arguments: SmallVec<[_; 6]> = parameters
        .iter()
        .enumerate()
        .map(|(index, parameter)| (parameter, il.send(parameter, managed_of(index))))
        .collect();
    let result = result.as_ref().map(|result| {
        let home = il.local(result.ty);
        (result, home, il.expect(result, home))
    });
    let status =
        il.call_function(declaration, function, &arguments, result.map(|(result, _, passing)| (result, passing)));

    let values = || result.map(|(result, _, passing)| (result, passing)).into_iter().chain(arguments.iter().copied());
    values().for_each(|(parameter, passing)| il.adopt_handle(parameter, passing));
    if let Some(status) = status {
        il.get(status)
            .constant(0)
            .unless(Bge, |il| il.get(status).helper("StubHelpers::GetHRExceptionObject(_)").op(Throw));
    }
    for (parameter, passing) in values() {
        if let (Passing::Converted(value), true) = (passing, parameter.is_byref && parameter.is_out) {
            il.note_length(value, parameters, managed_of);
        }
        il.receive(parameter, passing);
    }
    il.finally(start, |il| {
        values().for_each(|(_, passing)| il.clean_up(passing));
        if let Some(list) = il.cleanup_list {
            il.address(list).helper("StubHelpers::DestroyCleanupList(_)");
        }
    });
    if let Some((_, home, _)) = result {
        il.get(home);
    }
    Ok(il.finish()?)
}

impl Passing<'_> {
    /// Holds the native value.
    fn variable(self) -> Variable {
        match self {
            Self::Ready(variable) | Self::ShortText { pointer: variable, .. } | Self::Any { pointer: variable, .. } => {
                variable
            }
            Self::Converted(Conversion { native: Place::In(variable) | Place::At(variable, _), .. }) => variable,
            Self::Handle(handle) => handle.raw,
        }
    }
}

impl Emitter<'_> {
    /// An import is bound before all else: that may fail, and may change `errno`.
    fn function_address(&mut self, target: Target, parameter_count: usize) -> Variable {
        match target {
            Target::LastArgument => return Variable::Argument(parameter_count),
            Target::Import(method) => self.symbol(Symbol::NativeImport(method_id(method))),
            Target::Delegate(ty) => self.get(Variable::Argument(0)).field(Ldfld, ty, "_methodPtrAux"),
        };
        self.keep_word()
    }

    /// Pins an object unless it is null. `data` pushes a managed pointer into it.
    fn pinned(&mut self, object: Place, data: impl FnOnce(&mut Self) -> &mut Self) -> Passing<'static> {
        self.load_object(object).either(Brfalse, |il| data(il).pin(), |il| il.constant(0).op(ConvU));
        Passing::Ready(self.keep_word())
    }

    fn pinned_at(&mut self, object: Place, offset: u32) -> Passing<'static> {
        self.pinned(object, |il| il.fields_of(object).constant(offset - cilica_abi::object::FIRST_FIELD).op(Add))
    }

    fn send<'m>(&mut self, parameter: &'m Parameter, managed: Place) -> Passing<'m> {
        let &Parameter { ref marshaler, is_byref, is_in, is_out, .. } = parameter;
        match (marshaler, managed) {
            (Marshaler::Copy(_), Place::In(argument)) => Passing::Ready(argument),
            (Marshaler::Copy(_), _) => Passing::Ready(self.address(managed).pin().keep_word()),
            (&Marshaler::Handle { ty, is_counted }, _) => {
                self.send_handle(ty, is_counted, managed, is_in, is_out && is_byref)
            }
            (Marshaler::Text(Encoding::Utf16), Place::In(_)) => self.pinned_at(managed, STRING_CHARS),
            (Marshaler::Text(Encoding::Ansi | Encoding::Utf8), Place::In(_)) => self.send_short_text(managed),
            (Marshaler::Class(layout), Place::In(_)) if layout.is_blittable => {
                self.pinned(managed, |il| il.fields_of(managed))
            }
            (Marshaler::Array(elements), Place::In(_)) if elements.can_be_pinned() && elements.array.is_vector() => {
                self.pinned_at(managed, VECTOR_ELEMENTS)
            }
            (Marshaler::Array(elements), Place::In(_)) if elements.can_be_pinned() => {
                self.pinned(managed, |il| il.elements_of(managed))
            }
            (Marshaler::ArrayWithOffset, _) => {
                let array = self.local(self.types.object());
                self.address(managed).call("ArrayWithOffset::GetArray()").set(array);
                self.pinned(array.place(), |il| {
                    il.elements_of(array.place()).address(managed).call("ArrayWithOffset::GetOffset()").op(Add)
                })
            }
            (&Marshaler::Any { is_wide }, _) => self.send_any(parameter, managed, is_wide),
            _ => {
                let native = self.native_local(marshaler).place();
                let value = Conversion::new(self, marshaler, managed, native);
                if is_in {
                    self.make_native(value);
                } else if !is_byref {
                    self.allocate_native(value);
                }
                Passing::Converted(value)
            }
        }
    }

    fn send_short_text(&mut self, text: Place) -> Passing<'static> {
        let (ty, byte) = (self.library_type(SHORT_TEXT), self.scalar_type(Scalar::U8));
        let (owner, buffer) = (self.local(ty), self.block_local(Block::buffer(SHORT_TEXT_BYTES)));
        let span = self.library_type("System.Span`1").instantiate(&[byte]);
        let constructor =
            span.and_then(|span| span.get_method_with(".ctor", &[self.types.void().pointer()?, self.types.int32()]));
        self.address(owner.place()).load_object(text);
        self.pointer(buffer.place()).constant(SHORT_TEXT_BYTES).method(Newobj, constructor);
        self.method(Call, ty.get_method("FromManaged", 2));
        let pointer = self.address(owner.place()).method(Call, ty.get_method("ToUnmanaged", 0)).keep_word();
        Passing::ShortText { pointer, owner }
    }

    fn send_handle(
        &mut self,
        ty: Type,
        is_counted: bool,
        managed: Place,
        lends: bool,
        takes: bool,
    ) -> Passing<'static> {
        let raw = self.local(self.types.native_int());
        let fresh = ty.default_constructor().filter(|_| takes).map(|constructor| {
            let fresh = self.local(ty);
            self.method(Newobj, Ok(constructor)).set(fresh);
            self.raw_handle(fresh.place(), ty).set(raw);
            fresh
        });
        let lent = lends.then(|| {
            let lent = self.local(ty);
            let added = is_counted.then(|| self.local(self.scalar_type(Scalar::U8)));
            self.load_object(managed).set(lent);
            match added {
                Some(added) => self.get(lent).address(added.place()).helper("StubHelpers::SafeHandleAddRef(_,_)"),
                None => self.raw_handle(lent.place(), ty),
            };
            self.set(raw);
            (lent, added)
        });
        Passing::Handle(Handle { managed, raw, lent, fresh })
    }

    fn send_any(&mut self, parameter: &Parameter, managed: Place, is_wide: bool) -> Passing<'static> {
        const IN: u32 = 0x1000_0000;
        const OUT: u32 = 0x2000_0000;
        const ANSI: u32 = 0x00FF_0000;
        let options = [(parameter.is_in, IN), (parameter.is_out, OUT), (!is_wide, ANSI)];
        let options = options.into_iter().filter(|option| option.0).map(|option| option.1).sum();
        let ty = self.library_type("System.StubHelpers.AsAnyMarshaler");
        let state = self.library_type("System.StubHelpers.MngdNativeArrayMarshaler/MarshalerState");
        let (owner, state) = (self.local(ty), self.local(state));
        self.pointer(state.place()).helper("AsAnyMarshaler::.ctor(_)").set(owner);
        self.address(owner.place())
            .load_object(managed)
            .constant(options)
            .helper("AsAnyMarshaler::ConvertToNative(_,_)");
        Passing::Any { managed, pointer: self.keep_word(), owner }
    }

    fn expect<'m>(&mut self, result: &'m Parameter, home: Variable) -> Passing<'m> {
        match result.marshaler {
            Marshaler::Copy(_) => Passing::Ready(home),
            Marshaler::Handle { ty, is_counted } => self.send_handle(ty, is_counted, home.place(), false, true),
            ref marshaler => {
                let native = self.native_local(marshaler).place();
                Passing::Converted(Conversion::new(self, marshaler, home.place(), native))
            }
        }
    }

    fn native_storage(&mut self, marshaler: &Marshaler) -> Storage {
        match (marshaler, marshaler.scalar()) {
            (Marshaler::Copy(ty), _) => storage(*ty),
            (_, Some(scalar)) => Storage::Scalar(scalar),
            _ => Storage::Struct(
                self.loaded(Block::of(marshaler, self.abi().target)).unwrap_or(Block::buffer(8)).padded().id(),
            ),
        }
    }

    /// Returns the variable that holds the HRESULT, if there is one.
    fn call_function(
        &mut self,
        declaration: &Declaration,
        function: Variable,
        arguments: &[(&Parameter, Passing)],
        result: Option<(&Parameter, Passing)>,
    ) -> Option<Variable> {
        const POINTER: Storage = Storage::Scalar(Scalar::I64);
        const INTEGER: Storage = Storage::Scalar(Scalar::I32);
        let mut values: SmallVec<[(Variable, Storage); 8]> = SmallVec::new();
        for &(parameter, passing) in arguments {
            values.push(match passing {
                _ if !parameter.is_byref => (passing.variable(), self.native_storage(&parameter.marshaler)),
                Passing::Ready(pointer) => (pointer, POINTER),
                _ => (self.pointer(passing.variable().place()).keep_word(), POINTER),
            });
        }
        if let Some(position) = declaration.culture_position {
            let culture = self.local(self.types.int32());
            self.call("System.Globalization.CultureInfo::get_CurrentCulture()");
            self.call("System.Globalization.CultureInfo::get_LCID()").set(culture);
            values.insert(position, (culture, INTEGER));
        }
        let mut returned = result.map(|(result, passing)| (passing.variable(), self.native_storage(&result.marshaler)));
        if declaration.returns_status {
            values.extend(returned.map(|(home, _)| (self.pointer(home.place()).keep_word(), POINTER)));
            returned = Some((self.local(self.types.int32()), INTEGER));
        }

        if declaration.sets_last_error {
            self.helper("StubHelpers::ClearLastError()");
        }
        let signature = Signature {
            has_this: false,
            parameters: values.iter().map(|value| value.1).collect(),
            result: returned.map(|value| value.1),
        };
        let convention = CallConvention::Native { transition: !declaration.suppresses_transition };
        values
            .iter()
            .fold(&mut *self, |il, value| il.get(value.0))
            .get(function)
            .call_native(CallSite { signature, convention });
        if let Some((home, _)) = returned {
            self.set(home);
        }
        if declaration.sets_last_error {
            self.helper("StubHelpers::SetLastError()");
        }
        returned.map(|value| value.0).filter(|_| declaration.returns_status)
    }

    /// A byref keeps its object if the function left the handle as it was.
    fn adopt_handle(&mut self, parameter: &Parameter, passing: Passing) {
        let Passing::Handle(Handle { managed, raw, lent, fresh: Some(fresh) }) = passing else { return };
        let adopt = |il: &mut Self| {
            _ = il.get(fresh).get(raw).handle_field(Stfld, parameter.ty).store_object(managed, |il| il.get(fresh))
        };
        match lent {
            None => adopt(self),
            Some((lent, _)) => {
                self.raw_handle(lent.place(), parameter.ty).get(raw).unless(Beq, |il| {
                    adopt(il);
                    il
                });
            }
        }
    }

    fn receive(&mut self, parameter: &Parameter, passing: Passing) {
        match passing {
            Passing::Converted(value) => match value.marshaler {
                Marshaler::Delegate(_) | Marshaler::RuntimeHandle(_) | Marshaler::HandleRef if parameter.is_in => {
                    self.keep_alive(parameter, value.managed);
                }
                _ => {}
            },
            Passing::Any { managed, pointer, owner } => {
                self.address(owner.place()).load_object(managed).get(pointer);
                self.helper("AsAnyMarshaler::ConvertToManaged(_,_)");
            }
            _ => {}
        }
        let (Passing::Converted(value), true) = (passing, parameter.is_out) else { return };
        if parameter.is_byref
            && parameter.is_in
            && matches!(value.marshaler, Marshaler::Delegate(_) | Marshaler::Builder(_))
        {
            // As on stock .NET, a null from the function leaves these as they were.
            self.load_word(value.native).unless(Brfalse, |il| il.make_managed(value));
        } else if parameter.is_byref || parameter.is_result {
            if parameter.is_in {
                self.release_managed(value);
            }
            self.make_managed(value);
        } else if value.marshaler.is_mutable() {
            self.fill_managed(value);
        }
    }

    fn keep_alive(&mut self, parameter: &Parameter, managed: Place) {
        match parameter.marshaler {
            Marshaler::HandleRef => self.address(managed).call("HandleRef::get_Wrapper()"),
            Marshaler::RuntimeHandle(ty) => self.load(managed, ty).typed(Box, ty),
            _ => self.load_object(managed),
        };
        self.call("System.GC::KeepAlive(_)");
    }

    fn clean_up(&mut self, passing: Passing) {
        match passing {
            Passing::Converted(value) => self.release_native(value),
            Passing::ShortText { owner, .. } => self.address(owner.place()).call(&format!("{SHORT_TEXT}::Free()")),
            Passing::Handle(Handle { lent: Some((lent, Some(added))), .. }) => {
                self.get(added).unless(Brfalse, |il| il.get(lent).helper("StubHelpers::SafeHandleRelease(_)"))
            }
            Passing::Handle(Handle { lent: Some((lent, None)), .. }) => self.get(lent).call("System.GC::KeepAlive(_)"),
            Passing::Any { pointer, owner, .. } => {
                self.address(owner.place()).get(pointer).helper("AsAnyMarshaler::ClearNative(_)")
            }
            Passing::Ready(_) | Passing::Handle(_) => self,
        };
    }
}
