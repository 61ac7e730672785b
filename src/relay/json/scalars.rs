//! JSON's numbers, booleans and strings as protobuf values.

use std::str::FromStr;

use base64::Engine;
use base64::alphabet::{STANDARD, URL_SAFE};
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use prost::encoding::{WireType, encode_varint};
use prost_reflect::Kind;

const ANY_PADDING: GeneralPurposeConfig = GeneralPurposeConfig::new()
    .with_decode_padding_mode(DecodePaddingMode::Indifferent)
    .with_decode_allow_trailing_bits(true);
static BASE64: GeneralPurpose = GeneralPurpose::new(&STANDARD, ANY_PADDING);
static BASE64_FOR_URLS: GeneralPurpose = GeneralPurpose::new(&URL_SAFE, ANY_PADDING);
const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

/// A value as JSON gives it. A number may come as a string too.
#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(&'a str),
}

impl Scalar<'_> {
    fn integer<T: TryFrom<i128> + FromStr>(self) -> Option<T> {
        match self {
            Self::Integer(number) => number.try_into().ok(),
            Self::Float(number) if number.fract() == 0.0 => (number as i128).try_into().ok(),
            Self::Text(text) => text.parse().ok(),
            _ => None,
        }
    }

    fn float(self) -> Option<f64> {
        match self {
            Self::Integer(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            Self::Text(text) => text.parse().ok(),
            Self::Bool(_) => None,
        }
    }

    /// Appends it as a value of this `kind`, with no key. `None` if it is no such value.
    pub fn write(self, kind: &Kind, out: &mut Vec<u8>) -> Option<()> {
        let zigzag = |number: i64| (number << 1 ^ number >> 63) as u64;
        match (kind, self) {
            (Kind::Bool, Self::Bool(flag)) => out.push(flag.into()),
            (Kind::Enum(names), Self::Text(name)) => {
                // A name from a later release of OTLP counts as unspecified.
                let number = names.get_value_by_name(name).map_or(0, |value| value.number());
                encode_varint(number as u64, out);
            }
            (Kind::Enum(_) | Kind::Int32, _) => encode_varint(self.integer::<i32>()? as u64, out),
            (Kind::Int64, _) => encode_varint(self.integer::<i64>()? as u64, out),
            (Kind::Uint32, _) => encode_varint(self.integer::<u32>()?.into(), out),
            (Kind::Uint64, _) => encode_varint(self.integer::<u64>()?, out),
            (Kind::Sint32, _) => encode_varint(zigzag(self.integer::<i32>()?.into()), out),
            (Kind::Fixed32, _) => out.extend(self.integer::<u32>()?.to_le_bytes()),
            (Kind::Fixed64, _) => out.extend(self.integer::<u64>()?.to_le_bytes()),
            (Kind::Sfixed64, _) => out.extend(self.integer::<i64>()?.to_le_bytes()),
            (Kind::Double, _) => out.extend(self.float()?.to_le_bytes()),
            // OTLP has no field of the other kinds.
            _ => return None,
        }
        Some(())
    }
}

pub fn wire_type(kind: &Kind) -> WireType {
    match kind {
        Kind::Fixed32 => WireType::ThirtyTwoBit,
        Kind::Fixed64 | Kind::Sfixed64 | Kind::Double => WireType::SixtyFourBit,
        _ => WireType::Varint,
    }
}

/// Appends a string. An SDK's length limit can cut an emoji in two, and the half that is left becomes U+FFFD, as in
/// the Collector. The parser gives such a half as three bytes that UTF-8 forbids.
pub fn write_text(text: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(text);
    if text.is_ascii() {
        return;
    }
    for (place, bytes) in text.windows(REPLACEMENT.len()).enumerate() {
        if let [0xed, 0xa0..=0xbf, 0x80..=0xbf] = bytes {
            out[start + place..][..REPLACEMENT.len()].copy_from_slice(REPLACEMENT);
        }
    }
}

pub fn write_hex(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    out.resize(start + text.len() / 2, 0);
    const_hex::decode_to_slice(text, &mut out[start..]).ok()
}

pub fn write_base64(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let engine = if text.iter().any(|byte| b"-_".contains(byte)) { &BASE64_FOR_URLS } else { &BASE64 };
    engine.decode_vec(text, out).ok()
}
