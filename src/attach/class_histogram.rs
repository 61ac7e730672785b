//! The live objects in a JVM's heap by class, as `jmap -histo:live` gives them.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};

use crate::model::class_name;
use crate::text::{Text, clean};

/// A class's name has at most 65,535 bytes.
const MAX_LINE_BYTES: u64 = 1 << 17;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Objects {
    pub count: u64,
    pub bytes: u64,
}

/// Classes of one name from several loaders count as one.
pub type ClassHistogram = HashMap<Text, Objects>;

/// Fails unless the last line is there: a class that was cut off would seem to have grown from nothing.
pub fn parse(mut output: impl BufRead) -> io::Result<ClassHistogram> {
    let (mut histogram, mut first_line) = (ClassHistogram::new(), None);
    loop {
        let mut bytes = Vec::new();
        if output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? == 0 {
            let beginning = first_line.unwrap_or_default();
            return Err(io::Error::other(format!("the JVM gave no whole histogram; it began: {beginning}")));
        }
        let line = String::from_utf8_lossy(&bytes);
        if let Some((class, objects)) = row(&line) {
            let sum = histogram.entry(class).or_default();
            sum.count = sum.count.saturating_add(objects.count);
            sum.bytes = sum.bytes.saturating_add(objects.bytes);
        } else if line.starts_with("Total ") {
            return Ok(histogram);
        } else if line.starts_with("WARNING: Ran out of C-heap") {
            return Err(io::Error::other("the JVM lacked the native memory to count every class"));
        } else if first_line.is_none() && !line.trim().is_empty() {
            first_line = Some(clean(line.trim()));
        }
    }
}

/// Such as `   1:   7064   312120  [B (java.base@17)`.
fn row(line: &str) -> Option<(Text, Objects)> {
    let mut words = line.split_ascii_whitespace();
    words.next()?.strip_suffix(':')?.parse::<u32>().ok()?;
    let objects = Objects { count: words.next()?.parse().ok()?, bytes: words.next()?.parse().ok()? };
    Some((class_name::as_in_source(words.next()?), objects))
}

#[test]
fn adds_up_classes_of_one_name_and_refuses_a_part_of_a_histogram() {
    let rows =
        " num  #instances  #bytes  class name (module)\n---\n 1: 7 312 [B (java.base@17)\n 2: 2 48 a.B\n 3: 1 24 a.B\n";
    let histogram = parse(format!("{rows}Total 10 384\n").as_bytes()).unwrap();
    assert_eq!(histogram.len(), 2);
    assert_eq!(
        [histogram["byte[]"], histogram["a.B"]],
        [Objects { count: 7, bytes: 312 }, Objects { count: 3, bytes: 72 }]
    );
    assert!(parse(rows.as_bytes()).is_err());
    assert!(parse(format!("WARNING: Ran out of C-heap; undercounted\n{rows}Total 10 384\n").as_bytes()).is_err());
}
