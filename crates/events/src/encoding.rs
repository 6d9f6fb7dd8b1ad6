//! Values as payloads and messages have them: little-endian, with text in UTF-16 and a NUL after it.

pub trait Encode {
    fn encode(&self, bytes: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Encode for $type {
            fn encode(&self, bytes: &mut Vec<u8>) {
                bytes.extend(self.to_le_bytes());
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64, usize, f64);

impl Encode for str {
    fn encode(&self, bytes: &mut Vec<u8>) {
        self.encode_utf16().take_while(|&unit| unit != 0).chain([0]).for_each(|unit| unit.encode(bytes));
    }
}

impl Encode for String {
    fn encode(&self, bytes: &mut Vec<u8>) {
        self.as_str().encode(bytes);
    }
}

impl<T: Encode> Encode for [T] {
    fn encode(&self, bytes: &mut Vec<u8>) {
        self.iter().for_each(|value| value.encode(bytes));
    }
}

impl<T: Encode, const COUNT: usize> Encode for [T; COUNT] {
    fn encode(&self, bytes: &mut Vec<u8>) {
        self[..].encode(bytes);
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    fn encode(&self, bytes: &mut Vec<u8>) {
        (**self).encode(bytes);
    }
}

/// Text after its length, as the tools' protocol has it.
pub struct Counted<'text>(pub &'text str);

impl Encode for Counted<'_> {
    fn encode(&self, bytes: &mut Vec<u8>) {
        let text = crate::bytes![self.0];
        (text.len() as u32 / 2).encode(bytes);
        bytes.extend(text);
    }
}
