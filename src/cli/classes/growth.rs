//! What grew between two class histograms, as a table.

use std::cmp::Reverse;
use std::fmt::Write;

use crate::attach::class_histogram::{ClassHistogram, Objects};
use crate::size;

const ROWS: usize = 20;
/// What the collectors fill gaps in the heap with, from JDK 19. It is no data of the application's.
const FILLER: &str = "jdk.internal.vm.Filler";

pub fn table(before: &ClassHistogram, after: &ClassHistogram, seconds: f64) -> Result<String, std::fmt::Error> {
    let (total_before, total_after) = (total(before), total(after));
    let mut out = format!(
        "Live objects went from {} to {} in {seconds:.1} s ({}{}).\n\n",
        size::precisely(total_before as f64),
        size::precisely(total_after as f64),
        if total_after < total_before { '-' } else { '+' },
        size::precisely(total_after.abs_diff(total_before) as f64),
    );
    let earlier = |class: &str| before.get(class).copied().unwrap_or_default();
    let mut grown: Vec<_> = data(after).filter(|(class, now)| now.bytes > earlier(class).bytes).collect();
    grown.sort_by_key(|&(class, now)| (Reverse(now.bytes - earlier(class).bytes), class));
    if grown.is_empty() {
        return Ok(out + "No class grew.\n");
    }
    writeln!(
        out,
        "Classes that grew\n{:>11} {:>11} {:>11} {:>11}  class",
        "growth", "objects", "size now", "objects now"
    )?;
    for &(class, now) in grown.iter().take(ROWS) {
        writeln!(
            out,
            "{:>11} {:>+11} {:>11} {:>11}  {class}",
            format!("+{}", size::precisely((now.bytes - earlier(class).bytes) as f64)),
            i128::from(now.count) - i128::from(earlier(class).count),
            size::precisely(now.bytes as f64),
            now.count,
        )?;
    }
    if grown.len() > ROWS {
        writeln!(out, "and {} more that grew less", grown.len() - ROWS)?;
    }
    Ok(out)
}

fn data(histogram: &ClassHistogram) -> impl Iterator<Item = (&str, Objects)> {
    histogram.iter().map(|(class, &objects)| (&**class, objects)).filter(|(class, _)| !class.starts_with(FILLER))
}

fn total(histogram: &ClassHistogram) -> u64 {
    data(histogram).map(|(_, objects)| objects.bytes).fold(0, u64::saturating_add)
}

#[test]
fn ranks_by_growth_and_not_by_size() {
    let histogram = |rows: &[(&str, u64)]| -> ClassHistogram {
        rows.iter().map(|&(class, count)| (class.into(), Objects { count, bytes: count * 16 })).collect()
    };
    let before = histogram(&[("Large", 9000), ("Shrunk", 50), ("Steady", 70), ("Gone", 1)]);
    let after = histogram(&[
        ("Large", 9002),
        ("Shrunk", 10),
        ("Steady", 70),
        ("New", 30),
        ("jdk.internal.vm.FillerObject", 99),
    ]);
    let text = table(&before, &after, 5.0).unwrap();
    let rows: Vec<Vec<&str>> = text.lines().skip(4).map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(
        rows,
        [["+480", "B", "+30", "480", "B", "30", "New"], ["+32", "B", "+2", "141", "KiB", "9002", "Large"]]
    );
    assert!(text.contains("(-144 B)"), "{text}");
    assert!(table(&after, &after, 5.0).unwrap().ends_with("No class grew.\n"));
}
