//! `jvmtap stacks`: where a JVM's threads spend their CPU.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};

use super::pid::PidAndSettings;
use crate::attach::Attacher;
use crate::clock;
use crate::config::{self, Mode, Settings};
use crate::discovery::Discovered;
use crate::export::{flame, profile};
use crate::model::profile::Profile;
use crate::model::{MILLISECOND, Nanos, SECOND, seconds};
use crate::problem::{Problem, Reason};
use crate::source::jmx::{LocalPeer, Peer, Session, StackSampler, ThreadReader};
use crate::stop::Stop;
use crate::target::Target;
use crate::target::tasks::Tasks;

/// The mean time between samples, where their pauses allow.
const FASTEST_PACE: Nanos = 50 * MILLISECOND;
/// Time between polls for new threads, and what each may cost the target.
const POLL_PACE: Nanos = 2 * SECOND;
const POLL_ALLOWANCE: Nanos = 20 * MILLISECOND;
/// What the first poll may cost. Listing thousands of threads on JDK 8 costs more; later polls go on with the rest.
const FIRST_POLL_ALLOWANCE: Nanos = 2 * SECOND;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Ranked tables of methods and stacks
    Text,
    /// One line a stack, weighted in microseconds
    Folded,
    /// A flame graph
    Svg,
}

#[derive(Args)]
pub struct Arguments {
    /// How long to sample; Ctrl-C ends it early
    #[arg(long, value_name = "DUR", default_value = "10s", value_parser = config::interval)]
    duration: Duration,
    /// What to write to standard output
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    selected: PidAndSettings,
}

pub fn run(Arguments { duration, format, selected }: Arguments) -> anyhow::Result<()> {
    let (Discovered { target, identity }, settings) = selected.one_jvm()?;
    let process = target.process.pid;
    ensure!(settings.mode == Mode::Attach, "stacks cannot be taken in passive mode; use `--mode attach`");
    let stop = Stop::on_signals()?;
    let peer = wait_for_peer(&target, &settings, &stop);
    ensure!(!peer.is_heap_nearly_full(true), "cannot take stacks: {}", Reason::HeapFull.cause());
    let session = peer.connect(None).context("cannot take stacks")?;

    let (profile, sampler, elapsed) = collect(&target, &peer, &session, duration, &stop)?;
    // The agent need not wait for a slow reader of the output.
    drop((session, peer));
    let output = match format {
        Format::Text => profile::text(&profile)?,
        Format::Folded => profile::folded(&profile),
        Format::Svg => {
            flame::svg(&profile, &format!("CPU of {} (pid {process}) over {:.0} s", identity.name, seconds(elapsed)))
        }
    };
    std::io::stdout().write_all(output.as_bytes())?;
    if profile.stacks.is_empty() {
        eprintln!(
            "No Java thread was caught running. If the JVM is busy all the same, `jvmtap top {process}` shows with what."
        );
    } else if profile.total() < sampler.cpu_seen / 2 {
        eprintln!(
            "Most of the CPU was used in bursts that no sample caught, so this ranking may mislead. Try a longer --duration."
        );
    }
    eprintln!(
        "{} sample{} in {:.1} s caught {:.2} s of the Java threads' {:.2} s of CPU, and paused the JVM for {}{:.1} ms ({} of the time).",
        sampler.calls,
        if sampler.calls == 1 { "" } else { "s" },
        seconds(elapsed),
        seconds(profile.total()),
        seconds(sampler.cpu_seen),
        if sampler.pause_is_measured() { "" } else { "about " },
        seconds(sampler.paused) * 1e3,
        format_args!("{:.2}%", 100.0 * sampler.paused as f64 / elapsed as f64),
    );
    Ok(())
}

/// The JVM as a peer, once it is old enough to be attached to.
fn wait_for_peer(target: &Arc<Target>, settings: &Settings, stop: &Stop) -> LocalPeer {
    let attacher = Attacher::new(target.clone(), clock::nanos(settings.attach_delay), stop.clone(), drop);
    let wait = clock::until(attacher.old_enough_at);
    if !wait.is_zero() {
        eprintln!("Waiting {wait:.0?} for the JVM to be as old as --attach-delay.");
        stop.sleep(wait);
    }
    LocalPeer::new(Arc::new(attacher.reading_memory(settings.read_memory)), &settings.jmx_options())
}

fn collect(
    target: &Target,
    peer: &LocalPeer,
    session: &Session,
    duration: Duration,
    stop: &Stop,
) -> anyhow::Result<(Profile, StackSampler, Nanos)> {
    let tasks = Tasks::open(&target.process)?;
    let (mut threads, mut sampler, mut profile) =
        (ThreadReader::default(), StackSampler::new(target), Profile::default());
    threads.poll(session, &tasks, FIRST_POLL_ALLOWANCE)?;
    let progress =
        ProgressBar::new(duration.as_millis() as u64).with_style(ProgressStyle::with_template("{bar:40} {msg}")?);
    let (start, jitter) = (clock::now(), RandomState::new());
    let (end, mut next_poll) = (start + clock::nanos(duration), start + POLL_PACE);

    let mut step = |now: Nanos| -> Result<(), Problem> {
        if peer.is_heap_nearly_full(now >= next_poll) {
            progress.set_message("waiting for room in the heap");
            return Ok(());
        }
        if now >= next_poll {
            session.take_cost()?;
            threads.poll(session, &tasks, POLL_ALLOWANCE)?;
            next_poll = clock::now() + POLL_PACE;
        }
        if now >= sampler.earliest() {
            sampler.sample(session, &tasks, &threads.java)?.into_iter().for_each(|sample| profile.add(sample));
        }
        progress.set_position((now - start) / MILLISECOND);
        progress.set_message(format!("{} samples", sampler.calls));
        Ok(())
    };
    while clock::now() < end {
        if let Some(problem) = step(clock::now()).err().filter(|problem| problem.reason != Reason::HeapFull) {
            let cause = if target.has_ended() { "the JVM has exited".to_owned() } else { problem.to_string() };
            progress.suspend(|| eprintln!("Sampling ended early: {cause}"));
            break;
        }
        // An uneven pace cannot fall into step with the application's own timers.
        let pause = FASTEST_PACE / 2 + jitter.hash_one(clock::now()) % FASTEST_PACE;
        if !stop.sleep(clock::until(end.min(clock::now() + pause))) {
            break;
        }
    }
    progress.finish_and_clear();
    // A long pause may have put off the next sample past the end.
    sampler.read_clocks(&tasks, &threads.java);
    Ok((profile, sampler, clock::now() - start))
}
