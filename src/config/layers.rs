//! Flags over variables over a file. `config` merges the lower two, which then become the flags' defaults, so that all
//! pass the same checks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, anyhow, bail, ensure};
use clap::{Arg, ArgAction, Args, Command};
use config::{Config, Environment, File, FileFormat, Map, Source, Value, ValueKind};
use regex::Regex;

use super::Settings;

const PREFIX: &str = "JVMTAP";
const MAX_FILE_BYTES: u64 = 1 << 20;

/// One source's settings, checked and under their canonical keys. Each is a list of what would follow its flag.
#[derive(Clone, Debug, Default)]
struct Layer(Map<String, Value>);

impl Source for Layer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, Value>, config::ConfigError> {
        Ok(self.0.clone())
    }
}

pub struct Layers {
    values: BTreeMap<String, Vec<String>>,
    /// They get a warning and no more: the environment is shared with programs that jvmtap knows nothing of.
    pub unknown_variables: Vec<String>,
}

fn settings() -> Command {
    ignoring_case(Settings::augment_args(Command::new("jvmtap").no_binary_name(true).disable_help_flag(true)))
}

pub fn ignoring_case(command: Command) -> Command {
    let ignore_case = |arg: Arg| if arg.get_action().takes_values() { arg.ignore_case(true) } else { arg };
    command.mut_args(ignore_case).mut_subcommands(ignoring_case)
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
    pub fn load(config_flag: Option<&Path>) -> anyhow::Result<Self> {
        let variables = Environment::with_prefix(PREFIX).ignore_empty(true).collect()?;
        let config_variable = variables.get("config").map(|path| PathBuf::from(path.to_string()));
        let (from_variables, unknown_variables) = check_variables(variables)?;
        let from_file = match config_flag.or(config_variable.as_deref()) {
            Some(path) => read_file(path).with_context(|| format!("settings file {}", path.display()))?,
            None => Layer::default(),
        };
        let values = Config::builder().add_source(from_file).add_source(from_variables).build()?.try_deserialize()?;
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

/// The variables that are settings, and the names of the others.
fn check_variables(variables: Map<String, Value>) -> anyhow::Result<(Layer, Vec<String>)> {
    // Kubernetes sets these for every Service whose name begins with jvmtap.
    let service_link = Regex::new(r"_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?)$")?;
    let (mut layer, mut unknown) = (Layer::default(), Vec::new());
    for (key, value) in variables {
        let name = format!("{PREFIX}_{}", key.to_uppercase());
        match setting(&key) {
            Some(arg) => _ = layer.0.insert(key, checked(&arg, value).context(name)?),
            None if service_link.is_match(&name) => {}
            None => unknown.push(name),
        }
    }
    Ok((layer, unknown))
}

fn read_file(path: &Path) -> anyhow::Result<Layer> {
    let format = match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).as_deref() {
        Some("yaml" | "yml") => FileFormat::Yaml,
        Some("toml") => FileFormat::Toml,
        _ => bail!("its name must end in .yaml, .yml or .toml"),
    };
    ensure!(path.metadata()?.len() <= MAX_FILE_BYTES, "it is larger than the limit of 1 MiB");
    let entries = File::from(path).format(format).collect().context("it must be valid, and saved as UTF-8")?;

    let mut layer = Layer::default();
    for (written, value) in entries {
        let key = written.trim().to_lowercase().replace('-', "_");
        let arg = setting(&key).filter(|_| key != "config").ok_or_else(|| unknown_key(&written))?;
        let earlier = layer.0.insert(key, checked(&arg, value).with_context(|| format!("key {written:?}"))?);
        ensure!(earlier.is_none(), "key {written:?} is there twice, in different spellings; keep one");
    }
    Ok(layer)
}

fn unknown_key(key: &str) -> anyhow::Error {
    let command = settings();
    let known: Vec<_> = command.get_arguments().map(|arg| arg.get_id().as_str()).filter(|&id| id != "config").collect();
    anyhow!("unknown key {key:?}. The keys are: {}", known.join(", "))
}

/// A value as a list of texts. They are tried on their flag now, while it is still known where they came from.
fn checked(arg: &Arg, value: Value) -> anyhow::Result<Value> {
    let values: Vec<String> = match value.kind {
        ValueKind::Nil => bail!("it has no value; give it one, or remove it"),
        ValueKind::Array(items) if items.is_empty() && arg.get_id() == "pid" => {
            bail!("it is an empty list, which could end in every JVM being watched; remove it if that is meant")
        }
        ValueKind::Array(items) => items.into_iter().map(Value::into_string).collect::<Result<_, _>>()?,
        _ => vec![value.into_string()?],
    };
    // `config` puts this character in place of bytes that are not UTF-8.
    ensure!(!values.concat().contains(char::REPLACEMENT_CHARACTER), "it is not UTF-8; save the file as UTF-8");
    ensure!(values.len() == 1 || matches!(arg.get_action(), ArgAction::Append), "it takes one value, not a list");
    let flags = values.iter().map(|value| format!("--{}={value}", arg.get_long().unwrap_or_default()));
    if let Err(error) = settings().try_get_matches_from(flags) {
        bail!("{}", error.to_string().trim_start_matches("error: ").trim_end());
    }
    Ok(values.into())
}

#[test]
fn docs_list_every_setting() {
    let row = |arg: &Arg| {
        let choices: Vec<_> = arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        let value = if choices.is_empty() || arg.get_value_names().is_some_and(|names| names[0] == "BOOL") {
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
