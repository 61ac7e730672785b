//! GC notifications, for JVMs whose counters file is missing or cannot tell pauses from cycles.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Figure, Session};
use crate::clock;
use crate::model::reading::{Collection, CollectorTotals};
use crate::model::status::Problem;
use crate::model::text::{Text, clean};
use crate::model::timeline::origin::Origin;
use crate::model::{MILLISECOND, Nanos};

const QUIET_TIME: Duration = Duration::from_millis(50);
const LATENESS: Duration = Duration::from_millis(100);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct RuntimeTimes {
    start_time: Figure,
    uptime: Figure,
}

#[derive(Deserialize)]
struct Reply {
    collections: Vec<(String, u64, Figure, Figure)>,
    lost: bool,
    more: bool,
}

pub struct Fetched {
    pub collections: Vec<Collection>,
    /// Some notifications never came, so only the collectors' totals can account for them.
    pub lost: bool,
    pub more: bool,
    /// No notification that is still to come is of a pause that began before this.
    pub complete_until: Option<Nanos>,
}

pub struct Subscription {
    /// The moment from which notifications count their milliseconds.
    origin: Origin,
    last_ids: HashMap<Text, u64>,
}

impl Subscription {
    pub fn start(session: &Session, beans: &[&str]) -> Result<Self, Problem> {
        let asked_at = clock::now();
        let times: RuntimeTimes = session.attributes("java.lang:type=Runtime", "StartTime,Uptime")?;
        session.call::<IgnoredAny>(&[&["subscribe"], beans].concat())?;
        // Both the start time and the notifications' times are cut to whole milliseconds, by a half on average.
        let by_wall_clock =
            clock::from_wall(times.start_time.millis_as_nanos().unwrap_or(0)).saturating_add(MILLISECOND);
        // Uptime counts from earlier in the JVM's start. It only bounds the error where the wall clock has stepped.
        let earliest = asked_at.saturating_sub(times.uptime.millis_as_nanos().unwrap_or(asked_at));
        Ok(Self { origin: Origin::new(Some(by_wall_clock), earliest), last_ids: HashMap::new() })
    }

    /// Notes that every collection in `totals` is accounted for.
    pub fn caught_up_to(&mut self, totals: &[CollectorTotals]) {
        self.last_ids = totals.iter().map(|totals| (totals.name.clone(), totals.count)).collect();
    }

    /// Returns as soon as there is a notification, or after `timeout`.
    pub fn fetch(&mut self, session: &Session, timeout: Duration) -> Result<Fetched, Problem> {
        let asked_at = clock::now();
        let Reply { collections, mut lost, more } = session.call(&["collections", &timeout.as_millis().to_string()])?;
        let newest = collections.iter().filter_map(|(.., end)| end.millis_as_nanos()).max();
        let answered_at = clock::now();
        self.origin.was_told(newest.unwrap_or(0), answered_at);
        let placed = self.origin.wall_clock_holds();
        let place = |time: Figure| self.origin.get().checked_add(time.millis_as_nanos()?);
        let collection = |(name, id, start, end): (String, u64, Figure, Figure)| {
            Some(Collection { collector: clean(&name), id, start: place(start)?, end: place(end)?, placed })
        };
        let collections: Vec<Collection> = collections.into_iter().filter_map(collection).collect();
        for collection in &collections {
            if let Some(last) = self.last_ids.get_mut(&collection.collector) {
                lost |= collection.id > *last + 1;
                *last = collection.id.max(*last);
            }
        }
        // An answer that comes empty and on time shows that the JVM ran, and had nothing left to send.
        let on_time = (QUIET_TIME..timeout + LATENESS).contains(&Duration::from_nanos(answered_at - asked_at));
        let complete_until = match collections.iter().map(|collection| collection.end).max() {
            _ if lost => None,
            None if on_time => Some(asked_at),
            newest => newest,
        };
        Ok(Fetched { collections, lost, more, complete_until })
    }
}
