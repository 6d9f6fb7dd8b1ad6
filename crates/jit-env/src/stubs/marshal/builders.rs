//! `StringBuilder` as a buffer of characters.

use cilica_metadata::Opcode::*;

use super::convert::Conversion;
use super::emitter::{Emitter, Place};
use super::marshaler::Encoding;

impl Emitter<'_> {
    /// Pushes a count and a size. Beyond the capacity lie the terminator and one more, which ends a string whose
    /// writer left none.
    pub fn builder_room(&mut self, builder: Place, encoding: Encoding) -> &mut Self {
        const LONGEST_UTF8_FORM_OF_A_CHAR: u32 = 3;
        self.load_object(builder).call("System.Text.StringBuilder::get_Capacity()").op(ConvU).constant(2).op(Add);
        self.constant(if encoding == Encoding::Utf16 { 2 } else { LONGEST_UTF8_FORM_OF_A_CHAR })
    }

    pub fn new_builder(&mut self, native: Place, encoding: Encoding, has_contents: bool) -> &mut Self {
        let il = if has_contents { self.native_length(native, encoding) } else { self.constant(0) };
        il.call("System.Text.StringBuilder::.ctor(Int32)")
    }

    pub fn copy_builder(&mut self, Conversion { managed, native, .. }: Conversion, encoding: Encoding) -> &mut Self {
        self.load_object(managed).load_word(native);
        if encoding != Encoding::Utf16 {
            return self.constant(0).helper("UTF8BufferMarshaler::ConvertToNative(_,_,_)").op(Pop);
        }
        let length = self.local(self.types.int32());
        self.load_object(managed).call("System.Text.StringBuilder::get_Length()").op(Dup).set(length);
        self.call("System.Text.StringBuilder::InternalCopy(_,_)");
        self.load_word(native).get(length).op(ConvU).constant(2).op(Mul).op(Add).constant(0).op(StindI2)
    }

    pub fn refill_builder(&mut self, Conversion { managed, native, .. }: Conversion, encoding: Encoding) -> &mut Self {
        self.load_object(managed).load_word(native);
        let refill = match encoding {
            Encoding::Utf8 => return self.helper("UTF8BufferMarshaler::ConvertToManaged(_,_)"),
            Encoding::Utf16 => "System.Text.StringBuilder::ReplaceBufferInternal(_,_)",
            _ => "System.Text.StringBuilder::ReplaceBufferAnsiInternal(_,_)",
        };
        self.native_length(native, encoding).call(refill)
    }

    fn native_length(&mut self, native: Place, encoding: Encoding) -> &mut Self {
        let measure = if encoding == Encoding::Utf16 { "System.String::wcslen(_)" } else { "System.String::strlen(_)" };
        self.load_word(native).call(measure)
    }
}
