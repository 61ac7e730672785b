//! A rule file of a test's own.

use std::fs;

use tempfile::TempDir;

use super::scratch;

pub struct RuleFile {
    pub path: String,
    _folder: TempDir,
}

impl RuleFile {
    pub fn new(text: &str) -> Self {
        let folder = scratch();
        let file = Self { path: folder.path().join("rules.yaml").display().to_string(), _folder: folder };
        file.replace(text);
        file
    }

    /// In one step, as Kubernetes updates a ConfigMap.
    pub fn replace(&self, text: &str) {
        let new = format!("{}.new", self.path);
        fs::write(&new, text).unwrap();
        fs::rename(new, &self.path).unwrap();
    }
}
