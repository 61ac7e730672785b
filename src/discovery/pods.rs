//! Which pod a container belongs to, from the names of the kubelet's log links. No log is opened.

use std::io;
use std::path::PathBuf;

use tracing::warn;

use crate::model::identity::{Identity, Pod};
use crate::text::{clean, clean_up_to};

/// The least of a container id that is trusted. The kubelet cuts a link's name to 255 bytes, and so the id at its end.
const SHORTEST_ID: usize = 12;
const LONGEST_POD_NAME: usize = 253;

pub struct Pods {
    folder: PathBuf,
    failing: bool,
}

impl Pods {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, failing: false }
    }

    /// Fills in the pods that are still unknown. The kubelet makes a link only after its container has started.
    pub fn identify<'a>(&mut self, jvms: impl IntoIterator<Item = &'a Identity>) {
        let unknown = jvms.into_iter().filter(|jvm| jvm.pod.get().is_none());
        let unknown: Vec<_> = unknown.filter_map(|jvm| Some((jvm.container_id.as_deref()?, &jvm.pod))).collect();
        if unknown.is_empty() {
            return;
        }
        let names = self.link_names();
        if let (Err(error), false) = (&names, self.failing) {
            warn!(
                "cannot list {}, so JVMs get no pod labels: {error}. Mount the node's /var/log/containers there",
                self.folder.display()
            );
        }
        self.failing = names.is_err();
        for (id, pod) in names.iter().flatten().filter_map(|name| parse(name)) {
            for (_, slot) in unknown.iter().filter(|(container_id, _)| container_id.starts_with(id)) {
                slot.get_or_init(|| pod.clone());
            }
        }
    }

    fn link_names(&self) -> io::Result<Vec<String>> {
        Ok(self.folder.read_dir()?.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }
}

/// `POD_NAMESPACE_CONTAINER-ID.log`; none of the names can hold an underscore.
fn parse(link: &str) -> Option<(&str, Pod)> {
    let (names, id) = link.strip_suffix(".log")?.rsplit_once('-').filter(|(_, id)| id.len() >= SHORTEST_ID)?;
    let [name, namespace, container] = names.split('_').collect::<Vec<_>>()[..] else { return None };
    Some((
        id,
        Pod { namespace: clean(namespace), name: clean_up_to(name, LONGEST_POD_NAME), container: clean(container) },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod_found_among(links: &[String]) -> Option<[String; 3]> {
        let folder = tempfile::tempdir().unwrap();
        links.iter().for_each(|link| std::os::unix::fs::symlink("absent", folder.path().join(link)).unwrap());
        let jvm = Identity { container_id: Some("a".repeat(64).into()), ..Identity::default() };
        Pods::new(folder.path().into()).identify([&jvm]);
        jvm.pod.get().map(|pod| [&pod.namespace, &pod.name, &pod.container].map(|name| name.to_string()))
    }

    #[test]
    fn names_may_hold_dashes_and_dots() {
        let links = [format!("x_y_z-{}.log", "b".repeat(64)), format!("web-0.eu_my-shop_app-1-{}.log", "a".repeat(64))];
        assert_eq!(pod_found_among(&links).unwrap(), ["my-shop", "web-0.eu", "app-1"]);
    }

    #[test]
    fn a_long_name_with_a_cut_id_is_found_whole() {
        let name = "p".repeat(220);
        assert_eq!(pod_found_among(&[format!("{name}_shop_app-{}.log", "a".repeat(21))]).unwrap()[1], name);
    }

    #[test]
    fn other_files_match_nothing() {
        let id = "a".repeat(64);
        let links = ["p_n_c-.log".into(), "p_n_c-aaa.log".into(), format!("p_c-{id}.log"), format!("p_n_c-{id}")];
        assert_eq!(pod_found_among(&links), None);
    }
}
