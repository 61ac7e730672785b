//! Flags over variables over a file. The lower layers become the flags' defaults, so all pass the same checks.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, anyhow, bail, ensure};
use clap::{Arg, ArgAction, Args, Command};
use config::{Config, File, FileFormat, Value, ValueKind};
use regex::Regex;

use super::Settings;

const PREFIX: &str = "JVMTAP_";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Values by key, as they would be written after a flag.
type Layer = BTreeMap<String, Vec<String>>;

pub struct Layers {
    values: Layer,
    /// They get a warning and no more: the environment is shared with programs that jvmtap knows nothing of.
    pub unknown_variables: Vec<String>,
}

fn settings() -> Command {
    ignoring_case(Settings::augment_args(Command::new("jvmtap").no_binary_name(true).disable_help_flag(true)))
}

pub fn ignoring_case(command: Command) -> Command {
    command.mut_args(|arg| arg.ignore_case(true)).mut_subcommands(ignoring_case)
}

fn setting(key: &str) -> Option<Arg> {
    static SETTINGS: LazyLock<Command> = LazyLock::new(settings);
    SETTINGS.get_arguments().find(|arg| arg.get_id() == key).cloned()
}

/// Leaves the settings that do nothing for a subcommand out of its help.
pub fn showing_only(relevant: &'static [&str]) -> impl Fn(Command) -> Command {
    let is_hidden = |arg: &Arg| setting(arg.get_id().as_str()).is_some() && !relevant.contains(&arg.get_id().as_str());
    move |command| command.mut_args(|arg| if is_hidden(&arg) { arg.hide(true) } else { arg })
}

impl Layers {
    pub fn load(
        config_flag: Option<&Path>,
        variables: impl Iterator<Item = (OsString, OsString)>,
    ) -> anyhow::Result<Self> {
        // Kubernetes sets these for every Service whose name begins with jvmtap.
        let service_link = Regex::new(r"_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?)$")?;
        let (mut from_variables, mut unknown_variables) = (Layer::new(), Vec::new());
        for (name, value) in variables {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            let Some(key) = name.strip_prefix(PREFIX).map(str::to_lowercase) else { continue };
            match setting(&key) {
                Some(_) if value.is_empty() => {}
                Some(arg) => {
                    _ = from_variables.insert(key, checked(&arg, vec![value.into()]).context(name.to_string())?)
                }
                None if service_link.is_match(&name) => {}
                None => unknown_variables.push(name.into()),
            }
        }
        let path = config_flag.map(Path::to_owned).or_else(|| from_variables.get("config")?.first().map(PathBuf::from));
        let read = |path: PathBuf| read_file(&path).with_context(|| format!("settings file {}", path.display()));
        let mut values = path.map(read).transpose()?.unwrap_or_default();
        values.extend(from_variables);
        Ok(Self { values, unknown_variables })
    }

    /// Makes the values the defaults of `command` and of its subcommands.
    pub fn apply(&self, command: Command) -> Command {
        let with_default = |arg: Arg| match self.values.get(arg.get_id().as_str()) {
            Some(values) => arg.default_values(values.clone()),
            None => arg,
        };
        command.mut_args(with_default).mut_subcommands(|subcommand| self.apply(subcommand))
    }
}

fn read_file(path: &Path) -> anyhow::Result<Layer> {
    let format = match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
        Some("yaml" | "yml") => FileFormat::Yaml,
        Some("toml") => FileFormat::Toml,
        _ => bail!("its name must end in .yaml, .yml or .toml"),
    };
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than the limit of 1 MiB");
    let text = String::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .context("it is not UTF-8; save it as UTF-8")?;
    let source = File::from_str(text.trim_start_matches('\u{feff}'), format);
    let entries: BTreeMap<String, Value> = Config::builder().add_source(source).build()?.try_deserialize()?;

    let mut layer = Layer::new();
    for (written, value) in entries {
        let key = written.trim().to_lowercase().replace('-', "_");
        let arg = setting(&key).filter(|_| key != "config").ok_or_else(|| unknown_key(&written))?;
        let values = match value.kind {
            ValueKind::Nil => bail!("key {written:?} has no value; give it one, or remove it"),
            ValueKind::Array(items) if items.is_empty() && key == "pid" => {
                bail!(
                    "key {written:?} is an empty list, which could end in every JVM being watched; remove it if that is meant"
                )
            }
            ValueKind::Array(items) => items.into_iter().map(Value::into_string).collect(),
            _ => value.into_string().map(|text| vec![text]),
        };
        let values = values.map_err(Into::into).and_then(|values| checked(&arg, values));
        let earlier = layer.insert(key, values.with_context(|| format!("key {written:?}"))?);
        ensure!(earlier.is_none(), "key {written:?} is there twice, in different spellings; keep one");
    }
    Ok(layer)
}

fn unknown_key(key: &str) -> anyhow::Error {
    let command = settings();
    let known: Vec<_> = command.get_arguments().map(|arg| arg.get_id().as_str()).filter(|&id| id != "config").collect();
    anyhow!("unknown key {key:?}. The keys are: {}", known.join(", "))
}

/// Tries the values on their flag now, while it is still known where they came from.
fn checked(arg: &Arg, values: Vec<String>) -> anyhow::Result<Vec<String>> {
    ensure!(values.len() == 1 || matches!(arg.get_action(), ArgAction::Append), "it takes one value, not a list");
    let flags = values.iter().map(|value| format!("--{}={value}", arg.get_long().unwrap_or_default()));
    if let Err(error) = settings().try_get_matches_from(flags) {
        bail!("{}", error.to_string().trim_start_matches("error: ").trim_end());
    }
    Ok(values)
}

#[test]
fn docs_list_every_setting() {
    let row = |arg: &Arg| {
        let choices: Vec<_> = arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        let value = if choices.is_empty() || arg.get_id() == "span_stacks" {
            arg.get_value_names().unwrap()[0].to_string()
        } else {
            choices.join("\\|")
        };
        let default =
            arg.get_default_values().first().map(|value| format!("`{}`", value.display())).unwrap_or_default();
        format!("| `--{} {value}` | {default} | {} |\n", arg.get_long().unwrap(), arg.get_help().unwrap())
    };
    let rows: String = settings().get_arguments().map(row).collect();
    crate::generated_docs::check("settings.md", &format!("\n| flag | default | meaning |\n|---|---|---|\n{rows}"));
}

#[test]
fn the_charts_schemas_list_every_setting_but_the_address() {
    let command = settings();
    let keys: Vec<_> =
        command.get_arguments().map(|arg| arg.get_id().as_str()).filter(|&key| key != "listen").collect();
    for (chart, parent) in [("jvmtap", "/properties/daemonSet"), ("jvmtap/charts/jvmtap-sidecar", "")] {
        let schema = std::fs::read(format!("{}/helm/{chart}/values.schema.json", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let schema: serde_json::Value = serde_json::from_slice(&schema).unwrap();
        assert_eq!(
            schema.pointer(&format!("{parent}/properties/settings/propertyNames/enum")),
            Some(&serde_json::json!(keys))
        );
    }
}
