//! The visitors that write each JSON value as protobuf when the parser comes to it.
//!
//! Each has a `visit_str`, because serde's own error would quote the string, which may be megabytes long.

use std::fmt::{self, Formatter};

use prost::encoding::encode_key;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::output::Output;
use super::scalars::{self, Scalar};
use super::schema::{Content, Field, Message};
use crate::relay::wire;

fn wrong_value<E: Error>(field: &Field) -> E {
    let expected = match field.content {
        Content::HexBytes => "hexadecimal",
        Content::Base64Bytes => "base64",
        _ => "of the right type, or not in its range",
    };
    E::custom(format_args!("{} is not {expected}", field.json_name))
}

/// An object's members.
pub struct Fields<'a, 'b> {
    pub message: Message,
    pub out: &'a mut Output<'b>,
}

impl<'de> Visitor<'de> for Fields<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(field) = members.next_key_seed(Name(self.message))? {
            match field {
                Some(field) if field.is_list => members.next_value_seed(List { field, out: self.out })?,
                Some(field) => members.next_value_seed(Value { field, out: self.out })?,
                None => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<(), E> {
        Err(E::custom("expected an object"))
    }
}

/// A member's name. It gives `None` for a field that is not known.
struct Name(Message);

impl<'de> DeserializeSeed<'de> for Name {
    type Value = Option<&'static Field>;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_bytes(self)
    }
}

impl Visitor<'_> for Name {
    type Value = Option<&'static Field>;

    fn expecting(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str("a field's name")
    }

    fn visit_bytes<E: Error>(self, name: &[u8]) -> Result<Self::Value, E> {
        Ok(self.0.field(name))
    }
}

/// A repeated field.
struct List<'a, 'b> {
    field: &'static Field,
    out: &'a mut Output<'b>,
}

impl<'de> DeserializeSeed<'de> for List<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for List<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "a list for {}", self.field.json_name)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let field = self.field;
        let mut write_items = |out: &mut Output<'_>| {
            while items.next_element_seed(Value { field, out })?.is_some() {}
            Ok(())
        };
        let is_packed = matches!(field.content, Content::Scalar(_));
        if is_packed { self.out.nest(field.number, write_items) } else { write_items(self.out) }
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<(), E> {
        Err(wrong_value(self.field))
    }
}

/// A field that is not repeated, or one item of a list.
struct Value<'a, 'b> {
    field: &'static Field,
    out: &'a mut Output<'b>,
}

impl Value<'_, '_> {
    fn write_scalar<E: Error>(self, scalar: Scalar<'_>) -> Result<(), E> {
        let Content::Scalar(kind) = &self.field.content else { return Err(wrong_value(self.field)) };
        let out = self.out.with_room(0)?;
        if !self.field.is_list {
            encode_key(self.field.number, scalars::wire_type(kind), out);
        }
        scalar.write(kind, out).ok_or_else(|| wrong_value(self.field))
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Value<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "a value for {}", self.field.json_name)
    }

    /// `null` leaves a field unset. In a list it keeps its place, as an empty item.
    fn visit_none<E: Error>(self) -> Result<(), E> {
        match self.field.content {
            _ if !self.field.is_list => Ok(()),
            Content::Scalar(_) => Err(wrong_value(self.field)),
            _ => self.out.nest(self.field.number, |_| Ok(())),
        }
    }

    fn visit_some<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        match self.field.content {
            Content::Message(_) | Content::Scalar(_) => parser.deserialize_any(self),
            // As bytes, the parser takes a string that is not valid Unicode.
            Content::Text | Content::HexBytes | Content::Base64Bytes => parser.deserialize_bytes(self),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<(), A::Error> {
        let Content::Message(message) = self.field.content else { return Err(wrong_value(self.field)) };
        self.out.nest(self.field.number, |out| Fields { message, out }.visit_map(members))
    }

    fn visit_bytes<E: Error>(self, text: &[u8]) -> Result<(), E> {
        let written = wire::put(self.out.with_room(text.len())?, self.field.number, |out| match self.field.content {
            Content::HexBytes => scalars::write_hex(text, out),
            Content::Base64Bytes => scalars::write_base64(text, out),
            _ => {
                scalars::write_text(text, out);
                Some(())
            }
        });
        written.ok_or_else(|| wrong_value(self.field))
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<(), E> {
        self.write_scalar(Scalar::Bool(flag))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.write_scalar(Scalar::Integer(number.into()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.write_scalar(Scalar::Integer(number.into()))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        self.write_scalar(Scalar::Float(number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.write_scalar(Scalar::Text(text))
    }
}
