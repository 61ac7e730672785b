//! Reads what the relay needs from an encoded trace request, and appends attributes to its spans.

use super::wire::{Malformed, children, fields, put, rewrite};
use crate::model::Nanos;
use crate::model::timeline::track::Period;
use crate::model::timeline::{AttributeValue, Overlap};

// Field numbers from opentelemetry-proto's trace.proto and common.proto.
pub const RESOURCE_GROUPS: u32 = 1;
const SCOPE_SPANS: u32 = 2;
const SPANS: u32 = 2;
const START_TIME: u32 = 7;
const END_TIME: u32 = 8;
const ATTRIBUTES: u32 = 9;
pub const KEY: u32 = 1;
pub const VALUE: u32 = 2;
pub const STRING_VALUE: u32 = 1;
pub const INT_VALUE: u32 = 3;
/// The keys, with their wire types, of `AnyValue`'s other fields.
const BOOL_VALUE_KEY: u8 = 2 << 3;
const INT_VALUE_KEY: u8 = 3 << 3;
const DOUBLE_VALUE_KEY: u8 = 4 << 3 | 1;

#[derive(Default)]
pub struct Span<'a> {
    /// On the wall clock.
    pub period: Period,
    pub thread: Option<&'a str>,
    /// By another jvmtap on the way.
    pub annotated: bool,
}

impl<'a> Span<'a> {
    fn read(encoded: &'a [u8]) -> Result<Self, Malformed> {
        let mut span = Self::default();
        for field in fields(encoded) {
            match field? {
                field if field.number == START_TIME => span.period.start = field.fixed64()?,
                field if field.number == END_TIME => span.period.end = field.fixed64()?,
                field if field.number == ATTRIBUTES => span.note(field.bytes()?)?,
                _ => {}
            }
        }
        Ok(span)
    }

    fn note(&mut self, attribute: &'a [u8]) -> Result<(), Malformed> {
        let first = |message: &'a [u8], number: u32| {
            children(message, number).next().transpose().map(Option::unwrap_or_default)
        };
        match first(attribute, KEY)? {
            b"thread.name" => self.thread = str::from_utf8(first(first(attribute, VALUE)?, STRING_VALUE)?).ok(),
            key => self.annotated |= key.starts_with(Overlap::ATTRIBUTE_PREFIX.as_bytes()),
        }
        Ok(())
    }
}

/// One `ResourceSpans`, in brief.
#[derive(Default)]
pub struct Group {
    pub spans: u64,
    /// The latest end of a span, on the wall clock.
    pub newest_end: Nanos,
}

impl Group {
    /// Ends after `latest_end` are left out of `newest_end`.
    pub fn read(encoded: &[u8], latest_end: Nanos) -> Result<Self, Malformed> {
        let mut group = Self::default();
        for scope in children(encoded, SCOPE_SPANS) {
            for span in children(scope?, SPANS) {
                group.spans += 1;
                for field in fields(span?) {
                    let field = field?;
                    if field.number == END_TIME && field.fixed64()? <= latest_end {
                        group.newest_end = group.newest_end.max(field.fixed64()?);
                    }
                }
            }
        }
        Ok(group)
    }
}

/// Copies the `ResourceSpans` with each span's overlap appended, which protobuf reads as more attributes.
pub fn annotate(
    group: &[u8],
    out: &mut Vec<u8>,
    mut overlap_of: impl FnMut(&Span<'_>) -> Overlap,
) -> Result<(), Malformed> {
    rewrite(group, SCOPE_SPANS, out, |scope, out| {
        rewrite(scope, SPANS, out, |span, out| {
            out.extend_from_slice(span);
            overlap_of(&Span::read(span)?).attributes().for_each(|(key, figure)| put_attribute(out, key, figure));
            Ok(())
        })
    })
}

fn put_attribute(out: &mut Vec<u8>, key: &str, figure: AttributeValue) {
    put(out, ATTRIBUTES, |out| {
        put(out, KEY, |out| out.extend_from_slice(key.as_bytes()));
        put(out, VALUE, |out| match figure {
            AttributeValue::Bool(flag) => out.extend([BOOL_VALUE_KEY, flag.into()]),
            AttributeValue::Double(number) => {
                out.push(DOUBLE_VALUE_KEY);
                out.extend(number.to_le_bytes());
            }
            AttributeValue::Int(number) => {
                out.push(INT_VALUE_KEY);
                prost::encoding::encode_varint(number as u64, out);
            }
        });
    });
}

#[cfg(test)]
mod tests {
    use opentelemetry_proto::tonic::common::v1::any_value::Value;
    use opentelemetry_proto::tonic::trace::v1::{self as proto, ResourceSpans, ScopeSpans};
    use proptest::prelude::*;
    use prost::Message;

    use super::*;
    use crate::export::otlp::attribute;
    use crate::model::timeline::PauseOverlap;

    fn annotate(group: &[u8], overlap_of: impl FnMut(&Span<'_>) -> Overlap) -> Result<Vec<u8>, Malformed> {
        let mut out = Vec::new();
        super::annotate(group, &mut out, overlap_of).map(|()| out)
    }

    fn group(spans: &[(String, u64)]) -> ResourceSpans {
        let span = |(thread, end): &(String, u64)| proto::Span {
            end_time_unix_nano: *end,
            attributes: vec![attribute("thread.name", Value::StringValue(thread.clone()))],
            ..Default::default()
        };
        let scope =
            ScopeSpans { spans: spans.iter().map(span).collect(), schema_url: "url".into(), ..Default::default() };
        ResourceSpans { scope_spans: vec![scope], ..Default::default() }
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn annotating_equals_decoding_adding_and_encoding(spans in prop::collection::vec((".{0,200}", any::<u64>()), 0..5)) {
            let annotated = annotate(&group(&spans).encode_to_vec(), |span| {
                let pauses = PauseOverlap { time: 0, count: span.thread.unwrap().len() as u64, exact: span.period.end % 2 == 0 };
                Overlap { pauses: Some(pauses), ..Overlap::default() }
            });
            let mut expected = group(&spans);
            for (span, (thread, end)) in expected.scope_spans[0].spans.iter_mut().zip(&spans) {
                span.attributes.extend([
                    attribute("jvm.gc.overlap.pause_time", Value::DoubleValue(0.0)),
                    attribute("jvm.gc.overlap.pause_count", Value::IntValue(thread.len() as i64)),
                    attribute("jvm.gc.overlap.ratio", Value::DoubleValue(0.0)),
                    attribute("jvm.gc.overlap.exact", Value::BoolValue(end % 2 == 0)),
                ]);
            }
            prop_assert_eq!(ResourceSpans::decode(&*annotated.unwrap()).unwrap(), expected);
        }

        #[test]
        fn damage_is_refused_only_if_a_full_decoder_refuses_it_and_else_changes_nothing(
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
        ) {
            let mut encoded = group(&[("main".into(), 7), ("worker".into(), 9)]).encode_to_vec();
            for (place, byte) in damage {
                *place.get_mut(&mut encoded) = byte;
            }
            let rewritten = Group::read(&encoded, u64::MAX).and_then(|_| annotate(&encoded, |_| Overlap::default()));
            if let Ok(decoded) = ResourceSpans::decode(&*encoded) {
                prop_assert_eq!(ResourceSpans::decode(&*rewritten.unwrap()).unwrap().encode_to_vec(), decoded.encode_to_vec());
            }
        }
    }
}
