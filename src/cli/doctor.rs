//! `jvmtap doctor`: which sources would work for each JVM. It only reads; no JVM is signalled or connected to.

use std::io::Write;

use anyhow::ensure;

use crate::config::Settings;
use crate::discovery::target::Target;
use crate::discovery::tasks::Tasks;
use crate::discovery::{Discovered, Scanner};
use crate::model::pauses::kinds;
use crate::model::status::{Problem, Reason, Source};
use crate::observer::{Options, link};
use crate::source::attach;
use crate::source::kernel::Cgroup;
use crate::source::perfdata::CountersFile;

/// What works, in a few words, or why it does not.
type Verdict = Result<&'static str, Problem>;

pub fn run(settings: &Settings) -> anyhow::Result<()> {
    let jvms = Scanner::new(settings.selection()).scan(|_| false);
    ensure!(!jvms.is_empty(), "no JVM found. {}", settings.selection().advice());
    let mut options = settings.observer_options(None);
    options.java_home = options.java_home.and_then(|home| home.try_out().map(|()| home));

    let mut out = std::io::stdout().lock();
    for Discovered { target, identity } in jvms {
        let version = CountersFile::open(&target).ok().and_then(|file| file.runtime());
        let version = version.map(|runtime| format!(", Java {}", runtime.version)).unwrap_or_default();
        writeln!(out, "{} (pid {}, uid {}{version})", identity.name, identity.pid, target.uid)?;
        for (source, verdict) in examine(&target, &options) {
            match verdict {
                Ok(what) => writeln!(out, "  {source:<9} ok    {what}")?,
                Err(problem) => writeln!(
                    out,
                    "  {source:<9} no    {}\n{:<18}remedy: {}",
                    problem.cause(),
                    "",
                    problem.reason.remedy()
                )?,
            }
        }
        writeln!(out)?;
    }
    Ok(())
}

fn examine(target: &Target, options: &Options) -> [(&'static str, Verdict); 5] {
    let permitted = link::permitted(target, options).map(drop);
    let attach = permitted.clone().and_then(|()| attach::foresee(target));
    let running = link::published_address(target).is_some();
    let jmx = permitted.and_then(|()| link::offers_jmx(target)).and_then(|()| match running {
        true => attach::may_ask(target)
            .map(|()| "the management agent is running already, and is polled if the heap has room"),
        false => attach
            .clone()
            .and_then(|_| attach::may_start_agent(target))
            .map(|()| "attaching will start the management agent, if the heap has room for it"),
    });
    let clocks = Tasks::open(&target.process).and_then(|tasks| tasks.clock(target.process.pid));
    let kernel =
        clocks.map_err(|error| Reason::NoClocks.because(error)).and_then(|_| match (target.vm_thread, &attach) {
            (Some(_), _) => Ok("GC CPU and thread CPU"),
            (None, Ok(_)) => Ok("thread CPU, and GC CPU once a thread dump has named the threads"),
            (None, Err(_)) => Err(Reason::ThreadsUnnamed.into()),
        });
    let counters = CountersFile::open(target).and_then(|mut file| file.read()).map(|counters| {
        match kinds::pause_counters(&counters) {
            Some(_) => "pauses and safepoints",
            None => "safepoints; this collector's pauses are not in the file",
        }
    });
    let cgroup = match (Cgroup::default().read(&target.process).throttled, &target.mapped) {
        (Some(_), _) => Ok("CPU limit and throttling"),
        (None, Some(_)) => Ok("no CPU controller is visible, so there is no throttling to show"),
        (None, None) => Err(Reason::PermissionDenied.into()),
    };
    let attach =
        attach.map(|listening| if listening { "its socket is open" } else { "one SIGQUIT will open its socket" });
    [
        (Source::Kernel.name(), kernel),
        ("cgroup", cgroup),
        (Source::Perfdata.name(), counters),
        (Source::Attach.name(), attach),
        (Source::Jmx.name(), jmx),
    ]
}
