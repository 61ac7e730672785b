//! The `gc` label of each pause in the log, so that the histogram's series are the same from every source.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collector {
    Serial,
    Parallel,
    Cms,
    G1,
    Z,
    GenerationalZ,
    Shenandoah,
}

/// From this release ZGC is generational unless a flag says otherwise.
const GENERATIONAL_Z_SINCE: u32 = 23;

impl Collector {
    /// From the output of `VM.flags`, which has the JVM's own choices too, and of `VM.version`.
    pub fn of(flags: &str, version: &str) -> Option<Self> {
        let has = |flag: &str| flags.split_whitespace().any(|given| given.strip_prefix("-XX:") == Some(flag));
        let release =
            version.lines().find_map(|line| line.strip_prefix("JDK ")?.split('.').next()?.parse::<u32>().ok());
        let is_generational =
            has("+ZGenerational") || (release >= Some(GENERATIONAL_Z_SINCE) && !has("-ZGenerational"));
        let by_flag = [
            ("+UseSerialGC", Self::Serial),
            ("+UseParallelGC", Self::Parallel),
            ("+UseConcMarkSweepGC", Self::Cms),
            ("+UseG1GC", Self::G1),
            ("+UseZGC", if is_generational { Self::GenerationalZ } else { Self::Z }),
            ("+UseShenandoahGC", Self::Shenandoah),
        ];
        by_flag.into_iter().find_map(|(flag, collector)| has(flag).then_some(collector))
    }

    /// Its labels: for young pauses, for full or major ones, and for those of a concurrent cycle. Where it has fewer,
    /// the last stands for the rest.
    pub fn labels(self) -> &'static [&'static str] {
        match self {
            Self::Serial => &["Copy", "MarkSweepCompact"],
            Self::Parallel => &["PS Scavenge", "PS MarkSweep"],
            Self::Cms => &["ParNew", "CMS Pauses", "CMS Mark Pauses"],
            Self::G1 => &["G1 Young Generation", "G1 Old Generation", "G1 Concurrent GC"],
            Self::Z => &["ZGC Pauses"],
            Self::GenerationalZ => &["ZGC Minor Pauses", "ZGC Major Pauses"],
            Self::Shenandoah => &["Shenandoah Pauses"],
        }
    }

    /// `generation` is ZGC's letter before a pause's name, which is `y` in a minor collection.
    pub fn label(self, pause: &str, generation: Option<&str>) -> &'static str {
        let place = match pause {
            _ if generation == Some("y") => 0,
            "Pause Young" => 0,
            "Pause Full" => 1,
            _ => 2,
        };
        let labels = self.labels();
        labels[place.min(labels.len() - 1)]
    }
}

#[test]
fn zgcs_pauses_are_labelled_by_its_kind() {
    let labels = |flags: &str, release: u32| {
        let collector = Collector::of(flags, &format!("OpenJDK 64-Bit Server VM\nJDK {release}.0.2\n")).unwrap();
        ["y", "Y"].map(|generation| collector.label("Pause Mark End", Some(generation)))
    };
    assert_eq!(labels("-XX:+UseZGC", 21), ["ZGC Pauses"; 2]);
    assert_eq!(labels("-XX:+UseZGC -XX:+ZGenerational", 21), ["ZGC Minor Pauses", "ZGC Major Pauses"]);
    assert_eq!(labels("-XX:+UseZGC", 25), ["ZGC Minor Pauses", "ZGC Major Pauses"]);
}
