//! Decodes the bytes of a text file, in the encodings that editors and shells save.

use std::borrow::Cow;

use super::SourceError;
use crate::limits;

/// Decodes UTF-8 or UTF-16, with or without a byte-order mark. `file` is the name to use in errors.
pub fn decode<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, SourceError> {
    if bytes.len() > limits::FILE_BYTES {
        let message = format!("the file is over the limit of {} MiB", limits::FILE_BYTES >> 20);
        return Err(SourceError::new(file, None, message));
    }
    match bytes {
        // UTF-32 is checked first, because its little-endian byte-order mark starts with UTF-16's.
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            Err(SourceError::new(file, None, "the file is UTF-32; save it as UTF-8"))
        }
        [0xff, 0xfe, rest @ ..] => decode_utf16(file, rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => decode_utf16(file, rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] => decode_utf8(file, rest),
        // With no byte-order mark, UTF-16 is recognised by the zero bytes of its first two ASCII characters.
        [1..0x80, 0, 1..0x80, 0, ..] => decode_utf16(file, bytes, u16::from_le_bytes),
        [0, 1..0x80, 0, 1..0x80, ..] => decode_utf16(file, bytes, u16::from_be_bytes),
        _ => decode_utf8(file, bytes),
    }
}

fn decode_utf8<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, SourceError> {
    match std::str::from_utf8(bytes) {
        Ok(text) => Ok(Cow::Borrowed(text)),
        Err(error) => {
            let lines_before = bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
            let line = lines_before as u64 + 1;
            Err(SourceError::new(file, Some(line), "this line is not valid UTF-8; save the file as UTF-8"))
        }
    }
}

fn decode_utf16(file: &str, bytes: &[u8], to_code_unit: fn([u8; 2]) -> u16) -> Result<Cow<'static, str>, SourceError> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let code_units = pairs.iter().copied().map(to_code_unit);
    match char::decode_utf16(code_units).collect::<Result<String, _>>() {
        Ok(text) if odd_byte.is_empty() => Ok(Cow::Owned(text)),
        _ => Err(SourceError::new(file, None, "the file is not valid UTF-16")),
    }
}
