//! A JVM's resource, made to agree with that of its own telemetry.

use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;

use crate::model::snapshot::Snapshot;

#[derive(Clone)]
pub struct Resources {
    host: String,
    /// From jvmtap's `OTEL_RESOURCE_ATTRIBUTES`, such as the pod's identity.
    common: Vec<KeyValue>,
}

impl Resources {
    pub fn new(common: Vec<(String, String)>) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self { host, common: common.into_iter().map(|(key, value)| KeyValue::new(key, value)).collect() }
    }

    /// The JVM's resource. It starts empty, because the SDK's default would give every JVM jvmtap's own
    /// `OTEL_SERVICE_NAME`.
    pub fn of(&self, jvm: &Snapshot) -> Resource {
        let identity = &jvm.identity;
        let runtime =
            jvm.runtime.as_ref().map(|runtime| KeyValue::new("process.runtime.version", runtime.version.clone()));
        let place = identity.pid().map_or_else(|| identity.name.to_string(), |pid| format!("{}-{pid}", self.host));
        let instance = format!("{place}-{}", identity.start_time as u64);
        let pod = identity.pod.get().into_iter().flat_map(|pod| {
            [
                ("k8s.namespace.name", &pod.namespace),
                ("k8s.pod.name", &pod.name),
                ("k8s.container.name", &pod.container),
            ]
        });
        Resource::builder_empty()
            .with_attribute(KeyValue::new(
                "host.name",
                identity.host_name.clone().unwrap_or_else(|| self.host.as_str().into()),
            ))
            .with_attributes(self.common.iter().cloned())
            .with_attribute(KeyValue::new("service.instance.id", instance))
            .with_attributes(identity.service.iter().map(|(&key, value)| KeyValue::new(key, value.clone())))
            .with_attributes(
                identity.reported_instance_id.get().map(|id| KeyValue::new("service.instance.id", id.clone())),
            )
            .with_attributes(identity.container_id.clone().map(|id| KeyValue::new("container.id", id)))
            .with_attributes(pod.map(|(key, name)| KeyValue::new(key, name.clone())))
            .with_attributes(runtime)
            .with_attributes(identity.inner_pid().map(|pid| KeyValue::new("process.pid", i64::from(pid))))
            .build()
    }
}

#[test]
fn a_jvms_own_pod_beats_the_common_attributes() {
    let jvm = Snapshot::default();
    let pod = crate::model::identity::Pod { namespace: "shop".into(), name: "web-0".into(), container: "app".into() };
    jvm.identity.pod.set(pod).unwrap();
    let resource = Resources::new(vec![("k8s.pod.name".into(), "jvmtap".into())]).of(&jvm);
    for (key, name) in [("k8s.namespace.name", "shop"), ("k8s.pod.name", "web-0"), ("k8s.container.name", "app")] {
        assert_eq!(resource.get(&key.into()).unwrap().as_str(), name);
    }
}
