//! jvmtap's own spans and metrics, under each JVM's own resource.

pub mod metrics;
mod resource;
pub mod sending;
mod spans;

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};

pub use self::resource::Resources;

fn scope() -> opentelemetry::InstrumentationScope {
    opentelemetry::InstrumentationScope::builder("jvmtap").with_version(env!("CARGO_PKG_VERSION")).build()
}

pub fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}
