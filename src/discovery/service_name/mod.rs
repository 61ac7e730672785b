//! The name of the service that a JVM runs, which is the same across its releases and replicas.

mod archive;
mod spring;

use std::io;
use std::sync::LazyLock;

use regex::{Match, Regex};

use self::archive::Archive;
use self::spring::Settings;
use crate::problem::optional;
use crate::target::Target;

const MANIFEST: &str = "META-INF/MANIFEST.MF";
/// How much of the class path is searched. An application's own files come first.
const ENTRIES_TO_SEARCH: usize = 3;
/// What images call a jar, whatever is in it.
const GENERIC_JARS: [&str; 6] = ["app", "application", "service", "server", "root", "quarkus-run"];
const NAME_KEYS: [&str; 3] = ["otel.service.name", "spring.application.name", "quarkus.application.name"];
/// Spring Boot's and Quarkus's main classes are their launchers.
const MANIFEST_KEYS: [&str; 3] = ["Start-Class", "Implementation-Title", "Main-Class"];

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
    let settings = Settings::read(target, arguments, open(".")?.as_ref(), &class_path)?;
    if let Some(name) = NAME_KEYS.iter().find_map(|key| settings.get(key)).or(configured.map(str::to_owned)) {
        return Ok(name);
    }
    let manifest = class_path.first().map(|first| first.read(MANIFEST)).transpose()?.flatten();
    Ok(of_code(launch.main.as_deref().unwrap_or(&target.process_name), &manifest.unwrap_or_default()))
}

/// `main` is a jar's file name or a class.
fn of_code(main: &str, manifest: &str) -> String {
    let stem = main.strip_suffix(".jar").or(main.strip_suffix(".war"));
    let name = stem.map_or(main, without_version);
    let says_nothing = name.starts_with("org.springframework.boot.loader.")
        || (stem.is_some() && GENERIC_JARS.contains(&name.to_lowercase().as_str()));
    from_manifest(manifest).filter(|_| says_nothing).unwrap_or_else(|| name.to_owned())
}

/// A version is numbers with dots, else a number or a commit's hash, else a bare `SNAPSHOT`. What follows it goes too.
fn without_version(stem: &str) -> &str {
    static VERSIONS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let patterns = [r"([-_.]v?)?\d+\.\d+", r"[-_]((v|build)?\d+|g?[0-9a-f]{6,40})([-_.+]|$)", "[-_]SNAPSHOT"];
        patterns.map(|pattern| Regex::new(pattern).expect("valid"))
    });
    let is_no_word = |found: &Match<'_>| found.as_str().contains(|c: char| c.is_ascii_digit() || c.is_uppercase());
    let version = VERSIONS.iter().find_map(|pattern| pattern.find_iter(stem).find(is_no_word));
    version.map(|version| &stem[..version.start()]).filter(|name| !name.is_empty()).unwrap_or(stem)
}

/// A manifest breaks a long line, and begins the rest with a space.
fn from_manifest(manifest: &str) -> Option<String> {
    let unbroken = manifest.replace('\r', "").replace("\n ", "");
    let value = |key: &&str| unbroken.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "));
    MANIFEST_KEYS.iter().find_map(value).map(|name| name.trim().to_owned())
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
            ("shop1.4.2.jar", "shop"),
            ("shop-build123.jar", "shop"),
            ("shop-g1a2b3c4.jar", "shop"),
            ("shop-facade.jar", "shop-facade"),
            ("auth-2-factor-1.0.jar", "auth-2-factor"),
        ] {
            assert_eq!(of_code(jar, "Start-Class: com.acme.Other"), name);
        }
    }

    #[test]
    fn the_start_class_stands_in_for_a_name_that_says_nothing() {
        let manifest = "Main-Class: x\r\nStart-Class: com.acme.Sh\r\n op\r\nBuilt-By: y\r\n";
        for main in ["app.jar", "ROOT.war", "org.springframework.boot.loader.launch.JarLauncher"] {
            assert_eq!(of_code(main, manifest), "com.acme.Shop");
        }
        assert_eq!(of_code("app.jar", ""), "app");
        assert_eq!(of_code("quarkus-run.jar", "Main-Class: x\nImplementation-Title: shop\n"), "shop");
        assert_eq!(of_code("com.acme.Tool", manifest), "com.acme.Tool");
    }
}
