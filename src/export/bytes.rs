//! Amounts of memory, for a person to read.

const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];

/// To about three digits, such as `1.50 MiB`.
pub fn rounded(bytes: f64) -> String {
    let (mut amount, mut unit) = (bytes, 0);
    while amount >= 1024.0 && unit + 1 < UNITS.len() {
        amount /= 1024.0;
        unit += 1;
    }
    let decimals = match amount {
        _ if unit == 0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{amount:.decimals$} {}", UNITS[unit])
}

#[test]
fn each_amount_has_its_unit() {
    assert_eq!([0.0, 1023.0, 1536.0, 2e7, 3e11].map(rounded), ["0 B", "1023 B", "1.50 KiB", "19.1 MiB", "279 GiB"]);
}
