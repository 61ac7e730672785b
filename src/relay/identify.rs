//! Which JVM a resource's spans came from. Between two it never guesses.

use std::sync::Arc;

use super::spans::{INT_VALUE, KEY, RESOURCE_GROUPS, STRING_VALUE, VALUE};
use super::wire::{children, fields};
use crate::model::identity::Identity;
use crate::observer::Observed;
use crate::otlp::refusal::Refusal;
use crate::text::{Text, clean};

// Field numbers, which are the same for every signal.
const RESOURCE: u32 = 1;
const RESOURCE_ATTRIBUTES: u32 = 1;
/// How much of a value is kept. No host name is longer.
const MAX_VALUE_BYTES: usize = 256;

/// The attributes of a resource that tell its process. The others are never decoded, since there may be millions.
#[derive(Default)]
pub struct Origin {
    language: Option<String>,
    runtime: Option<String>,
    pid: Option<String>,
    host_name: Option<String>,
    container_id: Option<String>,
    instance_id: Option<String>,
}

impl Origin {
    /// Reads the resource of a `ResourceSpans` or its like. One that is damaged is the collector's to judge.
    pub fn of(group: &[u8]) -> Self {
        let mut origin = Self::default();
        for attribute in readable(group, RESOURCE).flat_map(|resource| readable(resource, RESOURCE_ATTRIBUTES)) {
            let slot = match readable(attribute, KEY).next().unwrap_or_default() {
                b"telemetry.sdk.language" => &mut origin.language,
                b"process.runtime.name" => &mut origin.runtime,
                b"process.pid" => &mut origin.pid,
                b"host.name" => &mut origin.host_name,
                b"container.id" => &mut origin.container_id,
                b"service.instance.id" => &mut origin.instance_id,
                _ => continue,
            };
            if slot.is_none() {
                *slot = readable(attribute, VALUE).next().and_then(as_text);
            }
        }
        origin
    }

    /// Its index among `jvms`.
    pub fn find_among(&self, jvms: &[Arc<Observed>]) -> Option<usize> {
        if self.language.as_ref().is_some_and(|language| !language.eq_ignore_ascii_case("java")) {
            return None;
        }
        let other_host = |jvm: &Identity| contradicts(&self.host_name, &jvm.host_name);
        let other_container = |jvm: &Identity| contradicts(&self.container_id, &jvm.container_id);
        // A node's relay hears from many pods, whose JVMs have the same pids and are not all watched.
        let is_from_its_pod = |jvm: &Identity| {
            let names_host = self.host_name.is_some() && jvm.host_name.is_some() && !other_host(jvm);
            jvm.pod.get().is_none() || names_host || (self.container_id.is_some() && !other_container(jvm))
        };
        let Some(pid) = &self.pid else {
            let is_java = |name: &String| ["java", "jdk", "jre"].iter().any(|word| name.to_lowercase().contains(word));
            let fits_the_only_jvm = matches!(jvms, [only] if !other_host(&only.identity) && !other_container(&only.identity) && is_from_its_pod(&only.identity));
            return (self.runtime.as_ref().is_none_or(is_java) && fits_the_only_jvm).then_some(0);
        };
        let pid: i32 = pid.parse().ok()?;
        // Agents often get one of the two wrong in a pod, so it takes both to overrule a pid.
        let fits = |jvm: &Identity| {
            jvm.inner_pid() == Some(pid) && !(other_host(jvm) && other_container(jvm)) && is_from_its_pod(jvm)
        };
        let candidates: Vec<usize> = (0..jvms.len()).filter(|&index| fits(&jvms[index].identity)).collect();
        // In containers many JVMs are pid 1. Only a mark that every one of them has can set them apart.
        let told_apart_by = |value: &Option<String>, mark: fn(&Identity) -> &Option<Text>| {
            let value = value.as_ref()?;
            let marks: Vec<&Text> =
                candidates.iter().map(|&index| mark(&jvms[index].identity).as_ref()).collect::<Option<_>>()?;
            only(candidates.iter().zip(marks).filter(|(_, mark)| ***mark == **value).map(|(&index, _)| index))
        };
        only(candidates.iter().copied())
            .or_else(|| told_apart_by(&self.container_id, |jvm| &jvm.container_id))
            .or_else(|| told_apart_by(&self.host_name, |jvm| &jvm.host_name))
    }

    /// Lets jvmtap's own data about `jvm` use the id that its SDK has made up. A match without a pid is too weak for that.
    pub fn record_instance_id(&self, jvm: &Observed) {
        if let (Some(id), Some(_)) = (&self.instance_id, &self.pid) {
            jvm.identity.reported_instance_id.get_or_init(|| clean(id));
        }
    }
}

/// Takes the instance ids from a request of metrics or logs, and refuses one that is not protobuf.
pub fn learn_instance_ids(request: &[u8], jvms: &[Arc<Observed>]) -> Result<(), Refusal> {
    for group in children(request, RESOURCE_GROUPS) {
        let origin = Origin::of(group?);
        if let Some(index) = origin.find_among(jvms) {
            origin.record_instance_id(&jvms[index]);
        }
    }
    Ok(())
}

fn readable(message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    children(message, number).map_while(Result::ok)
}

/// An `AnyValue`. One that is neither a string nor an integer is empty, which matches nothing.
fn as_text(value: &[u8]) -> Option<String> {
    let field = fields(value).next()?.ok()?;
    Some(match field.number {
        STRING_VALUE => {
            String::from_utf8_lossy(field.bytes().ok()?.chunks(MAX_VALUE_BYTES).next().unwrap_or_default()).into()
        }
        INT_VALUE => (field.varint().ok()? as i64).to_string(),
        _ => String::new(),
    })
}

/// Whether both names are known and differ, their domains aside.
fn contradicts(given: &Option<String>, known: &Option<Text>) -> bool {
    let short = |name: &str| name.split('.').next().map(str::to_lowercase);
    given.as_ref().zip(known.as_ref()).is_some_and(|(given, known)| short(given) != short(known))
}

fn only(mut indexes: impl Iterator<Item = usize>) -> Option<usize> {
    match (indexes.next(), indexes.next()) {
        (Some(index), None) => Some(index),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use opentelemetry_proto::tonic::common::v1::any_value::Value;
    use opentelemetry_proto::tonic::resource::v1::Resource;
    use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
    use prost::Message;

    use super::*;
    use crate::model::identity::{LocalProcess, Pod};

    fn origin(attributes: &[(&str, &str)], jvms: &[(i32, &str)]) -> Option<usize> {
        let pair = |&(key, value): &(&str, &str)| crate::export::otlp::attribute(key, Value::StringValue(value.into()));
        let jvm = |&(inner_pid, host): &(i32, &str)| Identity {
            process: Some(LocalProcess { pid: inner_pid, inner_pid }),
            host_name: Some(host.into()),
            pod: match host.starts_with("pod") {
                true => Pod { namespace: "shop".into(), name: host.into(), container: "app".into() }.into(),
                false => Default::default(),
            },
            ..Identity::default()
        };
        let jvms: Vec<_> = jvms.iter().map(jvm).map(Observed::new).map(Arc::new).collect();
        let resource = Resource { attributes: attributes.iter().map(pair).collect(), ..Resource::default() };
        Origin::of(&ResourceSpans { resource: Some(resource), ..Default::default() }.encode_to_vec()).find_among(&jvms)
    }

    #[test]
    fn a_pid_decides_and_a_host_name_breaks_a_tie() {
        let jvms = [(7, "a"), (1, "b"), (1, "c")];
        assert_eq!(origin(&[("process.pid", "7")], &jvms), Some(0));
        assert_eq!(origin(&[("process.pid", "1")], &jvms), None);
        assert_eq!(origin(&[("process.pid", "1"), ("host.name", "c")], &jvms), Some(2));
        assert_eq!(origin(&[("process.pid", "8")], &jvms[..1]), None);
    }

    #[test]
    fn on_a_node_a_pid_alone_is_not_enough() {
        let from = |host| origin(&[("process.pid", "1"), ("host.name", host)], &[(1, "pod-a")]);
        assert_eq!([from("pod-a"), from("pod-b")], [Some(0), None]);
        assert_eq!([origin(&[("process.pid", "1")], &[(1, "pod-a")]), origin(&[], &[(1, "pod-a")])], [None, None]);
    }

    #[test]
    fn without_a_pid_only_a_lone_jvm_fits_and_only_what_may_be_java() {
        assert_eq!(origin(&[], &[(7, "a")]), Some(0));
        assert_eq!(origin(&[("host.name", "a.example")], &[(7, "a")]), Some(0));
        assert_eq!(origin(&[("host.name", "elsewhere")], &[(7, "a")]), None);
        assert_eq!(origin(&[], &[(7, "a"), (8, "a")]), None);
        assert_eq!(origin(&[("telemetry.sdk.language", "go"), ("process.pid", "7")], &[(7, "a")]), None);
        assert_eq!(origin(&[("process.runtime.name", "CPython")], &[(7, "a")]), None);
    }
}
