//! The report of `jvmtap run`. Users store its JSON, so within a format version fields are only ever added.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::model::components::Components;
use crate::model::snapshot::Snapshot;
use crate::model::{Nanos, seconds};
use crate::text::Text;
use crate::view::mebibytes;

const FORMAT_VERSION: u32 = 1;

/// What the kernel counted for the command and all that it waited for.
#[derive(Clone, Copy)]
pub struct Usage {
    pub wall: Nanos,
    pub cpu: Nanos,
    pub peak_resident_bytes: u64,
}

#[derive(Serialize)]
struct Part {
    seconds: f64,
    share: f64,
    average_cores: f64,
}

#[derive(Serialize)]
struct Cpu {
    total: Option<Part>,
    gc: Option<Part>,
    jit: Option<Part>,
    vm: Option<Part>,
    application: Option<Part>,
}

#[derive(Serialize)]
struct Pauses {
    count: u64,
    seconds: f64,
    complete: bool,
}

#[derive(Serialize)]
struct Jvm {
    name: Text,
    version: Option<Text>,
}

#[derive(Serialize)]
pub struct Report {
    format_version: u32,
    /// Without its arguments, which may hold secrets.
    program: Text,
    exit_code: u8,
    wall_seconds: f64,
    peak_resident_bytes: u64,
    cpu: Cpu,
    pauses: Option<Pauses>,
    jvms: Vec<Jvm>,
}

impl Report {
    pub fn new(program: Text, exit_code: u8, usage: Usage, jvms: &[Arc<Snapshot>]) -> Self {
        // The kernel's figure lacks a JVM that the command left running or did not wait for.
        let total = usage.cpu.max(jvms.iter().filter_map(|jvm| jvm.process_cpu).sum());
        let part = |cpu: Nanos| Part {
            seconds: seconds(cpu),
            share: cpu as f64 / total.max(1) as f64,
            average_cores: cpu as f64 / usage.wall as f64,
        };
        let of_all = |figure: &dyn Fn(&Snapshot) -> Option<u64>| {
            jvms.iter().map(|jvm| figure(jvm)).sum::<Option<u64>>().filter(|_| !jvms.is_empty())
        };
        let component = |pick: fn(Components) -> Nanos| of_all(&|jvm| jvm.components.map(pick));
        let runtime = component(|parts| parts.gc + parts.jit + parts.vm);
        let pauses = of_all(&|jvm| Some(jvm.pause_totals()?.0)).zip(of_all(&|jvm| Some(jvm.pause_totals()?.1)));
        let version = |jvm: &Snapshot| jvm.runtime.as_ref().map(|runtime| runtime.version.clone());
        Self {
            format_version: FORMAT_VERSION,
            program,
            exit_code,
            wall_seconds: seconds(usage.wall),
            peak_resident_bytes: usage.peak_resident_bytes,
            cpu: Cpu {
                total: Some(part(total)),
                gc: component(|parts| parts.gc).map(part),
                jit: component(|parts| parts.jit).map(part),
                vm: component(|parts| parts.vm).map(part),
                application: runtime.map(|runtime| part(total.saturating_sub(runtime))),
            },
            pauses: pauses.map(|(count, time)| Pauses {
                count,
                seconds: seconds(time),
                complete: jvms.iter().all(|jvm| !jvm.pauses_incomplete),
            }),
            jvms: jvms.iter().map(|jvm| Jvm { name: jvm.identity.name.clone(), version: version(jvm) }).collect(),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Cpu { total, gc, jit, vm, application } = &self.cpu;
        writeln!(
            f,
            "\njvmtap: {} ran for {:.2} s and ended with status {}",
            self.program, self.wall_seconds, self.exit_code
        )?;
        writeln!(f, "  {:<12} {:>9} {:>7} {:>14}", "CPU", "seconds", "share", "average cores")?;
        for (name, part) in [("total", total), ("GC", gc), ("JIT", jit), ("VM", vm), ("application", application)] {
            if let Some(Part { seconds, share, average_cores }) = part {
                writeln!(f, "  {name:<12} {seconds:>9.2} {:>6.1}% {average_cores:>14.2}", share * 100.0)?;
            }
        }
        match (gc, self.jvms.is_empty()) {
            (Some(_), _) => {}
            (None, true) => writeln!(f, "  No HotSpot JVM ran for long enough to be seen, so the CPU is not split.")?,
            (None, false) => writeln!(
                f,
                "  The JVM's threads could not be told apart, so the CPU is not split; see `jvmtap doctor`."
            )?,
        }
        match &self.pauses {
            Some(Pauses { count, seconds, complete }) => {
                let caveat = if *complete { "" } else { "; this JVM does not report them all" };
                writeln!(f, "  pauses       {count}, {seconds:.3} s in all{caveat}")?;
            }
            None if self.jvms.is_empty() => {}
            None => writeln!(
                f,
                "  pauses       unknown: the JVM's counters cannot be read, or its collector's pauses are not in them"
            )?,
        }
        writeln!(f, "  peak memory  {} resident", mebibytes(self.peak_resident_bytes))
    }
}
