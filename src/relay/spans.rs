//! Reads what the relay needs from an encoded trace request, and appends attributes to its spans.

use super::wire::{Malformed, children, fields, put, rewrite};
use crate::model::timeline::track::Period;
use crate::model::timeline::{AttributeValue, Overlap};
use crate::model::{JavaId, Nanos};

// Field numbers from opentelemetry-proto's trace.proto and common.proto.
pub const RESOURCE_GROUPS: u32 = 1;
const SCOPE_SPANS: u32 = 2;
const SPANS: u32 = 2;
const PARENT_SPAN_ID: u32 = 4;
const NAME: u32 = 5;
const KIND: u32 = 6;
const START_TIME: u32 = 7;
const END_TIME: u32 = 8;
const ATTRIBUTES: u32 = 9;
const FLAGS: u32 = 16;
pub const KEY: u32 = 1;
pub const VALUE: u32 = 2;
pub const STRING_VALUE: u32 = 1;
pub const INT_VALUE: u32 = 3;
/// The keys, with their wire types, of `AnyValue`'s other fields.
const BOOL_VALUE_KEY: u8 = 2 << 3;
const INT_VALUE_KEY: u8 = 3 << 3;
const DOUBLE_VALUE_KEY: u8 = 4 << 3 | 1;
/// Values of `SpanKind`.
const SERVER: u64 = 2;
const CONSUMER: u64 = 5;
/// In a span's flags: whether it says where its parent is, and whether that is in another process.
const KNOWS_PARENTS_PLACE: u32 = 0x100;
const PARENT_IS_REMOTE: u32 = 0x200;

#[derive(Default)]
pub struct Span<'a> {
    /// On the wall clock.
    pub period: Period,
    pub thread: Option<&'a str>,
    /// By another jvmtap on the way.
    pub annotated: bool,
    pub thread_id: Option<JavaId>,
    pub kind: u64,
    pub has_parent: bool,
    pub flags: u32,
    pub name: &'a [u8],
    /// These three are the HTTP request's, and empty where the span lacks them. `path` may be a whole URL.
    pub method: &'a [u8],
    pub route: &'a [u8],
    pub path: &'a [u8],
}

impl<'a> Span<'a> {
    /// Whether a request entered the process with it. An SDK that sets no flags is taken at its span's kind.
    pub fn is_local_root(&self) -> bool {
        let place = self.flags & (KNOWS_PARENTS_PLACE | PARENT_IS_REMOTE);
        [SERVER, CONSUMER].contains(&self.kind) && !(self.has_parent && place == KNOWS_PARENTS_PLACE)
    }

    /// A field that only routes need is the collector's to judge, and so is no error here.
    fn read(encoded: &'a [u8]) -> Result<Self, Malformed> {
        let mut span = Self::default();
        for field in fields(encoded) {
            match field? {
                field if field.number == START_TIME => span.period.start = field.fixed64()?,
                field if field.number == END_TIME => span.period.end = field.fixed64()?,
                field if field.number == ATTRIBUTES => span.note(field.bytes()?)?,
                field if field.number == PARENT_SPAN_ID => {
                    span.has_parent = field.bytes().is_ok_and(|id| !id.is_empty())
                }
                field if field.number == NAME => span.name = field.bytes().unwrap_or_default(),
                field if field.number == KIND => span.kind = field.varint().unwrap_or_default(),
                field if field.number == FLAGS => span.flags = field.fixed32().unwrap_or_default(),
                _ => {}
            }
        }
        Ok(span)
    }

    fn note(&mut self, attribute: &'a [u8]) -> Result<(), Malformed> {
        let first = |message: &'a [u8], number: u32| {
            children(message, number).next().transpose().map(Option::unwrap_or_default)
        };
        let text = || first(first(attribute, VALUE)?, STRING_VALUE);
        let number =
            || fields(first(attribute, VALUE).ok()?).next()?.ok().filter(|it| it.number == INT_VALUE)?.varint().ok();
        match first(attribute, KEY)? {
            b"thread.name" => self.thread = str::from_utf8(text()?).ok(),
            b"thread.id" => self.thread_id = number().map(|id| id as JavaId),
            b"http.request.method" | b"http.method" => self.method = text().unwrap_or_default(),
            b"http.route" => self.route = text().unwrap_or_default(),
            b"url.path" | b"url.full" | b"http.target" | b"http.url" => self.path = text().unwrap_or_default(),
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
