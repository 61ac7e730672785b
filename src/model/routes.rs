//! Requests as the relay sees them, and what each route costs.

use super::timeline::track::Period;
use super::{JavaId, Nanos};
use crate::text::Text;

/// An index in a JVM's table of route names.
pub type RouteId = u8;

/// One local root span.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// On the monotonic clock.
    pub period: Period,
    /// The span's `thread.id`.
    pub thread: Option<JavaId>,
    pub route: RouteId,
}

/// Why a route's cost is not shown, and counts as `unattributed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Withheld {
    Starting,
    NoThreadId,
    ThreadsUnread,
    UntracedWork,
    Uncertain,
}

impl Withheld {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Starting => "Its first requests are being measured, which takes about half a minute.",
            Self::NoThreadId => "Its spans have no `thread.id`. The OpenTelemetry Java agent sets that by default.",
            Self::ThreadsUnread => {
                "Its threads could not be read: they are short-lived, the memory source is down, or the spans have wrong \
                times or come over 90 s after their start."
            }
            Self::UntracedWork => {
                "Its threads do too much work that has no span. If traces are sampled, trace every request on one \
                replica, or sample in the collector."
            }
            Self::Uncertain => {
                "Its cost cannot yet be told from that of the requests around it: it is rare, varies widely, or always \
                comes with another route."
            }
        }
    }
}

/// Bytes, seconds of CPU and seconds of GC CPU. `None` where a figure is withheld.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub bytes: Option<f64>,
    pub cpu: Option<f64>,
    pub gc_cpu: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct RouteCost {
    pub route: Text,
    /// `None` for `unattributed`.
    pub requests: Option<u64>,
    pub total: Cost,
    /// Over [`RouteReport::recent_length`], as is `per_second`.
    pub requests_per_second: Option<f64>,
    pub per_second: Cost,
    pub withheld: Option<Withheld>,
}

impl RouteCost {
    pub fn bytes_per_request(&self) -> Option<f64> {
        Some(self.per_second.bytes? / self.requests_per_second.filter(|&rate| rate > 0.0)?)
    }
}

#[derive(Clone, Debug, Default)]
pub struct RouteReport {
    /// Those that allocate most first, and `unattributed` last.
    pub routes: Vec<RouteCost>,
    pub recent_length: Nanos,
}

impl RouteReport {
    /// The route's share of the JVM's recent allocation.
    pub fn allocation_share(&self, route: &RouteCost) -> Option<f64> {
        let total: f64 = self.routes.iter().filter_map(|route| route.per_second.bytes).sum();
        Some(route.per_second.bytes.filter(|_| total > 0.0)? / total)
    }

    /// Of the routes whose cost is shown, the one that allocates most, and its share.
    pub fn top_allocator(&self) -> Option<(Text, f64)> {
        let top = self.routes.first().filter(|top| top.requests.is_some())?;
        Some((top.route.clone(), self.allocation_share(top)?))
    }
}
