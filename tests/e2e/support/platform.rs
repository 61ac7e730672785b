//! What a JVM's own platform beans say, through tests/java/Platform.java.

use super::Jvm;

/// A line of a report: a heap, pool, collector or pool of buffers, or a thread under its state.
#[derive(Debug)]
pub struct Bean {
    pub kind: String,
    pub name: String,
    pub figures: Vec<f64>,
}

/// `command` is `report-memory` or `report-threads`.
pub fn report(jvm: &mut Jvm, command: &str) -> Vec<Bean> {
    let start = format!("{}\t", jvm.send(command)[0]);
    let bean = |line: &str| {
        let words: Vec<_> = line.split('\t').collect();
        let name = percent_encoding::percent_decode_str(words[1]).decode_utf8().unwrap().into();
        Bean { kind: words[0].into(), name, figures: words[2..].iter().map(|word| word.parse().unwrap()).collect() }
    };
    jvm.process.stdout().lines().filter_map(|line| line.strip_prefix(&start)).map(bean).collect()
}
