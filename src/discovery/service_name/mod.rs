//! The name of the service that a JVM runs, which is the same across its releases and replicas.

mod archive;
mod spring;

use std::io;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use self::archive::Archive;
use crate::problem::optional;
use crate::target::Target;

const MANIFEST: &str = "META-INF/MANIFEST.MF";
/// How much of the class path is searched. An application's own files come first.
const ENTRIES_TO_SEARCH: usize = 3;
/// What images call a jar, whatever is in it.
const GENERIC_JARS: [&str; 5] = ["app", "application", "service", "server", "root"];

/// From the JVM's OpenTelemetry settings, else Spring's application name, else `configured`, else its code.
pub fn find(target: &Target, arguments: &[String], configured: Option<&str>) -> io::Result<String> {
    let launch = &target.launch;
    if let Some(name) = launch.service.get("service.name") {
        return Ok(name.clone());
    }
    let working_directory = optional(target.process.proc_link("cwd"))?.unwrap_or_default();
    let open = |path: &str| optional(Archive::open(&target.process, &working_directory.join(path)));
    let mut class_path = Vec::new();
    for entry in launch.class_path.iter().take(ENTRIES_TO_SEARCH) {
        class_path.extend(open(entry)?);
    }
    let spring = spring::application_name(target, arguments, open(".")?.as_ref(), &class_path)?;
    if let Some(name) = spring.or(configured.map(str::to_owned)) {
        return Ok(name);
    }
    let manifest = class_path.first().map(|first| first.read(MANIFEST)).transpose()?.flatten();
    let start_class = manifest.as_deref().and_then(start_class);
    Ok(of_code(launch.main.as_deref().unwrap_or(&target.process_name), start_class))
}

/// `main` is a jar's file name or a class. Spring Boot's launcher stands in front of the real `start_class`.
fn of_code(main: &str, start_class: Option<String>) -> String {
    let is_jar = Path::new(main).extension().is_some_and(|extension| extension == "jar" || extension == "war");
    let name = if is_jar { without_version(main) } else { main };
    let says_nothing = name.starts_with("org.springframework.boot.loader.")
        || (is_jar && GENERIC_JARS.contains(&name.to_lowercase().as_str()));
    start_class.filter(|_| says_nothing).unwrap_or_else(|| name.to_owned())
}

/// A version begins with a number, or is a commit's hash or a bare `SNAPSHOT`. What follows it goes too.
fn without_version(jar: &str) -> &str {
    static VERSION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([-_](v?\d+|[0-9a-f]{7,40}|SNAPSHOT)([-_.+].*)?)?\.[jw]ar$").expect("valid"));
    VERSION.find(jar).map(|version| &jar[..version.start()]).filter(|name| !name.is_empty()).unwrap_or(jar)
}

/// A manifest breaks a long line, and begins the rest with a space.
fn start_class(manifest: &str) -> Option<String> {
    let unbroken = manifest.replace('\r', "").replace("\n ", "");
    unbroken.lines().find_map(|line| line.strip_prefix("Start-Class: ")).map(|class| class.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jar_loses_its_version_and_nothing_else() {
        for (jar, name) in [
            ("shop-1.4.2.jar", "shop"),
            ("shop-api-2.0.0-SNAPSHOT-all.jar", "shop-api"),
            ("shop_2.13-v4.war", "shop"),
            ("shop-3f9c2ab.jar", "shop"),
            ("s3-proxy-2fa.jar", "s3-proxy-2fa"),
            ("log4j.jar", "log4j"),
            ("1.0.jar", "1.0"),
        ] {
            assert_eq!(of_code(jar, Some("com.acme.Other".into())), name);
        }
    }

    #[test]
    fn the_start_class_stands_in_for_a_name_that_says_nothing() {
        let manifest = "Main-Class: x\r\nStart-Class: com.acme.Sh\r\n op\r\nBuilt-By: y\r\n";
        for main in ["app.jar", "ROOT.war", "org.springframework.boot.loader.launch.JarLauncher"] {
            assert_eq!(of_code(main, start_class(manifest)), "com.acme.Shop");
        }
        assert_eq!(of_code("app.jar", None), "app");
        assert_eq!(of_code("com.acme.Tool", start_class(manifest)), "com.acme.Tool");
    }
}
