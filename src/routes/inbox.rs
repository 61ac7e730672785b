//! Where the relay leaves one JVM's requests, and the bounded table of their routes' names.

use std::collections::HashMap;

use crate::model::routes::{Request, RouteId};
use crate::model::threads::pools::{OTHER, UNATTRIBUTED};
use crate::model::{Nanos, SECOND};
use crate::text::{Text, clean};

pub const MAX_ROUTES: usize = 100;
/// The route of requests whose name found no free slot.
pub const OTHER_ID: RouteId = MAX_ROUTES as RouteId;
/// The most requests that wait to be charged. More are counted, and not measured.
pub const MAX_WAITING: usize = 200_000;
/// A full table gives a route's slot to another after this long without a request. By then none of its requests waits.
const IDLE_AFTER: Nanos = 300 * SECOND;

#[derive(Default)]
pub struct Inbox {
    ids: HashMap<Text, RouteId>,
    /// By id: the name, and when it was last used.
    slots: Vec<(Text, Nanos)>,
    /// No slot is idle before this.
    next_idle: Nanos,
    has_other: bool,
    arrivals: Arrivals,
}

#[derive(Default)]
pub struct Arrivals {
    /// The ids that have got a name.
    pub(super) names: HashMap<RouteId, Text>,
    pub(super) requests: Vec<Request>,
    /// By id, the requests that found `requests` full.
    pub(super) overflow: HashMap<RouteId, u64>,
}

impl Inbox {
    pub fn id_of(&mut self, route: &str, now: Nanos) -> RouteId {
        let id = self.ids.get(route).copied().or_else(|| self.find_or_add(clean(route), now));
        let Some(id) = id else {
            if !self.has_other {
                self.has_other = true;
                self.arrivals.names.insert(OTHER_ID, OTHER.into());
            }
            return OTHER_ID;
        };
        self.slots[usize::from(id)].1 = now;
        id
    }

    pub fn add(&mut self, requests: &[Request]) {
        let (fitting, rest) = requests.split_at(requests.len().min(MAX_WAITING - self.arrivals.requests.len()));
        self.arrivals.requests.extend_from_slice(fitting);
        rest.iter().for_each(|request| *self.arrivals.overflow.entry(request.route).or_default() += 1);
    }

    pub fn take(&mut self) -> Arrivals {
        std::mem::take(&mut self.arrivals)
    }

    fn find_or_add(&mut self, name: Text, now: Nanos) -> Option<RouteId> {
        if ["", OTHER, UNATTRIBUTED].contains(&&*name) {
            return None;
        }
        if let Some(&id) = self.ids.get(&name) {
            return Some(id);
        }
        let slot = self.free_slot(now)?;
        self.slots[slot].0 = name.clone();
        self.ids.insert(name.clone(), slot as RouteId);
        self.arrivals.names.insert(slot as RouteId, name);
        Some(slot as RouteId)
    }

    fn free_slot(&mut self, now: Nanos) -> Option<usize> {
        if self.slots.len() < MAX_ROUTES {
            self.slots.push((Text::default(), now));
            return Some(self.slots.len() - 1);
        }
        if now < self.next_idle {
            return None;
        }
        let (slot, (name, used_at)) = self.slots.iter().enumerate().min_by_key(|(_, (_, used_at))| used_at)?;
        self.next_idle = used_at + IDLE_AFTER;
        if now < self.next_idle {
            return None;
        }
        self.ids.remove(name);
        Some(slot)
    }
}

#[test]
fn names_are_bounded_and_an_idle_one_makes_way() {
    let mut inbox = Inbox::default();
    let ids = Vec::from_iter((0..10_000).map(|number| inbox.id_of(&format!("job {number}"), SECOND)));
    assert_eq!((ids[99], ids[100], ids[9_999], inbox.take().names.len()), (99, OTHER_ID, OTHER_ID, MAX_ROUTES + 1));
    assert_eq!([inbox.id_of("job 0", IDLE_AFTER), inbox.id_of("GET /cart", IDLE_AFTER)], [0, OTHER_ID]);
    assert_eq!(
        ["GET /cart", "job 0", UNATTRIBUTED].map(|name| inbox.id_of(name, IDLE_AFTER + SECOND)),
        [1, 0, OTHER_ID]
    );

    let long = format!("\x1b{}", "x".repeat(500));
    assert_eq!([inbox.id_of(&long, IDLE_AFTER + SECOND), inbox.id_of(&long, IDLE_AFTER + SECOND)], [2, 2]);
    assert_eq!(inbox.take().names[&2], clean(&long));
}
