//! The application's MBeans as a source, under jmx_exporter's rules. It has a session and a thread of its own, so that
//! no bean can hold up the JVM's own figures.

mod file;
mod reader;

use std::sync::Arc;

pub use self::file::{RuleFile, RuleFileSetting};
use self::reader::Reader;
use super::session::{LONGEST_IDLE, Session};
use crate::clock;
use crate::model::fact::{Effect, Fact, Report};
use crate::model::mbeans::{MBeanReading, Reloads};
use crate::model::needs::Needs;
use crate::model::{MILLISECOND, Nanos, SECOND};
use crate::problem::{Problem, Reason};
use crate::rule_file::Rules;
use crate::source::interface::{ActiveSource, Reporter};

/// How long a reading outlasts the time at which the next should have ended. Getters that hang can take this long.
const GRACE: Nanos = 30 * SECOND;
/// Time between looks at a heap that is nearly full, and how long that may last before it is reported.
const HOLD_PACE: Nanos = 500 * MILLISECOND;
const LONGEST_QUIET_HOLD: Nanos = 3 * SECOND;

#[derive(Clone, Default)]
pub struct MBeanOptions {
    pub files: Vec<Arc<RuleFile>>,
    pub interval: Nanos,
}

/// Opens a session with the JVM.
pub type Connect = Box<dyn Fn() -> Result<Session, Problem> + Send>;

pub struct MBeanSource {
    file: Arc<RuleFile>,
    interval: Nanos,
    connect: Connect,
    /// The time from which `startDelaySeconds` counts.
    started: Nanos,
    session: Option<Session>,
    reader: Reader,
    next_reading: Nanos,
    /// Since when the heap has been nearly full.
    held_since: Option<Nanos>,
}

impl MBeanSource {
    pub fn new(file: Arc<RuleFile>, interval: Nanos, connect: Connect, started: Nanos) -> Self {
        Self {
            file,
            interval,
            connect,
            started,
            session: None,
            reader: Reader::new(),
            next_reading: 0,
            held_since: None,
        }
    }

    fn read(&mut self, rules: &Arc<Rules>, reloads: Reloads, report: Reporter<'_>) -> Result<(), Problem> {
        self.session.take_if(|session| session.idle_for() > LONGEST_IDLE);
        let session = match &self.session {
            Some(session) => session,
            None => {
                let session = (self.connect)()?;
                // The thread that serves it may have served others before.
                session.take_cost()?;
                self.session.insert(session)
            }
        };
        let reading = MBeanReading { reloads, ..self.reader.read(session, rules)? };
        let effects = vec![Effect::SpentOnMBeans(session.take_cost()?)];
        // Readings keep their pace, but a slow one is followed by as long a rest.
        let began = clock::now() - reading.duration;
        self.next_reading = began + self.interval.max(2 * reading.duration);
        let expires_at = self.next_reading + reading.duration + GRACE;
        report(Report { effects, ..Report::up(vec![Fact::MBeans(reading.into())], expires_at) });
        Ok(())
    }
}

impl ActiveSource for MBeanSource {
    fn step(&mut self, _: &Needs, report: Reporter<'_>) -> Result<Nanos, Problem> {
        let now = clock::now();
        if now < self.next_reading && !self.reader.is_under_way() {
            return Ok(self.next_reading);
        }
        let (rules, reloads) = self.file.current();
        if now < self.started + rules.start_delay {
            return Err(Reason::StartDelay.into());
        }
        match self.read(&rules, reloads, report) {
            Ok(()) => {
                self.held_since = None;
                Ok(self.next_reading)
            }
            // The session stays open, since closing it would run Java code in the full heap.
            Err(problem) if problem.reason == Reason::HeapFull => {
                if now >= *self.held_since.get_or_insert(now) + LONGEST_QUIET_HOLD {
                    self.reader.abandon();
                    report(Report::down(problem));
                }
                Ok(now + HOLD_PACE)
            }
            Err(problem) => {
                self.reader.abandon();
                self.session = None;
                Err(problem)
            }
        }
    }
}
