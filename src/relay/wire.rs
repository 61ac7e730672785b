//! Protobuf fields as slices of their message, so that what is not changed goes on byte for byte.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field};

use crate::otlp::refusal::Refusal;

/// Unlike a [`Refusal`], it costs nothing to pass along with each of a request's many fields.
#[derive(Clone, Copy, Debug)]
pub enum Malformed {
    Encoding,
    WireType { number: u32 },
}

impl From<Malformed> for Refusal {
    fn from(malformed: Malformed) -> Self {
        match malformed {
            Malformed::Encoding => Self::malformed("it is cut short or is not protobuf"),
            Malformed::WireType { number } => Self::malformed(format!("field {number} has the wrong wire type")),
        }
    }
}

pub struct Field<'a> {
    pub number: u32,
    wire_type: WireType,
    /// Without its length.
    value: &'a [u8],
    /// With its key.
    raw: &'a [u8],
}

impl<'a> Field<'a> {
    pub fn bytes(&self) -> Result<&'a [u8], Malformed> {
        self.expect(WireType::LengthDelimited)
    }

    pub fn fixed64(&self) -> Result<u64, Malformed> {
        self.expect(WireType::SixtyFourBit)?.try_into().map(u64::from_le_bytes).map_err(|_| Malformed::Encoding)
    }

    pub fn fixed32(&self) -> Result<u32, Malformed> {
        self.expect(WireType::ThirtyTwoBit)?.try_into().map(u32::from_le_bytes).map_err(|_| Malformed::Encoding)
    }

    pub fn varint(&self) -> Result<u64, Malformed> {
        decode_varint(&mut self.expect(WireType::Varint)?).map_err(|_| Malformed::Encoding)
    }

    fn expect(&self, wire_type: WireType) -> Result<&'a [u8], Malformed> {
        (self.wire_type == wire_type).then_some(self.value).ok_or(Malformed::WireType { number: self.number })
    }

    /// Most of a span is strings and attributes whose key and length take a byte each.
    #[inline]
    fn first_of(message: &'a [u8]) -> Option<Self> {
        match *message {
            [key @ 8..0x80, length @ ..0x80, ..] if key & 7 == WireType::LengthDelimited as u8 => {
                let raw = message.get(..2 + usize::from(length))?;
                Some(Self { number: (key >> 3).into(), wire_type: WireType::LengthDelimited, value: &raw[2..], raw })
            }
            _ => Self::first_of_any_form(message),
        }
    }

    fn first_of_any_form(message: &'a [u8]) -> Option<Self> {
        let mut rest = message;
        let (number, wire_type) = decode_key(&mut rest).ok()?;
        let mut value = rest;
        skip_field(wire_type, number, &mut rest, DecodeContext::default()).ok()?;
        if wire_type == WireType::LengthDelimited {
            decode_varint(&mut value).ok()?;
        }
        let (value, raw) = (&value[..value.len() - rest.len()], &message[..message.len() - rest.len()]);
        Some(Self { number, wire_type, value, raw })
    }
}

pub fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<Field<'_>, Malformed>> {
    std::iter::from_fn(move || {
        let field = (!message.is_empty()).then(|| Field::first_of(message))?;
        // After an error nothing is left, which ends the iteration.
        message = field.as_ref().map_or(&[], |field| &message[field.raw.len()..]);
        Some(field.ok_or(Malformed::Encoding))
    })
}

/// The values of the message or string field `number`.
pub fn children(message: &[u8], number: u32) -> impl Iterator<Item = Result<&[u8], Malformed>> {
    fields(message)
        .filter(move |field| field.as_ref().map_or(true, |field| field.number == number))
        .map(|field| field?.bytes())
}

/// Writes field `number` with whatever `write` appends as its value.
#[inline]
pub fn put<T>(out: &mut Vec<u8>, number: u32, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = begin(out, number);
    let written = write(out);
    end(out, start);
    written
}

/// Opens field `number`, and returns where its value starts.
#[inline]
pub fn begin(out: &mut Vec<u8>, number: u32) -> usize {
    encode_key(number, WireType::LengthDelimited, out);
    out.push(0);
    out.len()
}

/// Closes the field whose value is everything from `start`.
#[inline]
pub fn end(out: &mut Vec<u8>, start: usize) {
    match out.len() - start {
        length @ ..0x80 => out[start - 1] = length as u8,
        // Moving the value up to fit a longer length is cheaper than building it in a buffer of its own.
        length => {
            let mut varint = [0; 10];
            encode_varint(length as u64, &mut &mut varint[..]);
            out.splice(start - 1..start, varint[..prost::length_delimiter_len(length)].iter().copied());
        }
    }
}

/// Copies `message` to `out`, letting `write` give the new value of each field `number`.
pub fn rewrite(
    message: &[u8],
    number: u32,
    out: &mut Vec<u8>,
    mut write: impl FnMut(&[u8], &mut Vec<u8>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    for field in fields(message) {
        match field? {
            field if field.number == number => put(out, number, |out| write(field.bytes()?, out))?,
            field => out.extend_from_slice(field.raw),
        }
    }
    Ok(())
}
