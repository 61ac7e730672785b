//! Figures as people read them. What is unknown is a dash, and what is small is never rounded to zero.

use crate::model::{MILLISECOND, Nanos, SECOND, seconds};
pub use crate::size::for_people as bytes;
use crate::text::MAX_CHARS;

pub const UNKNOWN: &str = "–";
/// A window is made of whole readings, so one of a minute falls a little short of it.
const ABOUT_A_MINUTE: std::ops::RangeInclusive<u64> = 57..=63;

pub fn or_unknown(figure: Option<String>) -> String {
    figure.unwrap_or_else(|| UNKNOWN.to_owned())
}

pub fn percent(share: Option<f64>) -> String {
    or_unknown(share.map(|share| format!("{}%", with_decimals(share * 100.0, 1))))
}

pub fn cores(cores: Option<f64>) -> String {
    or_unknown(cores.map(|cores| with_decimals(cores, 3)))
}

pub fn rate(per_second: Option<f64>) -> String {
    or_unknown(per_second.map(|rate| with_decimals(rate, 1)))
}

fn with_decimals(value: f64, decimals: usize) -> String {
    let least = 0.1f64.powi(decimals as i32);
    if value > 0.0 && value <= least / 2.0 { format!("<{least:.decimals$}") } else { format!("{value:.decimals$}") }
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{:.0} MiB", bytes as f64 / f64::from(1 << 20))
}

/// Such as `1.5G`, for a terminal.
pub fn short_bytes(amount: f64) -> String {
    bytes(amount).replace(' ', "").replace("iB", "")
}

pub fn bytes_per_second(rate: f64) -> String {
    format!("{}/s", bytes(rate))
}

/// Their count, times their mean length.
pub fn pauses(count: u64, total: Nanos) -> String {
    match total.checked_div(count) {
        // JMX gives whole milliseconds, in which short pauses have no length.
        None | Some(0) => count.to_string(),
        Some(mean) if mean < MILLISECOND => format!("{count} × {} µs", with_decimals(mean as f64 / 1e3, 0)),
        Some(mean) if mean < SECOND => format!("{count} × {:.1} ms", seconds(mean) * 1e3),
        Some(mean) => format!("{count} × {:.1} s", seconds(mean)),
    }
}

pub fn age(age: Nanos) -> String {
    match age / SECOND {
        seconds @ ..120 => format!("{seconds} s"),
        seconds => format!("{} min", seconds / 60),
    }
}

/// The time that a rate is over, such as `last 12 s`.
pub fn window(length: Nanos) -> String {
    match seconds(length).round() as u64 {
        seconds if ABOUT_A_MINUTE.contains(&seconds) => "last minute".to_owned(),
        seconds => format!("last {seconds} s"),
    }
}

/// A name from a target, with a mark if it was too long to keep whole.
pub fn name(name: &str) -> String {
    if name.chars().count() >= MAX_CHARS { format!("{name}…") } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::clean;

    #[test]
    fn what_is_small_is_not_shown_as_zero() {
        assert_eq!(pauses(127, 127 * 14_000), "127 × 14 µs");
        assert_eq!([pauses(127, 0), pauses(0, 0), pauses(2, 3 * SECOND)], ["127", "0", "2 × 1.5 s"]);
        assert_eq!([Some(0.0002), Some(0.0), Some(0.25), None].map(percent), ["<0.1%", "0.0%", "25.0%", "–"]);
        assert_eq!([Some(0.0002), Some(1.5)].map(cores), ["<0.001", "1.500"]);
        assert_eq!([300.0, 400e3, 1023.0 * 1024.0, 1.6e9].map(bytes), ["300 B", "391 KiB", "1.0 MiB", "1.5 GiB"]);
    }

    #[test]
    fn a_window_has_its_true_length() {
        assert_eq!([2, 59, 120].map(|length| window(length * SECOND)), ["last 2 s", "last minute", "last 120 s"]);
    }

    #[test]
    fn a_name_that_was_cut_is_marked() {
        assert!(name(&clean(&"é".repeat(500))).ends_with("é…"));
        assert_eq!(name("main"), "main");
    }
}
