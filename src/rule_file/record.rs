//! Named fields on one line, as the bridge takes them.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// It has no `Debug` and no `Display`, because a field may be a password.
#[derive(Clone, Default, PartialEq)]
pub struct Record(String);

impl Record {
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.0 += &format!("&{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC));
        self
    }

    pub fn with_any(self, name: &str, value: Option<&str>) -> Self {
        value.into_iter().fold(self, |record, value| record.with(name, value))
    }

    /// The bridge looks only at whether a flag is there.
    pub fn with_flag(self, name: &str, is_on: bool) -> Self {
        self.with_any(name, is_on.then_some(""))
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}
