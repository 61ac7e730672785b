//! `spring.application.name`, from the places where Spring Boot looks for it and in its order. Profiles are left out.

use std::io;
use std::sync::LazyLock;

use regex::Regex;

use super::archive::Archive;
use crate::target::Target;
use crate::yaml::{self, Node};

const KEY: &str = "spring.application.name";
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

pub fn application_name(
    target: &Target,
    arguments: &[String],
    working_directory: Option<&Archive<'_>>,
    class_path: &[Archive<'_>],
) -> io::Result<Option<String>> {
    let variables = target.process.variables()?;
    let setting = |key: &str| {
        let prefix = format!("--{key}=");
        let as_argument = arguments.iter().rev().find_map(|argument| argument.strip_prefix(&prefix));
        let as_variable = || variables.get(&key.replace('.', "_").replace('-', "").to_uppercase());
        as_argument.or_else(|| target.launch.property(key)).or_else(|| variables.get(key)).or_else(as_variable)
    };
    let as_json = || in_yaml(setting("spring.application.json")?);
    let mut written = setting(KEY).map(str::to_owned).or_else(as_json);
    let inside = class_path.iter().map(|entry| (entry, &RESOURCE_FOLDERS[..]));
    for (archive, folders) in working_directory.map(|folder| (folder, &[""][..])).into_iter().chain(inside) {
        if written.is_none() {
            written = in_archive(archive, folders)?;
        }
    }
    Ok(written.and_then(|name| resolved(&name, setting)))
}

fn in_archive(archive: &Archive<'_>, folders: &[&str]) -> io::Result<Option<String>> {
    let folders = folders.iter().flat_map(|folder| [format!("{folder}config/"), (*folder).to_owned()]);
    let names: Vec<String> = folders.flat_map(|folder| FILES.map(|file| format!("{folder}{file}"))).collect();
    let in_file = |(name, text): &(&String, String)| {
        if name.ends_with(".properties") { in_properties(text) } else { in_yaml(text) }
    };
    Ok(archive.read_all(&names)?.iter().find_map(in_file))
}

fn in_properties(text: &str) -> Option<String> {
    static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?mR)^[#!]---$").expect("valid"));
    let value = |document: &str, key: &str| {
        let mut after_key = document.lines().filter_map(|line| line.trim().strip_prefix(key));
        let last = after_key.rfind(|rest| rest.starts_with(['=', ':', ' ', '\t']))?;
        Some(last.trim_start_matches(['=', ':', ' ', '\t']).to_owned())
    };
    in_documents(SEPARATOR.split(text), |document, key| value(document, key))
}

fn in_yaml(text: &str) -> Option<String> {
    static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^---").expect("valid"));
    in_documents(SEPARATOR.split(text).filter_map(|document| yaml::parse(document).ok()), in_node)
}

/// A later document overrides an earlier one.
fn in_documents<D>(documents: impl Iterator<Item = D>, value: impl Fn(&D, &str) -> Option<String>) -> Option<String> {
    let always_applies = |document: &D| CONDITIONS.iter().all(|key| value(document, key).is_none());
    documents.filter(always_applies).filter_map(|document| value(&document, KEY)).last()
}

/// Each dot of `key` may be written as a dot, or as a level.
fn in_node(node: &Node, key: &str) -> Option<String> {
    node.entries().ok()?.iter().rev().find_map(|(name, value)| match key.strip_prefix(name.text().ok()?)? {
        "" => value.text().ok().map(str::to_owned),
        rest => in_node(value, rest.strip_prefix('.')?),
    })
}

/// Fills in `${KEY}` and `${KEY:default}`. `None` if anything is left that only Spring or the build could fill in.
fn resolved<'a>(written: &str, setting: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{([^${}:]+)(?::([^${}]*))?\}").expect("valid"));
    let name = PLACEHOLDER.replace_all(written, |found: &regex::Captures<'_>| {
        let default = found.get(2).map_or(&found[0], |default| default.as_str());
        setting(&found[1]).unwrap_or(default).to_owned()
    });
    (!name.is_empty() && !name.contains(['$', '@', '\\'])).then(|| name.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_found_in_every_spelling_and_never_a_profiles() {
        for text in [
            "spring:\r\n  application:\r\n    name: shop # ours\r\n",
            "spring.application:\n  name: 'shop'\nspring:\n  profiles: {active: dev}",
            r#"{"spring": {"application.name": "shop"}}"#,
            "---\nspring.application.name: shop\n---\nspring: {config.activate.on-profile: dev, application.name: x}",
        ] {
            assert_eq!(in_yaml(text).as_deref(), Some("shop"), "{text}");
        }
        let text = "spring.application.names=x\r\n spring.application.name : shop\r\n#---\r\n\
                    spring.profiles=dev\r\nspring.application.name=x";
        assert_eq!(in_properties(text).as_deref(), Some("shop"));
        assert_eq!([in_properties("#spring.application.name=x"), in_yaml("spring: [")], [None, None]);
    }

    #[test]
    fn a_placeholder_is_filled_in_or_there_is_no_name() {
        let name = |written| resolved(written, |key| (key == "TEAM").then_some("eu"));
        assert_eq!(name("${APP:shop}-${TEAM:us}").as_deref(), Some("shop-eu"));
        assert_eq!(["${APP}", "@project.name@", "${APP:}"].map(name), [None, None, None]);
    }
}
