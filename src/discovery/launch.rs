//! How a JVM was launched. Arguments and variables may hold secrets, so only chosen parts leave this file.

use std::collections::BTreeMap;
use std::path::Path;

use super::process::Process;
use crate::model::text::key_value_list;

/// Launcher options whose value is the next argument.
const TAKES_VALUE: [&str; 15] = [
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--limit-modules",
    "--add-exports",
    "--add-opens",
    "--add-reads",
    "--patch-module",
    "--enable-native-access",
    "--source",
    "--describe-module",
];

const SERVICE_ATTRIBUTES: [&str; 4] =
    ["service.name", "service.namespace", "service.version", "deployment.environment.name"];

#[derive(Default)]
pub struct Launch {
    /// In the order in which they take effect: the last of a kind wins.
    options: Vec<String>,
    /// The main class, or the file name of the jar.
    pub main: Option<String>,
    /// Those of [`SERVICE_ATTRIBUTES`] that its OpenTelemetry settings give.
    pub service: BTreeMap<&'static str, String>,
    pub host_name: Option<String>,
}

impl Launch {
    pub fn read(process: &Process, arguments: &[String]) -> Self {
        let environment = process.read_proc("environ").unwrap_or_default();
        let variable =
            |name: &str| environment.split('\0').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='));
        let file = |path: &str| process.read_in_root(&process.proc_link("cwd").ok()?.join(path)).ok();
        Self::parse(arguments, variable, file)
    }

    fn parse<'a>(
        arguments: &[String],
        variable: impl Fn(&str) -> Option<&'a str>,
        file: impl Fn(&str) -> Option<String>,
    ) -> Self {
        let from_variable = |name: &str| variable(name).map(words).unwrap_or_default();
        let mut launch = Self { options: from_variable("JAVA_TOOL_OPTIONS"), ..Self::default() };
        let Some((program, arguments)) = arguments.split_first() else { return launch };
        if file_name(program) == "java" {
            launch.parse_java_arguments(from_variable("JDK_JAVA_OPTIONS").iter().chain(arguments), &file);
        } else {
            // Another launcher's arguments are its own; JVM options among them are still worth knowing.
            launch.options.extend(arguments.iter().map(|argument| argument.trim_start_matches("-J").to_owned()));
        }
        launch.options.extend(from_variable("_JAVA_OPTIONS"));

        let included =
            |option: &String| file(option.strip_prefix("-XX:VMOptionsFile=").or(option.strip_prefix("-XX:Flags="))?);
        let from_files: Vec<String> = launch.options.iter().filter_map(included).take(4).collect();
        launch.options.extend(from_files.iter().flat_map(|text| words(text)));
        launch.host_name = variable("HOSTNAME").map(str::to_owned);
        launch.service = launch.service_attributes(variable);
        launch
    }

    fn service_attributes<'a>(&self, variable: impl Fn(&str) -> Option<&'a str>) -> BTreeMap<&'static str, String> {
        let setting = |property: &str, name: &str| {
            let given = self.options.iter().rev().find_map(|option| option.strip_prefix(property));
            given.map(str::to_owned).or_else(|| variable(name).map(str::to_owned)).filter(|value| !value.is_empty())
        };
        let attributes = setting("-Dotel.resource.attributes=", "OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
        let known =
            |(key, value): (String, String)| Some((*SERVICE_ATTRIBUTES.iter().find(|known| **known == key)?, value));
        let name = setting("-Dotel.service.name=", "OTEL_SERVICE_NAME").map(|name| ("service.name", name));
        key_value_list(&attributes).filter_map(known).chain(name).collect()
    }

    fn parse_java_arguments<'a>(
        &mut self,
        arguments: impl Iterator<Item = &'a String>,
        file: impl Fn(&str) -> Option<String>,
    ) {
        // `None` marks a file that could not be read: it may name the main class, so what follows may be a secret.
        let expand = |argument: &String| match argument.strip_prefix('@').map(&file) {
            None => vec![Some(argument.clone())],
            Some(Some(text)) => words(&text).into_iter().map(Some).collect(),
            Some(None) => vec![None],
        };
        let mut arguments = arguments.flat_map(expand).map_while(|argument| argument);
        let mut runs_file = false;
        while let Some(argument) = arguments.next() {
            let main = argument.strip_prefix("--module=").or((!argument.starts_with('-')).then_some(&argument));
            if let Some(main) = main {
                let is_path = runs_file || main.contains('.');
                self.main = Some(if is_path { file_name(main).to_owned() } else { main.replace('/', ".") });
                return;
            }
            runs_file |= argument == "-jar";
            if TAKES_VALUE.contains(&argument.as_str()) {
                arguments.next();
            }
            self.options.push(argument);
        }
    }

    /// Whether the boolean `-XX` flag `name` was switched on.
    pub fn has_flag(&self, name: &str) -> bool {
        let setting = |option: &String| match option.trim_start_matches("-XX:").strip_suffix(name)? {
            "+" => Some(true),
            "-" => Some(false),
            _ => None,
        };
        self.options.iter().rev().find_map(setting).unwrap_or(false)
    }

    pub fn reduces_signal_usage(&self) -> bool {
        self.options.iter().any(|option| option == "-Xrs") || self.has_flag("ReduceSignalUsage")
    }
}

fn words(text: &str) -> Vec<String> {
    shlex::Shlex::new(&text.replace('\r', "")).collect()
}

fn file_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launch(line: &str, tool_options: &str) -> Launch {
        let file = |path: &str| match path {
            "args" => Some("# tuning\r\n-cp 'a b.jar'\r\ncom.acme.Filed\r\n".to_owned()),
            "flags" => Some("+DisableAttachMechanism".to_owned()),
            _ => None,
        };
        Launch::parse(&words(line), |name| (name == "JAVA_TOOL_OPTIONS").then_some(tool_options), file)
    }

    #[test]
    fn the_name_is_the_main_class_or_jar_and_never_an_argument() {
        for (line, main) in [
            ("/usr/bin/java -Dpassword=x -cp lib --add-opens a/b=c com.acme.App secret", Some("com.acme.App")),
            ("java -jar -Xmx1g /opt/my\\ app/shop.jar secret", Some("shop.jar")),
            ("java -p mods -m shop/com.acme.App secret", Some("com.acme.App")),
            ("java @args secret", Some("com.acme.Filed")),
            ("java @unreadable secret", None),
            ("jsvc -user secret com.acme.App", None),
        ] {
            assert_eq!(launch(line, "").main.as_deref(), main, "{line}");
        }
    }

    #[test]
    fn a_flag_is_found_wherever_it_was_given_and_the_last_wins() {
        let disabled = |line, tool_options| launch(line, tool_options).has_flag("DisableAttachMechanism");
        assert!(disabled("java App", "-Xss1m -XX:+DisableAttachMechanism"));
        assert!(disabled("java -XX:Flags=flags App", ""));
        assert!(!disabled("java -XX:-DisableAttachMechanism App", "-XX:+DisableAttachMechanism"));
        assert!(!disabled("java App -XX:+DisableAttachMechanism", ""));
    }
}
