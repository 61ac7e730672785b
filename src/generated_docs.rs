//! Keeps the generated parts of `docs/` equal to the code.

/// Compares what follows the page's marker line with `generated`, or rewrites it if `UPDATE_DOCS` is set.
pub fn check(page: &str, generated: &str) {
    const MARKER: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --lib docs -->\n";
    let path = format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"));
    let current = std::fs::read_to_string(&path).unwrap();
    let expected = format!("{}{MARKER}{generated}", current.split_once(MARKER).unwrap().0);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, expected).unwrap();
    } else {
        assert!(current == expected, "docs/{page} is out of date; run UPDATE_DOCS=1 cargo test --lib docs");
    }
}
