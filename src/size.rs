//! Sizes of memory, written as for `-Xmx` and for people.

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// Each suffix with its power of two, from the largest.
const UNITS: [(&str, u32); 5] = [("t", 40), ("g", 30), ("m", 20), ("k", 10), ("", 0)];
const BYTE_UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
/// HotSpot refuses a smaller heap.
const LEAST_HEAP: u64 = 2 * MIB;

/// A number of bytes, or of the unit k, m, g or t.
pub fn parse(size: &str) -> Option<u64> {
    let size = size.to_ascii_lowercase();
    let in_unit = |(unit, bits): (&str, u32)| size.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(1 << bits);
    UNITS.into_iter().find_map(in_unit)
}

/// A heap's size as a flag's value, with an error for a person.
pub fn parse_heap(size: &str) -> Result<u64, String> {
    match parse(size.trim()) {
        Some(bytes) if bytes >= LEAST_HEAP => Ok(bytes),
        Some(_) => Err("no JVM starts with less than 2m; a size with no unit is in bytes".to_owned()),
        None => Err("write a size as for -Xmx: a whole number and k, m, g or t, such as 512m or 2g".to_owned()),
    }
}

/// In the largest unit that gives a whole number, such as `512m`.
pub fn as_flag_value(bytes: u64) -> String {
    let (unit, bits) = UNITS.into_iter().find(|&(_, bits)| bytes.trailing_zeros() >= bits).unwrap_or(("", 0));
    format!("{}{unit}", bytes >> bits)
}

/// The number below 1,000, and its unit.
fn scaled(bytes: f64) -> (f64, &'static str) {
    let (mut number, mut unit) = (bytes, 0);
    while number >= 999.5 && unit + 1 < BYTE_UNITS.len() {
        number /= 1024.0;
        unit += 1;
    }
    (number, BYTE_UNITS[unit])
}

/// With two or three digits, such as `1.5 GiB`.
pub fn for_people(bytes: f64) -> String {
    let (number, unit) = scaled(bytes);
    let decimals = usize::from(unit != "B" && number < 9.95);
    format!("{number:.decimals$} {unit}")
}

/// With three digits, such as `1.50 GiB`, for figures that are compared.
pub fn precisely(bytes: f64) -> String {
    match scaled(bytes) {
        (number, unit) if unit == "B" || number >= 100.0 => format!("{number:.0} {unit}"),
        (number @ 10.0.., unit) => format!("{number:.1} {unit}"),
        (number, unit) => format!("{number:.2} {unit}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_read_and_written_as_the_jvm_takes_it() {
        assert_eq!(["512M", "2g", "4096"].map(parse), [512 * MIB, 2 * GIB, 4096].map(Some));
        assert_eq!(["1.5g", "512Mi", "", "-1m", "99999999999t"].map(parse), [None; 5]);
        assert_eq!([1536 * MIB, 2 * GIB, 1025].map(as_flag_value), ["1536m", "2g", "1025"]);
        assert!(parse_heap("512").is_err_and(|error| error.contains("in bytes")));
    }

    #[test]
    fn each_amount_has_its_unit() {
        assert_eq!([0.0, 1536.0, 2e7, 3e11].map(precisely), ["0 B", "1.50 KiB", "19.1 MiB", "279 GiB"]);
    }
}
