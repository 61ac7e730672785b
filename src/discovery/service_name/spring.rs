//! An application's settings, from the places where Spring Boot looks for them. Profiles are left out.

use std::io;
use std::sync::LazyLock;

use regex::Regex;

use super::archive::Archive;
use crate::target::Target;
use crate::target::launch::Launch;
use crate::target::process::Variables;
use crate::yaml::{self, Node};

/// A later one overrides an earlier one.
const DEFAULT_LOCATIONS: &str = "classpath:/,classpath:/config/,./,./config/";
/// A document with one of these keys is only for some profiles or platforms.
const CONDITIONS: [&str; 3] =
    ["spring.config.activate.on-profile", "spring.config.activate.on-cloud-platform", "spring.profiles"];
const FILES: [&str; 6] = [
    "application.properties",
    "application.yml",
    "application.yaml",
    "bootstrap.properties",
    "bootstrap.yml",
    "bootstrap.yaml",
];
/// Where a jar, a war and a plain class path have their resources.
const RESOURCE_FOLDERS: [&str; 3] = ["BOOT-INF/classes/", "WEB-INF/classes/", ""];

/// What an application was told as it started, in the order in which Spring Boot looks.
pub struct Settings<'a> {
    launch: &'a Launch,
    arguments: &'a [String],
    variables: Variables,
    /// Each with its name.
    files: Vec<(String, String)>,
}

impl<'a> Settings<'a> {
    pub fn read(
        target: &'a Target,
        arguments: &'a [String],
        working_directory: Option<&Archive<'_>>,
        class_path: &[Archive<'_>],
    ) -> io::Result<Self> {
        let mut settings =
            Self { launch: &target.launch, arguments, variables: target.process.variables()?, files: Vec::new() };
        let list = |key: &str| settings.given(key).map(str::to_owned);
        let lists = [
            list("otel.javaagent.configuration-file"),
            list("spring.config.additional-location"),
            list("spring.config.location").or(Some(DEFAULT_LOCATIONS.to_owned())),
        ];
        for location in lists.iter().flatten().flat_map(|list| list.rsplit([',', ';'])) {
            let location = location.trim().trim_start_matches("optional:");
            match location.strip_prefix("classpath:") {
                Some(path) => {
                    let names =
                        RESOURCE_FOLDERS.map(|folder| files_at(&format!("{folder}{}", path.trim_start_matches('/'))));
                    class_path.iter().try_for_each(|entry| settings.add(entry, &names.concat()))?;
                }
                None => {
                    let names = files_at(location.trim_start_matches("file:"));
                    working_directory.iter().try_for_each(|folder| settings.add(folder, &names))?;
                }
            }
        }
        Ok(settings)
    }

    /// With its placeholders filled in.
    pub fn get(&self, key: &str) -> Option<String> {
        resolved(&self.written(key)?, |key| self.written(key))
    }

    fn add(&mut self, archive: &Archive<'_>, names: &[String]) -> io::Result<()> {
        self.files.extend(archive.read_all(names)?.into_iter().map(|(name, text)| (name.clone(), text)));
        Ok(())
    }

    fn written(&self, key: &str) -> Option<String> {
        let as_json = || in_yaml(self.given("spring.application.json")?, key);
        let in_file = |(name, text): &(String, String)| {
            if name.ends_with(".yml") || name.ends_with(".yaml") {
                in_yaml(text, key)
            } else {
                in_properties(text, key)
            }
        };
        self.given(key).map(str::to_owned).or_else(as_json).or_else(|| self.files.iter().find_map(in_file))
    }

    /// As an argument, a property or a variable.
    fn given(&self, key: &str) -> Option<&str> {
        let prefix = format!("--{key}=");
        let as_argument = self.arguments.iter().rev().find_map(|argument| argument.strip_prefix(&prefix));
        let spellings = [key.replace(['.', '-'], "_"), key.replace('.', "_").replace('-', "")];
        let as_variable = || spellings.iter().find_map(|name| self.variables.get(&name.to_uppercase()));
        as_argument.or_else(|| self.launch.property(key)).or_else(|| self.variables.get(key)).or_else(as_variable)
    }
}

/// A location is a file, or a folder with the usual ones.
fn files_at(location: &str) -> Vec<String> {
    if location.is_empty() || location.ends_with('/') {
        FILES.map(|file| format!("{location}{file}")).into()
    } else {
        vec![location.to_owned()]
    }
}

fn in_properties(text: &str, key: &str) -> Option<String> {
    static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?mR)^[#!]---$").expect("valid"));
    let value = |document: &str, key: &str| {
        let mut after_key = document.lines().filter_map(|line| line.trim().strip_prefix(key));
        let last = after_key.rfind(|rest| rest.starts_with(['=', ':', ' ', '\t']))?;
        Some(last.trim_start_matches(['=', ':', ' ', '\t']).to_owned())
    };
    in_documents(SEPARATOR.split(text), key, |document, key| value(document, key))
}

fn in_yaml(text: &str, key: &str) -> Option<String> {
    static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^---").expect("valid"));
    in_documents(SEPARATOR.split(text).filter_map(|document| yaml::parse(document).ok()), key, in_node)
}

/// A later document overrides an earlier one.
fn in_documents<D>(
    documents: impl Iterator<Item = D>,
    key: &str,
    value: impl Fn(&D, &str) -> Option<String>,
) -> Option<String> {
    let always_applies = |document: &D| CONDITIONS.iter().all(|key| value(document, key).is_none());
    documents.filter(always_applies).filter_map(|document| value(&document, key)).last()
}

/// Each dot of `key` may be written as a dot, or as a level.
fn in_node(node: &Node, key: &str) -> Option<String> {
    node.entries().ok()?.iter().rev().find_map(|(name, value)| match key.strip_prefix(name.text().ok()?)? {
        "" => value.text().ok().map(str::to_owned),
        rest => in_node(value, rest.strip_prefix('.')?),
    })
}

/// Fills in `${KEY}` and `${KEY:default}`. `None` if anything is left that only Spring or the build could fill in.
fn resolved(written: &str, setting: impl Fn(&str) -> Option<String>) -> Option<String> {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{([^${}:]+)(?::([^${}]*))?\}").expect("valid"));
    let name = PLACEHOLDER.replace_all(written, |found: &regex::Captures<'_>| {
        let default = found.get(2).map_or(&found[0], |default| default.as_str());
        setting(&found[1]).unwrap_or_else(|| default.to_owned())
    });
    (!name.is_empty() && !name.contains(['$', '@', '\\'])).then(|| name.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "spring.application.name";

    #[test]
    fn the_name_is_found_in_every_spelling_and_never_a_profiles() {
        for text in [
            "spring:\r\n  application:\r\n    name: shop # ours\r\n",
            "spring.application:\n  name: 'shop'\nspring:\n  profiles: {active: dev}",
            r#"{"spring": {"application.name": "shop"}}"#,
            "---\nspring.application.name: shop\n---\nspring: {config.activate.on-profile: dev, application.name: x}",
        ] {
            assert_eq!(in_yaml(text, KEY).as_deref(), Some("shop"), "{text}");
        }
        let text = "spring.application.names=x\r\n spring.application.name : shop\r\n#---\r\n\
                    spring.profiles=dev\r\nspring.application.name=x";
        assert_eq!(in_properties(text, KEY).as_deref(), Some("shop"));
        assert_eq!([in_properties("#spring.application.name=x", KEY), in_yaml("spring: [", KEY)], [None, None]);
    }

    #[test]
    fn a_placeholder_is_filled_in_or_there_is_no_name() {
        let name = |written| resolved(written, |key| (key == "TEAM").then(|| "eu".to_owned()));
        assert_eq!(name("${APP:shop}-${TEAM:us}").as_deref(), Some("shop-eu"));
        assert_eq!(["${APP}", "@project.name@", "${APP:}"].map(name), [None, None, None]);
    }
}
