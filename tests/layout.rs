//! The rules of docs/architecture.md that the compiler cannot hold the source to.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

type Module = Vec<String>;

/// Each module of `src`, with its code up to its tests.
fn modules() -> BTreeMap<Module, String> {
    fn walk(folder: &Path, parent: &Module, found: &mut BTreeMap<Module, String>) {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let module = if name == "mod" { parent.clone() } else { [parent.clone(), vec![name.clone()]].concat() };
            if path.is_dir() {
                walk(&path, &module, found);
            } else if path.extension().is_some_and(|extension| extension == "rs") && !name.ends_with("tests") {
                let text = fs::read_to_string(&path).unwrap();
                found.insert(module, text.split("\nmod tests {").next().unwrap().to_owned());
            }
        }
    }
    let mut found = BTreeMap::new();
    walk(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Vec::new(), &mut found);
    found
}

/// Pairs of a module and the path of something that it names.
fn imports() -> Vec<(Module, Module)> {
    let path = Regex::new(r"\b(crate|super)((?:::\w+)*)(?:::\{([^}]*)\})?").unwrap();
    let mut imports = Vec::new();
    for (module, code) in modules() {
        for found in path.captures_iter(&code) {
            let base = if &found[1] == "crate" { &[][..] } else { &module[..module.len() - 1] };
            for last in found.get(3).map_or("", |list| list.as_str()).split(',') {
                let names = found[2].split("::").chain([last.trim()]).filter(|name| !name.is_empty());
                imports.push((module.clone(), base.iter().cloned().chain(names.map(str::to_owned)).collect()));
            }
        }
    }
    imports
}

#[test]
fn no_modules_import_each_other() {
    // Each import is an edge between the two siblings at which the paths part.
    let mut edges: BTreeSet<(Module, Module)> = BTreeSet::new();
    for (from, to) in imports() {
        if let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) {
            edges.insert((from[..=fork].to_vec(), to[..=fork].to_vec()));
        }
    }
    assert!(edges.len() > 100, "the imports were not found");
    // What is left when no more edges lead to a module that imports nothing is a cycle.
    loop {
        let importers: BTreeSet<Module> = edges.iter().map(|(from, _)| from.clone()).collect();
        let before = edges.len();
        edges.retain(|(_, to)| importers.contains(to));
        if edges.len() == before {
            break;
        }
    }
    assert!(edges.is_empty(), "{edges:?}");
}

/// Every source may use `interface` and `counters`. Only `jmx` and `mbeans` may use `bridge`, the JMX client.
#[test]
fn no_source_knows_another() {
    for (from, to) in imports() {
        if let ([a, one, ..], [b, other, ..]) = (&from[..], &to[..])
            && [a, b] == ["source"; 2]
        {
            let is_shared = match other.as_str() {
                "interface" | "counters" => true,
                "bridge" => ["jmx", "mbeans"].contains(&one.as_str()),
                _ => false,
            };
            assert!(one == other || is_shared, "{from:?} imports {to:?}");
        }
    }
}

#[test]
fn the_core_is_pure_and_the_web_server_reads_no_process() {
    for (from, to) in imports() {
        let is_allowed = match from[0].as_str() {
            "model" | "state" => ["model", "state", "problem", "text"].contains(&to[0].as_str()),
            "history" => ["history", "model", "text"].contains(&to[0].as_str()),
            "routes" => ["routes", "model", "text"].contains(&to[0].as_str()),
            "advice" => ["advice", "history", "model", "size", "text"].contains(&to[0].as_str()),
            "jobs" => !["cli", "view"].contains(&to[0].as_str()),
            "web" => !["target", "source", "attach", "discovery"].contains(&to[0].as_str()),
            _ => true,
        };
        assert!(is_allowed, "{from:?} imports {to:?}");
    }
    let is_pure = |module: &Module| ["model", "state", "history", "routes", "advice"].contains(&module[0].as_str());
    for (module, code) in modules().iter().filter(|(module, _)| is_pure(module)) {
        for word in ["std::fs", "std::io", "std::time", "std::thread", "tracing"] {
            assert!(!code.contains(word), "{module:?} uses {word}");
        }
    }
}

/// `cargo install --git` looks in every folder that is not hidden, and fails if two packages have programs.
#[test]
fn cargo_finds_one_package() {
    fn manifests(folder: &Path) -> usize {
        let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let count = |path: std::path::PathBuf| match path.file_name().unwrap().to_str().unwrap() {
            "Cargo.toml" => 1,
            name if name == "target" || name.starts_with('.') || !path.is_dir() => 0,
            _ => manifests(&path),
        };
        paths.map(count).sum()
    }
    assert_eq!(manifests(Path::new(env!("CARGO_MANIFEST_DIR"))), 1);
}
