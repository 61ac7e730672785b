//! A simulated server, which knows what each request cost.

use std::collections::BTreeMap;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::model::MILLISECOND;
use crate::model::components::Components;
use crate::model::reading::{ThreadInfo, ThreadState};
use crate::model::routes::{RouteCost, Withheld};
use crate::model::snapshot::GcCpuSource;
use crate::model::threads::java_threads::JavaThread;
use crate::model::threads::report::ThreadReport;
use crate::model::timeline::track::Period;
use crate::routes::inbox::Inbox;

/// Name, share of requests, mean bytes, and milliseconds of CPU and of waiting. A request works first, then waits.
const ROUTES: [(&str, f64, f64, f64, f64); 5] = [
    ("GET /health", 0.30, 10e3, 0.05, 0.0),
    ("GET /cart", 0.35, 150e3, 0.5, 3.0),
    ("GET /search", 0.20, 700e3, 4.0, 10.0),
    ("GET /report", 0.05, 7e6, 8.0, 20.0),
    ("GET /slow", 0.10, 30e3, 0.1, 400.0),
];
const REPORT: usize = 3;
const START: Nanos = 1_000 * SECOND;
const MINUTE: Nanos = 60 * SECOND;
const STEP: Nanos = 100 * MILLISECOND;
const GC_CPU_PER_BYTE: f64 = 0.1;

#[derive(Clone, Copy, PartialEq)]
enum Threads {
    /// Each request goes to the thread that has been idle longest, as in Tomcat.
    Pool,
    Virtual,
    /// A few threads, each with many requests under way.
    EventLoops,
    ShortLived,
    Unnamed,
}

#[derive(Clone, Copy)]
struct Load {
    threads: Threads,
    pool: usize,
    per_second: f64,
    traced: f64,
    batch_interval: Nanos,
    /// Bytes a second, on threads that serve no request.
    background: f64,
    report_doubles_at: Nanos,
    /// The collector takes nothing for this long, from the 60th second.
    outage: Nanos,
    /// Whether one report, in the 60th second, allocates a hundred times as much and then waits for 25 s.
    has_export: bool,
    seconds: u64,
}

const USUAL: Load = Load {
    threads: Threads::Pool,
    pool: 50,
    per_second: 200.0,
    traced: 1.0,
    batch_interval: 5 * SECOND,
    background: 0.0,
    report_doubles_at: Nanos::MAX,
    outage: 0,
    has_export: false,
    seconds: 120,
};

struct Served {
    route: usize,
    thread: usize,
    period: Period,
    bytes: f64,
    cpu: Nanos,
    is_traced: bool,
}

fn serve(load: Load) -> Vec<Served> {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let (mut served, mut free_at, mut now) = (Vec::new(), vec![0; load.pool], START);
    let mut export_is_due = load.has_export;
    while now < START + load.seconds * SECOND {
        now += (-random.random::<f64>().ln() / load.per_second * 1e9) as Nanos;
        let mut draw = random.random::<f64>();
        let route = ROUTES.iter().position(|route| (draw -= route.1, draw < 0.0).1).unwrap_or(0);
        let (_, _, mut bytes, cpu, mut wait) = ROUTES[route];
        if export_is_due && route == REPORT && now > START + MINUTE {
            (bytes, wait, export_is_due) = (100.0 * bytes, 25_000.0, false);
        }
        let size = random.random_range(0.3..1.7);
        let factor = if route == REPORT && now - START > load.report_doubles_at { 2.0 } else { 1.0 };
        let thread = (0..load.pool).min_by_key(|&thread| free_at[thread]).unwrap();
        let (start, cpu) = (now.max(free_at[thread]), (cpu * size * 1e6) as Nanos);
        let end = start + cpu + (wait * random.random_range(0.5..1.5) * 1e6) as Nanos;
        free_at[thread] =
            if matches!(load.threads, Threads::Virtual | Threads::EventLoops) { start + cpu } else { end };
        let is_traced = random.random::<f64>() < load.traced;
        served.push(Served {
            route,
            thread,
            period: Period { start, end },
            bytes: bytes * size * factor,
            cpu,
            is_traced,
        });
    }
    served.sort_by_key(|request| request.period.start + request.cpu);
    served
}

fn java_threads(load: Load) -> JavaThreads {
    let pool =
        if matches!(load.threads, Threads::Virtual | Threads::ShortLived) { "ForkJoinPool-1-worker" } else { "exec" };
    let thread = |index: usize| {
        let (id, name) = (index as i64, format!("{pool}-{index}").into());
        let info = ThreadInfo { id, name, state: ThreadState::Unknown, is_daemon: None, lock: None };
        (id, JavaThread { info, tid: Some(index as Tid), cpu: None, allocated: None })
    };
    JavaThreads { threads: (0..load.pool).map(thread).collect(), ..JavaThreads::default() }
}

struct Outcome {
    report: Arc<RouteReport>,
    /// By route: the traced requests up to the last settlement, and their bytes and seconds of CPU.
    truth: [[f64; 3]; 5],
    /// The JVM's bytes, application CPU and GC CPU up to then.
    totals: [f64; 3],
}

fn run(load: Load) -> Outcome {
    let (served, threads) = (serve(load), java_threads(load));
    let (mut account, mut inbox, mut jvm) = (RouteAccount::default(), Inbox::default(), Snapshot::default());
    let (mut used, mut worked, mut turn) = (vec![(0.0, 0); load.pool], served.iter().peekable(), 0);
    let mut counters = BTreeMap::<(String, usize), f64>::new();
    let mut sent_until = START;
    jvm.virtual_threads.has_scheduler = matches!(load.threads, Threads::Virtual | Threads::ShortLived);
    for elapsed in (0..=load.seconds * SECOND).step_by(STEP as usize) {
        let now = START + elapsed;
        while let Some(request) = worked.next_if(|request| request.period.start + request.cpu <= now) {
            used[request.thread] = (used[request.thread].0 + request.bytes, used[request.thread].1 + request.cpu);
        }
        let groups = account.threads_to_read();
        for _ in 0..groups.len().min(24) {
            turn = (turn + 1) % groups.len();
            let usage = |&tid: &Tid| ThreadUsage {
                tid,
                read_at: now,
                allocated: used[tid as usize].0 as u64,
                cpu: used[tid as usize].1,
            };
            account.add_readings(&Vec::from_iter(groups[turn].iter().map(usage)));
        }
        if elapsed % load.batch_interval == 0 && !(MINUTE..MINUTE + load.outage).contains(&elapsed) {
            let sent_from = std::mem::replace(&mut sent_until, now);
            let is_due = |(_, it): &(usize, &Served)| it.is_traced && (sent_from..now).contains(&it.period.end);
            for (number, request) in served.iter().enumerate().filter(is_due) {
                let thread = match load.threads {
                    Threads::Pool | Threads::EventLoops => Some(request.thread as i64),
                    Threads::Virtual | Threads::ShortLived => Some(10_000 + number as i64),
                    Threads::Unnamed => None,
                };
                let route = inbox.id_of(ROUTES[request.route].0, now);
                inbox.add(&[Request { period: request.period, thread, route }]);
            }
        }
        if elapsed % SECOND != 0 {
            continue;
        }
        let bytes = used.iter().map(|used| used.0).sum::<f64>() + load.background * seconds(elapsed);
        (jvm.taken_at, jvm.allocated_bytes) = (now, Some(bytes as u64));
        jvm.gc_cpu = Some(((bytes * GC_CPU_PER_BYTE) as Nanos, GcCpuSource::Threads));
        jvm.components =
            Some(Components { application: used.iter().map(|used| used.1).sum(), ..Components::default() });
        let started = if load.threads == Threads::ShortLived { (load.per_second * seconds(elapsed)) as u64 } else { 0 };
        (jvm.activity.threads_started, jvm.activity.threads_live) = (Some(started), Some(0));
        let mut report = ThreadReport::default();
        report.recent.scanned_at = Some(now / (10 * SECOND));
        jvm.threads = report.into();
        account.receive(inbox.take(), &jvm, &threads);
        account.settle(&jvm, &threads);
        for route in account.report().iter().flat_map(|report| &report.routes) {
            for (index, total) in [route.total.bytes, route.total.cpu, route.total.gc_cpu].into_iter().enumerate() {
                let before = total.and_then(|total| counters.insert((route.route.to_string(), index), total));
                assert!(before <= total && total.is_none_or(f64::is_finite), "{route:?} was {before:?}");
            }
        }
    }
    let (mut truth, mut totals) = ([[0.0; 3]; 5], [load.background * seconds(account.settled_until - START), 0.0, 0.0]);
    for request in served.iter().filter(|request| request.period.start <= account.settled_until) {
        let amounts = [1.0, request.bytes, seconds(request.cpu)];
        (0..3).filter(|_| request.is_traced).for_each(|index| truth[request.route][index] += amounts[index]);
        (totals[0], totals[1]) = (totals[0] + amounts[1], totals[1] + amounts[2]);
    }
    totals[2] = totals[0] * GC_CPU_PER_BYTE / 1e9;
    let outcome = Outcome { report: account.report().unwrap(), truth, totals };
    for (index, route) in outcome.routes().iter().enumerate() {
        let [_, bytes, cpu] = truth[index];
        let ratios =
            [route.total.bytes.map(|it| it / bytes), route.total.cpu.map(|it| it / cpu), outcome.recent_ratio(index)];
        println!("{}: {ratios:.2?} of the truth, {:?}", route.route, route.withheld);
    }
    outcome
}

impl Outcome {
    fn route(&self, name: &str) -> &RouteCost {
        self.report.routes.iter().find(|route| &*route.route == name).unwrap()
    }

    fn routes(&self) -> [&RouteCost; 5] {
        ROUTES.map(|(name, ..)| self.route(name))
    }

    /// Recent bytes a request, over the true mean.
    fn recent_ratio(&self, index: usize) -> Option<f64> {
        Some(self.routes()[index].bytes_per_request()? / ROUTES[index].2)
    }

    #[track_caller]
    fn assert_shares_within(&self, points: f64) {
        for (route, [_, bytes, cpu]) in self.routes().into_iter().zip(self.truth) {
            let errors = [route.total.bytes.unwrap() - bytes, route.total.cpu.unwrap() - cpu];
            assert!((0..2).all(|index| errors[index].abs() / self.totals[index] * 100.0 < points), "{route:?}");
        }
        self.assert_complete();
    }

    /// Every traced request is counted, and the routes add up to the JVM.
    #[track_caller]
    fn assert_complete(&self) {
        assert_eq!(self.routes().map(|route| route.requests.unwrap() as f64), self.truth.map(|truth| truth[0]));
        for (index, total) in self.totals.into_iter().enumerate() {
            let figure = |route: &RouteCost| [route.total.bytes, route.total.cpu, route.total.gc_cpu][index];
            let sum: f64 = self.report.routes.iter().filter_map(figure).sum();
            assert!((sum / total - 1.0).abs() < 0.03, "figure {index} adds up to {sum}, and not {total}");
        }
    }
}

#[test]
fn each_route_gets_its_share_in_pools_of_any_size() {
    for (pool, per_second) in [(50, 200.0), (200, 200.0), (12, 200.0), (10, 5.0), (200, 2_000.0)] {
        run(Load { pool, per_second, ..USUAL }).assert_shares_within(2.0);
    }
}

#[test]
fn a_large_pool_with_few_requests_is_measured_from_the_start() {
    let outcome = run(Load { pool: 200, per_second: 2.0, ..USUAL });
    for (route, [_, bytes, _]) in outcome.routes().into_iter().zip(outcome.truth) {
        assert!((route.total.bytes.unwrap() / bytes - 1.0).abs() < 0.15, "{route:?}");
    }
}

#[test]
fn background_threads_are_unattributed_and_gc_follows_allocation() {
    let outcome = run(Load { background: 100e6, ..USUAL });
    outcome.assert_shares_within(1.0);
    let rest = outcome.route("unattributed");
    assert!((rest.per_second.bytes.unwrap() / 100e6 - 1.0).abs() < 0.05 && rest.requests.is_none(), "{rest:?}");
    for route in &outcome.report.routes {
        let ratio = route.total.gc_cpu.unwrap() * 1e9 / route.total.bytes.unwrap();
        assert!((ratio / GC_CPU_PER_BYTE - 1.0).abs() < 0.03, "{route:?}");
    }
    let (name, share) = outcome.report.top_allocator().unwrap();
    assert!(&*name == "GET /report" && (0.28..0.40).contains(&share), "{name} {share}");
}

#[test]
fn a_route_that_doubles_shows_it_and_the_others_stay() {
    let outcome = run(Load { report_doubles_at: 120 * SECOND, seconds: 210, ..USUAL });
    let ratios = [1, 2, REPORT].map(|index| outcome.recent_ratio(index).unwrap());
    assert!(ratios.iter().zip([1.0, 1.0, 2.0]).all(|(found, right)| (found / right - 1.0).abs() < 0.1), "{ratios:?}");
}

#[test]
fn late_batches_are_waited_for() {
    run(Load { batch_interval: 30 * SECOND, ..USUAL }).assert_shares_within(3.0);
}

#[test]
fn a_long_request_and_an_outage_of_the_collector_lose_nothing() {
    for load in
        [Load { has_export: true, per_second: 20.0, ..USUAL }, Load { outage: 30 * SECOND, seconds: 180, ..USUAL }]
    {
        let outcome = run(load);
        outcome.assert_shares_within(1.0);
        assert!(outcome.route("unattributed").total.bytes.unwrap() < 0.02 * outcome.totals[0]);
    }
}

#[test]
fn virtual_threads_and_event_loops_are_fitted_too() {
    for threads in [Threads::Virtual, Threads::EventLoops] {
        let outcome = run(Load { threads, pool: 4, ..USUAL });
        let ratios = [
            outcome.recent_ratio(1).unwrap_or(1.0),
            outcome.recent_ratio(2).unwrap(),
            outcome.recent_ratio(REPORT).unwrap(),
        ];
        assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 0.25), "{ratios:?}");
        outcome.assert_complete();
    }
}

#[test]
fn with_sampled_traces_a_cost_is_near_or_withheld() {
    for (pool, traced) in [(50, 0.1), (12, 0.1), (200, 0.1), (50, 0.5), (12, 0.01)] {
        let outcome = run(Load { pool, traced, ..USUAL });
        for (index, route) in outcome.routes().into_iter().enumerate() {
            let is_near = outcome.recent_ratio(index).map(|ratio| (ratio - 1.0).abs() < 0.3);
            assert!(is_near.unwrap_or(route.withheld.is_some()), "{pool} threads, {traced} traced: {route:?}");
        }
        assert_eq!(outcome.routes()[1].withheld, Some(Withheld::UntracedWork));
    }
    assert!(run(Load { traced: 0.1, ..USUAL }).recent_ratio(REPORT).is_some(), "the costliest route still holds");
}

#[test]
fn without_threads_to_read_requests_are_counted_and_all_cost_is_unattributed() {
    for (threads, reason) in [(Threads::ShortLived, Withheld::ThreadsUnread), (Threads::Unnamed, Withheld::NoThreadId)]
    {
        let outcome = run(Load { threads, seconds: 60, ..USUAL });
        assert!(
            outcome.routes().iter().all(|route| route.withheld == Some(reason) && route.total == Default::default())
        );
        outcome.assert_complete();
    }
}
