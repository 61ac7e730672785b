//! What is known of one kernel thread: its name, its pool, and how much of its CPU has been counted.

use super::name_parts::trim_separators;
use super::naming::{Habits, SteadyName};
use super::role::Role;
use crate::model::{JavaId, Nanos, SECOND};
use crate::text::{Text, clean};

/// The steady part of a name shows by its third form, so no more pools than this were mistaken.
const MAX_FORMER_POOLS: usize = 3;
/// How long the CPU of a thread with no word in its name waits for a better name.
const LONGEST_WAIT_FOR_WORDS: Nanos = 60 * SECOND;

/// Where a task's name came from.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    /// A kernel name seen once: the thread may still carry its creator's.
    Fresh,
    Kernel,
    Dump,
    Java(JavaId),
}

impl Naming {
    pub fn is_kernels(self) -> bool {
        matches!(self, Self::Fresh | Self::Kernel)
    }
}

/// One kernel thread.
pub struct Task {
    pub name: Text,
    pub pool: Text,
    pub naming: Naming,
    /// Whether the name is one that JMX could improve on.
    pub vague: bool,
    pub role: Role,
    pub cpu: Nanos,
    /// How much of `cpu` a pool has been given, or is to be left out.
    credited: Nanos,
    /// What it had used when jvmtap came. `None` if it started later.
    pub past: Option<Nanos>,
    /// The clock when the busiest threads of a window were last taken.
    pub at_window: Nanos,
    pub first_seen: Nanos,
    /// Its kernel names, from when it is known to have named itself.
    kernel_names: Option<SteadyName>,
    /// The last pools that it has left by renaming itself.
    former_pools: Vec<Text>,
}

impl Task {
    pub fn new(past: Option<Nanos>, now: Nanos) -> Self {
        Self {
            name: Text::default(),
            pool: "*".into(),
            naming: Naming::Fresh,
            vague: true,
            role: Role::Application,
            cpu: 0,
            credited: past.unwrap_or(0),
            past,
            at_window: 0,
            first_seen: now,
            kernel_names: None,
            former_pools: Vec::new(),
        }
    }

    /// Takes the kernel's name, and returns the steady part of those so far.
    pub fn steady_kernel_name(&mut self, name: &str, habits: &mut Habits) -> Text {
        let name = clean(name);
        let mut names = self.kernel_names.take().unwrap_or_else(|| SteadyName::new(name.clone(), habits));
        names.observe(name, habits);
        let shown = names.shown();
        self.kernel_names = Some(names).filter(|_| self.naming != Naming::Fresh);
        shown
    }

    /// Moves a thread that has renamed itself to `pool`. Returns its former pools that were `pool` with a request.
    pub fn move_to(&mut self, pool: Text) -> Vec<Text> {
        if pool == self.pool {
            return Vec::new();
        }
        if self.former_pools.len() == MAX_FORMER_POOLS {
            self.former_pools.remove(0);
        }
        self.former_pools.push(std::mem::replace(&mut self.pool, pool));
        let steady_parts = || self.pool.split('*').map(trim_separators);
        let adds_a_request = |former: &mut Text| {
            let has_more_words = former.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).count() > 1;
            has_more_words && *former != self.pool && steady_parts().all(|part| former.contains(part))
        };
        self.former_pools.extract_if(.., adds_a_request).collect()
    }

    /// Whether its name is only numbers and ids, and may yet turn out to have been a request.
    pub fn awaits_words(&self, now: Nanos) -> bool {
        now < self.first_seen + LONGEST_WAIT_FOR_WORDS && !self.pool.contains(char::is_alphabetic)
    }

    pub fn uncredited(&self) -> Nanos {
        self.cpu - self.credited
    }

    /// The CPU that its pool has yet to be given.
    pub fn take_uncredited(&mut self) -> Nanos {
        let mut amount = self.uncredited();
        self.credited = self.cpu;
        if let Some(past) = self.past.as_mut().filter(|_| self.role.is_permanent()) {
            amount += std::mem::take(past);
        }
        amount
    }
}
