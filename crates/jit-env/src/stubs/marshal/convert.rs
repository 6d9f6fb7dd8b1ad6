//! The steps of each marshaler, which serve calls in both directions and the fields of structs.
//!
//! A conversion is in two halves: making room, and filling it. They are apart because `[Out]` wants the room without
//! the contents on the way in, and the contents in the same room on the way back. A value that needs no room of its
//! own is made whole by the second half.

use cilica_jit_api::Symbol;
use cilica_metadata::Opcode::*;
use cilica_types::Type;

use super::emitter::{Emitter, Place, Variable};
use super::marshaler::{Encoding, Marshaler};
use super::structure::Operation;
use super::{MarshalStub, NativeLayout};
use crate::{method_id, type_id};

/// One value, on both sides.
#[derive(Clone, Copy)]
pub(super) struct Conversion<'m> {
    pub marshaler: &'m Marshaler,
    pub managed: Place,
    pub native: Place,
    /// For an array, how many elements the native side has. For a custom marshaler, its instance.
    pub state: Option<Variable>,
}

impl<'m> Conversion<'m> {
    pub fn new(il: &mut Emitter, marshaler: &'m Marshaler, managed: Place, native: Place) -> Self {
        let state = match *marshaler {
            Marshaler::Array(_) => Some(il.local(il.types.int32())),
            Marshaler::Custom { method, parameter, ty } => {
                let instance = il.local(il.types.object());
                il.symbol(Symbol::MethodHandle(method_id(method))).constant(parameter.0);
                il.symbol(Symbol::Type(type_id(ty))).helper("StubHelpers::CreateCustomMarshaler(_,_,_)").set(instance);
                Some(instance)
            }
            _ => None,
        };
        Self { marshaler, managed, native, state }
    }

    pub fn state(self) -> Variable {
        self.state.expect("this marshaler has a state")
    }
}

impl Emitter<'_> {
    pub fn make_native(&mut self, value: Conversion) -> &mut Self {
        self.allocate_native(value).fill_native(value)
    }

    /// For an array, the state must hold the length.
    pub fn make_managed(&mut self, value: Conversion) -> &mut Self {
        self.allocate_managed(value, true).fill_managed(value)
    }

    pub fn allocate_native(&mut self, value: Conversion) -> &mut Self {
        let Conversion { marshaler, managed, native, .. } = value;
        // Each pushes a count and a size.
        let allocate = |il: &mut Self, amount: &dyn Fn(&mut Self) -> &mut Self| {
            il.store_word(native, |il| {
                il.load_object(managed).either(
                    Brfalse,
                    |il| amount(il).op(ConvU).call("NativeMemory::AllocZeroed(_,_)"),
                    |il| il.constant(0).op(ConvU),
                )
            });
        };
        match marshaler {
            Marshaler::Builder(encoding) => allocate(self, &|il| il.builder_room(managed, *encoding)),
            Marshaler::Array(elements) => allocate(self, &|il| il.array_room(value, elements)),
            Marshaler::Class(layout) => allocate(self, &|il| {
                il.constant(1).op(ConvU).by_class(
                    layout,
                    managed,
                    |il| il.constant(layout.size),
                    |il| il.load_object(managed).call("Marshal::SizeOf(Object)"),
                )
            }),
            _ => {}
        }
        self
    }

    pub fn fill_native(&mut self, value: Conversion) -> &mut Self {
        let Conversion { marshaler, managed, native, .. } = value;
        let boolean = self.library_type("System.Boolean");
        match *marshaler {
            Marshaler::Copy(ty) => self.store(native, ty, |il| il.load(managed, ty)),
            Marshaler::Boolean(_) => self.store_scalar(value, |il| il.load(managed, boolean).constant(0).op(CgtUn)),
            Marshaler::NarrowCharacter => self.store_scalar(value, |il| {
                il.load_named(managed, "System.Char").constant(0).constant(0);
                il.helper("AnsiCharMarshaler::ConvertToNative(_,_,_)")
            }),
            Marshaler::Date => self.store_scalar(value, |il| {
                il.load_named(managed, "System.DateTime").helper("DateMarshaler::ConvertToNative(_)")
            }),
            Marshaler::Currency => self.store_word(native, |il| {
                il.load_named(managed, "System.Decimal").call("System.Decimal::ToOACurrency(_)").op(ConvI)
            }),
            Marshaler::Text(encoding) => self.store_word(native, |il| il.encode(managed, encoding)),
            Marshaler::InlineText { is_wide: true, length } => {
                self.load_object(managed).pointer(native).constant(length);
                self.helper("FixedWSTRMarshaler::ConvertToNative(_,_,_)")
            }
            Marshaler::InlineText { is_wide: false, length } => {
                self.constant(0).load_object(managed).pointer(native).constant(length);
                self.helper("CSTRMarshaler::ConvertFixedToNative(_,_,_,_)")
            }
            Marshaler::Builder(encoding) => self.if_both(value, |il| il.copy_builder(value, encoding)),
            Marshaler::Delegate(_) => self.store_word(native, |il| {
                il.load_object(managed).either(
                    Brfalse,
                    |il| il.load_object(managed).call("Marshal::GetFunctionPointerForDelegateInternal(Delegate)"),
                    |il| il.constant(0).op(ConvU),
                )
            }),
            Marshaler::Handle { is_counted: true, .. } => self.store_word(native, |il| {
                il.load_object(managed).cleanup_list().helper("HandleMarshaler::ConvertSafeHandleToNative(_,_)")
            }),
            Marshaler::Handle { ty, .. } => self.store_word(native, |il| il.raw_handle(managed, ty)),
            Marshaler::Struct(ref layout) => {
                self.address(managed).pointer(native).convert_fields(layout, Operation::ToNative)
            }
            Marshaler::Indirect(ty) => {
                let size = self.native_size(&Marshaler::Copy(ty));
                self.store_word(native, |il| il.constant(size).call("Marshal::AllocCoTaskMem(_)"));
                self.load_word(native).load(managed, ty).typed(Stobj, ty)
            }
            Marshaler::Class(ref layout) => {
                self.if_both(value, |il| il.convert_object(value, layout, Operation::ToNative))
            }
            Marshaler::InlineClass(ref layout) => self.load_object(managed).unless(Brfalse, |il| {
                il.fields_of(managed).pointer(native).convert_fields(layout, Operation::ToNative)
            }),
            Marshaler::Array(ref elements) => {
                self.if_both(value, |il| il.convert_array(value, elements, Operation::ToNative))
            }
            Marshaler::InlineArray(ref elements) => self.load_object(managed).unless(Brfalse, |il| {
                il.require_length(managed, elements.count).convert_array(value, elements, Operation::ToNative)
            }),
            Marshaler::Custom { .. } => self.custom(value, "ConvertContentsToNative"),
            Marshaler::HandleRef => self.store_word(native, |il| il.address(managed).call("HandleRef::get_Handle()")),
            Marshaler::RuntimeHandle(ty) => {
                self.store_word(native, |il| il.address(managed).method(Call, ty.get_method("get_Value", 0)))
            }
            Marshaler::ArrayWithOffset | Marshaler::Any { .. } => unreachable!("only an outgoing call has these"),
        }
    }

    /// `has_contents`: the native side is filled in, so its size can be read from it.
    pub fn allocate_managed(&mut self, value: Conversion, has_contents: bool) -> &mut Self {
        let Conversion { marshaler, managed, native, .. } = value;
        let unless_null = |il: &mut Self, make: &dyn Fn(&mut Self) -> &mut Self| {
            il.store_object(managed, |il| il.load_word(native).either(Brfalse, make, |il| il.op(Ldnull)));
        };
        match marshaler {
            Marshaler::Builder(encoding) => unless_null(self, &|il| il.new_builder(native, *encoding, has_contents)),
            Marshaler::Class(layout) => unless_null(self, &|il| il.blank_object(layout.ty)),
            Marshaler::InlineClass(layout) => _ = self.store_object(managed, |il| il.blank_object(layout.ty)),
            Marshaler::Array(elements) => unless_null(self, &|il| il.get(value.state()).new_array(elements)),
            Marshaler::InlineArray(elements) => {
                self.store_object(managed, |il| il.constant(elements.count).new_array(elements));
            }
            _ => {}
        }
        self
    }

    pub fn fill_managed(&mut self, value: Conversion) -> &mut Self {
        let Conversion { marshaler, managed, native, .. } = value;
        match *marshaler {
            Marshaler::Copy(ty) => self.store(managed, ty, |il| il.load(native, ty)),
            Marshaler::Boolean(_) => {
                self.store_named(managed, "System.Boolean", |il| il.load_scalar(value).constant(0).op(CgtUn))
            }
            Marshaler::NarrowCharacter => self.store_named(managed, "System.Char", |il| {
                il.load_scalar(value).helper("AnsiCharMarshaler::ConvertToManaged(_)")
            }),
            Marshaler::Date => self.store_named(managed, "System.DateTime", |il| {
                il.load_scalar(value).helper("DateMarshaler::ConvertToManaged(_)").call("System.DateTime::.ctor(Int64)")
            }),
            Marshaler::Currency => self.store_named(managed, "System.Decimal", |il| {
                il.load_word(native).op(ConvI8).call("System.Decimal::FromOACurrency(_)")
            }),
            Marshaler::Text(encoding) => self.store_object(managed, |il| match encoding {
                Encoding::Ansi | Encoding::Utf8 | Encoding::AnsiBstr => {
                    il.load_word(native).call("Marshal::PtrToStringUTF8(_)")
                }
                Encoding::Utf16 => il.load_word(native).call("Marshal::PtrToStringUni(_)"),
                Encoding::Bstr => il.load_word(native).helper("BSTRMarshaler::ConvertToManaged(_)"),
            }),
            Marshaler::InlineText { is_wide, length } => self.store_object(managed, |il| {
                il.pointer(native).constant(length).helper(match is_wide {
                    true => "FixedWSTRMarshaler::ConvertToManaged(_,_)",
                    false => "CSTRMarshaler::ConvertFixedToManaged(_,_)",
                })
            }),
            Marshaler::Builder(encoding) => self.if_both(value, |il| il.refill_builder(value, encoding)),
            Marshaler::Delegate(ty) => self.store_object(managed, |il| {
                il.load_word(native).either(
                    Brfalse,
                    |il| il.load_word(native).type_object(ty).call("Marshal::GetDelegateForFunctionPointer(_,_)"),
                    |il| il.op(Ldnull),
                )
            }),
            // A field cannot take over a handle, so native code must leave it alone.
            Marshaler::Handle { ty, is_counted } => {
                self.load_object(managed).either(
                    Brfalse,
                    |il| il.raw_handle(managed, ty).load_word(native).op(Ceq),
                    |il| il.constant(0),
                );
                let kind = if is_counted { "Safe" } else { "Critical" };
                self.unless(Brtrue, |il| il.helper(&format!("HandleMarshaler::Throw{kind}HandleFieldChanged()")))
            }
            Marshaler::Struct(ref layout) => {
                self.address(managed).pointer(native).convert_fields(layout, Operation::ToManaged)
            }
            Marshaler::Indirect(ty) => self.store(managed, ty, |il| il.load_word(native).typed(Ldobj, ty)),
            Marshaler::Class(ref layout) => {
                self.if_both(value, |il| il.convert_object(value, layout, Operation::ToManaged))
            }
            Marshaler::InlineClass(ref layout) => {
                self.fields_of(managed).pointer(native).convert_fields(layout, Operation::ToManaged)
            }
            Marshaler::Array(ref elements) => {
                self.if_both(value, |il| il.convert_array(value, elements, Operation::ToManaged))
            }
            Marshaler::InlineArray(ref elements) => self.convert_array(value, elements, Operation::ToManaged),
            Marshaler::Custom { .. } => self.custom(value, "ConvertContentsToManaged"),
            _ => unreachable!("this marshaler only goes out to native code"),
        }
    }

    /// Frees what the native value's contents own, and keeps its room.
    pub fn release_contents(&mut self, value: Conversion) -> &mut Self {
        let native = value.native;
        match value.marshaler {
            Marshaler::Struct(layout) | Marshaler::InlineClass(layout) if value.marshaler.owns_memory() => {
                self.null_byref().pointer(native).convert_fields(layout, Operation::Release)
            }
            Marshaler::Class(layout) => {
                self.load_word(native).unless(Brfalse, |il| il.convert_object(value, layout, Operation::Release))
            }
            Marshaler::Array(elements) if elements.marshaler.owns_memory() => {
                self.load_word(native).unless(Brfalse, |il| il.convert_array(value, elements, Operation::Release))
            }
            Marshaler::InlineArray(elements) if elements.marshaler.owns_memory() => {
                self.convert_array(value, elements, Operation::Release)
            }
            _ => self,
        }
    }

    /// Frees all that the native value owns. It does nothing to a value that is still zero.
    pub fn release_native(&mut self, value: Conversion) -> &mut Self {
        match value.marshaler {
            Marshaler::Text(Encoding::Bstr | Encoding::AnsiBstr) => {
                self.load_word(value.native).call("Marshal::FreeBSTR(_)")
            }
            Marshaler::Text(_)
            | Marshaler::Builder(_)
            | Marshaler::Indirect(_)
            | Marshaler::Class(_)
            | Marshaler::Array(_) => self.release_contents(value).load_word(value.native).call("NativeMemory::Free(_)"),
            Marshaler::Custom { .. } => self.custom(value, "ClearNative"),
            _ => self.release_contents(value),
        }
    }

    /// Tells a custom marshaler that its managed value is done with.
    pub fn release_managed(&mut self, value: Conversion) -> &mut Self {
        if let Marshaler::Custom { .. } = value.marshaler { self.custom(value, "ClearManaged") } else { self }
    }

    pub fn raw_handle(&mut self, handle: Place, ty: Type) -> &mut Self {
        self.load_object(handle).handle_field(Ldfld, ty)
    }

    /// A derived class may have a field of the same name.
    pub fn handle_field(&mut self, opcode: cilica_metadata::Opcode, ty: Type) -> &mut Self {
        let safe = self.library_type("SafeHandle");
        let is_safe = ty == safe || self.loaded(ty.derives_from(safe)) == Some(true);
        let owner = if is_safe { safe } else { self.library_type("CriticalHandle") };
        self.field(opcode, owner, "handle")
    }

    pub fn fields_of(&mut self, object: Place) -> &mut Self {
        self.load_object(object).call("System.Runtime.CompilerServices.RuntimeHelpers::GetRawData(_)")
    }

    pub fn null_byref(&mut self) -> &mut Self {
        self.constant(0).op(ConvU)
    }

    pub fn cleanup_list(&mut self) -> &mut Self {
        match self.cleanup_list {
            Some(list) => self.address(list),
            None => self.null_byref(),
        }
    }

    fn load_named(&mut self, place: Place, ty: &str) -> &mut Self {
        let ty = self.library_type(ty);
        self.load(place, ty)
    }

    fn store_named(&mut self, place: Place, ty: &str, value: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let ty = self.library_type(ty);
        self.store(place, ty, value)
    }

    fn native_scalar_type(&self, value: Conversion) -> Type {
        value.marshaler.scalar().map_or(self.types.native_int(), |scalar| self.scalar_type(scalar))
    }

    pub fn load_scalar(&mut self, value: Conversion) -> &mut Self {
        self.load(value.native, self.native_scalar_type(value))
    }

    fn store_scalar(&mut self, value: Conversion, scalar: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.store(value.native, self.native_scalar_type(value), scalar)
    }

    /// Runs `body` if neither side is null.
    fn if_both(&mut self, value: Conversion, body: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.load_object(value.managed).unless(Brfalse, |il| il.load_word(value.native).unless(Brfalse, body))
    }

    fn encode(&mut self, text: Place, encoding: Encoding) -> &mut Self {
        match encoding {
            Encoding::Ansi | Encoding::Utf8 => self.load_object(text).call("Marshal::StringToCoTaskMemUTF8(_)"),
            Encoding::Utf16 => self.load_object(text).call("Marshal::StringToCoTaskMemUni(_)"),
            Encoding::Bstr => {
                self.load_object(text).constant(0).op(ConvU).helper("BSTRMarshaler::ConvertToNative(_,_)")
            }
            Encoding::AnsiBstr => self.constant(0).load_object(text).helper("AnsiBSTRMarshaler::ConvertToNative(_,_)"),
        }
    }

    fn custom(&mut self, value: Conversion, step: &str) -> &mut Self {
        self.get(value.state()).address(value.managed).pointer(value.native);
        self.helper(&format!("MngdRefCustomMarshaler::{step}(_,_,_)"))
    }

    fn blank_object(&mut self, ty: Type) -> &mut Self {
        self.type_object(ty).call("System.Runtime.CompilerServices.RuntimeHelpers::GetUninitializedObject(Type)")
    }

    /// Takes the addresses of the managed and the native fields from the stack.
    fn convert_fields(&mut self, layout: &NativeLayout, operation: Operation) -> &mut Self {
        let stub = self.environment.marshal_stub(MarshalStub::Structure(layout.ty));
        self.constant(operation as u32).cleanup_list().method(Call, stub)
    }

    /// Runs `declared` for null and for an object of just the declared class, and otherwise `derived`.
    fn by_class(
        &mut self,
        layout: &NativeLayout,
        object: Place,
        declared: impl FnOnce(&mut Self) -> &mut Self,
        derived: impl FnOnce(&mut Self) -> &mut Self,
    ) -> &mut Self {
        if layout.ty.is_sealed() {
            return declared(self);
        }
        self.load_object(object).either(
            Brfalse,
            |il| il.load_object(object).call("System.Object::GetType()").type_object(layout.ty).op(Ceq),
            |il| il.constant(1),
        );
        self.either(Brfalse, declared, derived)
    }

    fn convert_object(&mut self, value: Conversion, layout: &NativeLayout, operation: Operation) -> &mut Self {
        let Conversion { managed, native, .. } = value;
        self.by_class(
            layout,
            managed,
            |il| {
                let il = if operation == Operation::Release { il.null_byref() } else { il.fields_of(managed) };
                il.load_word(native).convert_fields(layout, operation)
            },
            |il| {
                il.load_object(managed).load_word(native);
                match operation {
                    Operation::ToNative => il.cleanup_list().helper("StubHelpers::FmtClassUpdateNativeInternal(_,_,_)"),
                    Operation::ToManaged => il.helper("StubHelpers::FmtClassUpdateCLRInternal(_,_)"),
                    Operation::Release => il.helper("StubHelpers::LayoutDestroyNativeInternal(_,_)"),
                }
            },
        )
    }
}
