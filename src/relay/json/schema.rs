//! The fields of OTLP's messages, from its descriptors, in a form that is quick to search.

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor, MethodDescriptor};

use crate::otlp::{Protocol, Signal};

const ID_FIELDS: [&str; 3] = ["trace_id", "span_id", "parent_span_id"];

static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(opentelemetry_proto::DESCRIPTORS).expect("the crate's descriptors are valid")
});

/// In the order of the pool.
static MESSAGES: LazyLock<Vec<Vec<Field>>> =
    LazyLock::new(|| POOL.all_messages().map(|message| message.fields().map(Field::new).collect()).collect());

#[derive(Clone, Copy)]
pub struct Message(usize);

impl Message {
    fn of(descriptor: &MessageDescriptor) -> Self {
        Self(POOL.all_messages().position(|message| message == *descriptor).expect("it is from this pool"))
    }

    /// The field with this name, in either of its spellings.
    pub fn field(self, name: &[u8]) -> Option<&'static Field> {
        MESSAGES[self.0].iter().find(|field| field.json_name.as_bytes() == name || field.name.as_bytes() == name)
    }
}

pub enum Content {
    Message(Message),
    Text,
    HexBytes,
    Base64Bytes,
    /// A number, a boolean or an enum.
    Scalar(Kind),
}

pub struct Field {
    pub json_name: String,
    name: String,
    pub number: u32,
    pub content: Content,
    pub is_list: bool,
}

impl Field {
    fn new(field: FieldDescriptor) -> Self {
        let content = match field.kind() {
            Kind::Message(message) => Content::Message(Message::of(&message)),
            Kind::String => Content::Text,
            Kind::Bytes if ID_FIELDS.contains(&field.name()) => Content::HexBytes,
            Kind::Bytes => Content::Base64Bytes,
            kind => Content::Scalar(kind),
        };
        let (json_name, name) = (field.json_name().to_owned(), field.name().to_owned());
        Self { json_name, name, number: field.number(), content, is_list: field.is_list() }
    }
}

pub fn export_method(signal: Signal) -> MethodDescriptor {
    let service = signal.path(Protocol::Grpc).split('/').nth(1).and_then(|name| POOL.get_service_by_name(name));
    service.and_then(|service| service.methods().next()).expect("every signal has a service with one method")
}

pub fn request(signal: Signal) -> Message {
    Message::of(&export_method(signal).input())
}
