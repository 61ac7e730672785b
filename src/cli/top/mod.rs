//! `jvmtap top`: a live view on a terminal, or one plain reading anywhere else.

mod screen;

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use crate::clock;
use crate::config::Settings;
use crate::model::overview::{self, Overview};
use crate::model::status::Status;
use crate::model::{Nanos, SECOND};
use crate::observer::{Fleet, Mode, Supervisor};
use crate::stop::Stop;

const RECENT: Nanos = 10 * SECOND;
const REDRAW: Duration = Duration::from_millis(500);
const PLAIN_READING: Duration = Duration::from_millis(2500);
const HEADINGS: [&str; 11] = ["PID", "GC SHARE", "CORES", "GC", "JIT", "VM", "APP", "PAUSED", "PAUSES", "HEAP", "JVM"];
const WIDTHS: [u16; 10] = [7, 8, 6, 6, 6, 6, 6, 6, 14, 17];

pub fn run(mut settings: Settings) -> anyhow::Result<()> {
    // Attaching leaves an agent running, which a look at all JVMs should not do.
    if !settings.selection().is_explicit() {
        settings.mode = Mode::Passive;
    }
    settings.interval = settings.interval.min(Duration::from_secs(1));
    settings.jmx_interval = settings.jmx_interval.min(Duration::from_secs(5));
    let (fleet, stop, advice) = (Arc::<Fleet>::default(), Stop::on_signals()?, settings.selection().advice());
    let supervisor = Supervisor::start(fleet.clone(), settings.selection(), settings.observer_options(None))?;
    let outcome = if std::io::stdout().is_terminal() {
        let outcome = ratatui::try_init().and_then(|mut terminal| interact(&mut terminal, &fleet, &stop, &advice));
        ratatui::restore();
        outcome.map_err(Into::into)
    } else {
        print_once(&fleet, &stop, &advice)
    };
    supervisor.shut_down();
    outcome
}

fn cells(jvm: &Overview) -> [String; 11] {
    let [gc, jit, vm, application] = jvm.component_cores();
    let identity = &jvm.jvm.identity;
    [
        identity.pid.to_string(),
        jvm.gc_share(),
        jvm.cores(),
        gc,
        jit,
        vm,
        application,
        jvm.paused(),
        jvm.pauses(),
        jvm.heap(),
        identity.name.to_string(),
    ]
}

/// Notices, and each distinct problem with the sources that it affects.
fn remarks(jvm: &Overview) -> Vec<String> {
    let problems = jvm.jvm.problems().into_iter().map(|(sources, problem)| format!("{sources}: {problem}"));
    jvm.notices().into_iter().chain(problems).collect()
}

fn interact(terminal: &mut DefaultTerminal, fleet: &Fleet, stop: &Stop, advice: &str) -> std::io::Result<()> {
    let mut chosen_pid = None;
    while !stop.is_set() {
        let jvms = fleet.overviews(RECENT, 1);
        let chosen = jvms.iter().position(|jvm| Some(jvm.jvm.identity.pid) == chosen_pid).unwrap_or(0);
        terminal.draw(|frame| screen::draw(frame, &jvms, chosen, advice))?;
        let Some(Event::Key(key)) = event::poll(REDRAW)?.then(event::read).transpose()? else { continue };
        let place = match key.code {
            KeyCode::Char('q') | KeyCode::Esc => break,
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => break,
            KeyCode::Down | KeyCode::Char('j') => chosen + 1,
            KeyCode::Up | KeyCode::Char('k') => chosen.saturating_sub(1),
            _ => chosen,
        };
        chosen_pid = jvms.get(place).map(|jvm| jvm.jvm.identity.pid).or(chosen_pid);
    }
    Ok(())
}

fn print_once(fleet: &Fleet, stop: &Stop, advice: &str) -> anyhow::Result<()> {
    let attaching = || {
        fleet
            .snapshots()
            .iter()
            .any(|jvm| jvm.sources.values().filter_map(Status::problem).any(|problem| problem.reason.is_passing()))
    };
    let give_up_at = clock::now() + 15 * SECOND;
    if stop.sleep(REDRAW) && attaching() {
        eprintln!("Waiting up to 15 s to attach.");
    }
    while stop.sleep(REDRAW) && attaching() && clock::now() < give_up_at {}
    stop.sleep(PLAIN_READING);
    let jvms = fleet.overviews(clock::nanos(PLAIN_READING), 1);
    ensure!(!jvms.is_empty(), "no JVM found. {advice}");

    let line = |cells: [String; 11]| {
        let widths = WIDTHS.into_iter().chain([0]).map(usize::from);
        cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>width$}")).collect::<Vec<_>>().join(" ")
    };
    let mut out = std::io::stdout().lock();
    writeln!(out, "CPU in cores, over the last {PLAIN_READING:?}")?;
    writeln!(out, "{}", line(HEADINGS.map(str::to_owned)))?;
    jvms.iter().try_for_each(|jvm| writeln!(out, "{}", line(cells(jvm))))?;
    for jvm in &jvms {
        writeln!(out, "\n{} (pid {})", jvm.jvm.identity.name, jvm.jvm.identity.pid)?;
        for (heading, busiest) in [("pools", &jvm.pools), ("threads", &jvm.threads)] {
            writeln!(out, "  busiest {heading} of the last second, in cores")?;
            busiest
                .iter()
                .take(8)
                .try_for_each(|(name, cores)| writeln!(out, "    {}  {name}", overview::cores(Some(*cores))))?;
        }
        remarks(jvm).iter().try_for_each(|remark| writeln!(out, "  {remark}"))?;
    }
    Ok(())
}
