//! `jvmtap top`: a live view on a terminal, or one plain reading anywhere else.

mod screen;

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use super::logging;
use crate::attach::agent;
use crate::clock;
use crate::config::{Mode, Settings};
use crate::model::status::Status;
use crate::model::{Nanos, SECOND};
use crate::observer::{Fleet, Supervisor};
use crate::stop::Stop;
use crate::view::{self, Overview};

const RECENT: Nanos = 10 * SECOND;
const REDRAW: Duration = Duration::from_millis(500);
const PLAIN_READING: Duration = Duration::from_millis(2500);
const LONGEST_ATTACH: Duration = Duration::from_secs(15);
const PLAIN_ROWS: usize = 8;
const HEADINGS: [&str; 11] = ["PID", "GC SHARE", "CORES", "GC", "JIT", "VM", "APP", "PAUSED", "PAUSES", "HEAP", "JVM"];
const WIDTHS: [u16; 10] = [7, 8, 6, 6, 6, 6, 6, 6, 14, 17];

pub fn run(mut settings: Settings) -> anyhow::Result<()> {
    // Attaching loads an agent, which a look at all JVMs should not do.
    if !settings.selection().is_explicit() {
        settings.mode = Mode::Passive;
    }
    settings.interval = settings.interval.min(Duration::from_secs(1));
    settings.jmx_interval = settings.jmx_interval.min(Duration::from_secs(5));
    let (fleet, stop, advice) = (Arc::<Fleet>::default(), Stop::on_signals()?, settings.selection().advice());
    let supervisor = Supervisor::start(fleet.clone(), settings.selection(), None, settings.watch_options(None))?;
    let outcome = if std::io::stdout().is_terminal() {
        let outcome = ratatui::try_init().and_then(|mut terminal| interact(&mut terminal, &fleet, &stop, &advice));
        ratatui::restore();
        outcome.map_err(Into::into)
    } else {
        print_once(&fleet, &stop, &advice)
    };
    // The terminal is free again, for a warning about an agent that has to be left.
    logging::start_for_person();
    supervisor.shut_down();
    agent::release_all();
    outcome
}

fn cells(jvm: &Overview) -> [String; 11] {
    let [gc, jit, vm, application] = jvm.component_cores();
    [
        jvm.pid(),
        jvm.gc_share(),
        jvm.cores(),
        gc,
        jit,
        vm,
        application,
        jvm.paused(),
        jvm.pauses(),
        jvm.heap(),
        jvm.jvm.identity.name.to_string(),
    ]
}

/// Notices, and each distinct problem with the sources that it affects.
fn remarks(jvm: &Overview) -> Vec<String> {
    let problems = jvm.problems().into_iter().map(|(sources, problem)| format!("{sources}: {problem}"));
    jvm.notices().into_iter().chain(problems).collect()
}

fn interact(terminal: &mut DefaultTerminal, fleet: &Fleet, stop: &Stop, advice: &str) -> std::io::Result<()> {
    let mut chosen_id = None;
    while !stop.is_set() {
        let jvms = Overview::of_all(fleet, RECENT, 1);
        let chosen = jvms.iter().position(|jvm| Some(jvm.jvm.identity.id) == chosen_id).unwrap_or(0);
        terminal.draw(|frame| screen::draw(frame, &jvms, chosen, advice))?;
        let Some(Event::Key(key)) = event::poll(REDRAW)?.then(event::read).transpose()? else { continue };
        let place = match key.code {
            KeyCode::Char('q') | KeyCode::Esc => break,
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => break,
            KeyCode::Down | KeyCode::Char('j') => chosen + 1,
            KeyCode::Up | KeyCode::Char('k') => chosen.saturating_sub(1),
            _ => chosen,
        };
        chosen_id = jvms.get(place).map(|jvm| jvm.jvm.identity.id).or(chosen_id);
    }
    Ok(())
}

fn print_once(fleet: &Fleet, stop: &Stop, advice: &str) -> anyhow::Result<()> {
    let is_attaching = || fleet.snapshots().iter().any(|jvm| jvm.sources.values().any(Status::is_starting));
    let give_up_at = clock::now() + clock::nanos(LONGEST_ATTACH);
    stop.sleep(REDRAW);
    if is_attaching() {
        eprintln!("Waiting up to {} s to attach.", LONGEST_ATTACH.as_secs());
    }
    while is_attaching() && clock::now() < give_up_at && !stop.is_set() {
        stop.sleep(REDRAW);
    }
    stop.sleep(PLAIN_READING);
    let jvms = Overview::of_all(fleet, clock::nanos(PLAIN_READING), 1);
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
        writeln!(out, "\n{} (pid {})", jvm.jvm.identity.name, jvm.pid())?;
        for (heading, busiest) in [("pools", jvm.pools()), ("threads", jvm.threads())] {
            writeln!(out, "  busiest {heading} of the last second, in cores")?;
            busiest
                .iter()
                .take(PLAIN_ROWS)
                .try_for_each(|(name, cores)| writeln!(out, "    {}  {name}", view::cores(Some(*cores))))?;
        }
        remarks(jvm).iter().try_for_each(|remark| writeln!(out, "  {remark}"))?;
    }
    Ok(())
}
