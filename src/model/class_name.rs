//! The names of Java classes and methods, as a target gives them.

use crate::text::{Text, clean_up_to};

pub const MAX_NAME_CHARS: usize = 300;
const JDK_PACKAGES: [&str; 5] = ["java.", "javax.", "jdk.", "sun.", "com.sun."];
const PRIMITIVES: [(&str, &str); 8] = [
    ("B", "byte"),
    ("C", "char"),
    ("D", "double"),
    ("F", "float"),
    ("I", "int"),
    ("J", "long"),
    ("S", "short"),
    ("Z", "boolean"),
];

/// Whether a class or a method is the JDK's, as far as its package tells.
pub fn is_jdk(name: &str) -> bool {
    JDK_PACKAGES.iter().any(|package| name.starts_with(package))
}

/// A class as Java source writes it, `byte[]` for `[B`, made safe to show.
pub fn as_in_source(raw: &str) -> Text {
    let element = raw.trim_start_matches('[');
    let dimensions = raw.len() - element.len();
    let primitive = PRIMITIVES.iter().find(|(code, _)| *code == element).map(|(_, name)| *name);
    let element_name = primitive.or_else(|| element.strip_prefix('L')?.strip_suffix(';'));
    match element_name {
        Some(name) if dimensions > 0 => clean_up_to(&(name.to_owned() + &"[]".repeat(dimensions)), MAX_NAME_CHARS),
        _ => clean_up_to(raw, MAX_NAME_CHARS),
    }
}

#[test]
fn arrays_are_written_as_in_source() {
    let names = ["[B", "[[Ljava.lang.String;", "B", "a.List", "[", "a\u{1b}"].map(|raw| as_in_source(raw).to_string());
    assert_eq!(names, ["byte[]", "java.lang.String[][]", "B", "a.List", "[", "a\u{fffd}"]);
}
