//! Protobuf fields as slices of their message, so that what is not changed goes on byte for byte.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field};

use crate::otlp::refusal::Refusal;

pub struct Field<'a> {
    pub number: u32,
    wire_type: WireType,
    value: &'a [u8],
    /// With its key.
    pub raw: &'a [u8],
}

impl<'a> Field<'a> {
    pub fn bytes(&self) -> Result<&'a [u8], Refusal> {
        let mut value = self.expect(WireType::LengthDelimited)?;
        decode_varint(&mut value).map_err(Refusal::malformed)?;
        Ok(value)
    }

    pub fn fixed64(&self) -> Result<u64, Refusal> {
        self.expect(WireType::SixtyFourBit)?.try_into().map(u64::from_le_bytes).map_err(Refusal::malformed)
    }

    fn expect(&self, wire_type: WireType) -> Result<&'a [u8], Refusal> {
        let wrong = || Refusal::malformed(format!("field {} has the wrong wire type", self.number));
        (self.wire_type == wire_type).then_some(self.value).ok_or_else(wrong)
    }
}

pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<Field<'_>, Refusal>> {
    std::iter::from_fn(move || {
        // After an error nothing is left, which ends the iteration.
        let whole = Some(std::mem::take(&mut message)).filter(|whole| !whole.is_empty())?;
        let mut rest = whole;
        let field = decode_key(&mut rest).and_then(|(number, wire_type)| {
            let after_key = rest;
            skip_field(wire_type, number, &mut rest, DecodeContext::default())?;
            message = rest;
            Ok(Field {
                number,
                wire_type,
                value: &after_key[..after_key.len() - rest.len()],
                raw: &whole[..whole.len() - rest.len()],
            })
        });
        Some(field.map_err(Refusal::malformed))
    })
}

/// The values of the message or string field `number`.
pub fn children(message: &[u8], number: u32) -> impl Iterator<Item = Result<&[u8], Refusal>> {
    fields(message)
        .filter(move |field| field.as_ref().map_or(true, |field| field.number == number))
        .map(|field| field?.bytes())
}

/// Writes field `number` with the concatenation of `parts` as its value.
pub fn put(out: &mut Vec<u8>, number: u32, parts: &[&[u8]]) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(parts.iter().map(|part| part.len() as u64).sum(), out);
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

/// Copies `message`, letting `write` put each field `number` in its place.
pub fn rewrite(
    message: &[u8],
    number: u32,
    mut write: impl FnMut(&[u8], &mut Vec<u8>) -> Result<(), Refusal>,
) -> Result<Vec<u8>, Refusal> {
    let mut out = Vec::with_capacity(message.len() + message.len() / 2);
    for field in fields(message) {
        match field? {
            field if field.number == number => write(field.bytes()?, &mut out)?,
            field => out.extend_from_slice(field.raw),
        }
    }
    Ok(out)
}
