//! Which JVM a resource's spans came from. Between two it never guesses.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::resource::v1::Resource;

use crate::model::identity::Identity;
use crate::text::Text;

fn attribute(resource: &Resource, key: &str) -> Option<String> {
    match resource.attributes.iter().find(|attribute| attribute.key == key)?.value.as_ref()?.value.as_ref()? {
        Value::StringValue(text) => Some(text.clone()),
        Value::IntValue(number) => Some(number.to_string()),
        other => Some(format!("{other:?}")),
    }
}

/// The place of the sender among `jvms`.
pub fn find(resource: &Resource, jvms: &[&Identity]) -> Option<usize> {
    if attribute(resource, "telemetry.sdk.language").is_some_and(|language| !language.eq_ignore_ascii_case("java")) {
        return None;
    }
    let contradicts = |key: &str, known: &Option<Text>| {
        let short = |name: &str| name.split('.').next().map(str::to_lowercase);
        attribute(resource, key).zip(known.as_ref()).is_some_and(|(given, known)| short(&given) != short(known))
    };
    let other_host = |jvm: &Identity| contradicts("host.name", &jvm.host_name);
    let other_container = |jvm: &Identity| contradicts("container.id", &jvm.container_id);
    let Some(pid) = attribute(resource, "process.pid") else {
        let is_java = |runtime: String| ["java", "jdk", "jre"].iter().any(|word| runtime.to_lowercase().contains(word));
        let may_be_java = attribute(resource, "process.runtime.name").is_none_or(is_java);
        let fits_the_only_jvm = matches!(jvms, [only] if !other_host(only) && !other_container(only));
        return (may_be_java && fits_the_only_jvm).then_some(0);
    };
    // Agents often get one of the two wrong in a pod, so it takes both to overrule a pid.
    let fits = |jvm: &Identity| {
        pid.parse().is_ok_and(|pid| jvm.inner_pid() == Some(pid)) && !(other_host(jvm) && other_container(jvm))
    };
    let candidates: Vec<usize> = (0..jvms.len()).filter(|&place| fits(jvms[place])).collect();
    // In containers many JVMs are pid 1. Only a mark that every one of them has can set them apart.
    let told_apart_by = |key: &str, mark: fn(&Identity) -> &Option<Text>| {
        let value = attribute(resource, key)?;
        let marks: Vec<&Text> = candidates.iter().map(|&place| mark(jvms[place]).as_ref()).collect::<Option<_>>()?;
        only(candidates.iter().zip(marks).filter(|(_, mark)| ***mark == *value).map(|(&place, _)| place))
    };
    only(candidates.iter().copied())
        .or_else(|| told_apart_by("container.id", |jvm| &jvm.container_id))
        .or_else(|| told_apart_by("host.name", |jvm| &jvm.host_name))
}

fn only(mut places: impl Iterator<Item = usize>) -> Option<usize> {
    match (places.next(), places.next()) {
        (Some(place), None) => Some(place),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::identity::LocalProcess;

    fn sender(attributes: &[(&str, &str)], jvms: &[(i32, &str)]) -> Option<usize> {
        let pair = |&(key, value): &(&str, &str)| crate::export::otlp::attribute(key, Value::StringValue(value.into()));
        let jvm = |&(inner_pid, host): &(i32, &str)| Identity {
            process: Some(LocalProcess { pid: inner_pid, inner_pid }),
            host_name: Some(host.into()),
            ..Identity::default()
        };
        let jvms: Vec<_> = jvms.iter().map(jvm).collect();
        find(
            &Resource { attributes: attributes.iter().map(pair).collect(), ..Resource::default() },
            &jvms.iter().collect::<Vec<_>>(),
        )
    }

    #[test]
    fn a_pid_decides_and_a_host_name_breaks_a_tie() {
        let jvms = [(7, "a"), (1, "b"), (1, "c")];
        assert_eq!(sender(&[("process.pid", "7")], &jvms), Some(0));
        assert_eq!(sender(&[("process.pid", "1")], &jvms), None);
        assert_eq!(sender(&[("process.pid", "1"), ("host.name", "c")], &jvms), Some(2));
        assert_eq!(sender(&[("process.pid", "8")], &jvms[..1]), None);
    }

    #[test]
    fn without_a_pid_only_a_lone_jvm_fits_and_only_what_may_be_java() {
        assert_eq!(sender(&[], &[(7, "a")]), Some(0));
        assert_eq!(sender(&[("host.name", "a.example")], &[(7, "a")]), Some(0));
        assert_eq!(sender(&[("host.name", "elsewhere")], &[(7, "a")]), None);
        assert_eq!(sender(&[], &[(7, "a"), (8, "a")]), None);
        assert_eq!(sender(&[("telemetry.sdk.language", "go"), ("process.pid", "7")], &[(7, "a")]), None);
        assert_eq!(sender(&[("process.runtime.name", "CPython")], &[(7, "a")]), None);
    }
}
