use proptest::prelude::*;

use super::*;

fn period(start: Nanos, end: Nanos) -> Period {
    Period { start, end }
}

fn pause(start: Nanos, end: Nanos) -> Event {
    Event::at("gc".into(), start, end)
}

/// Pauses with gaps between them, as (gap, length).
fn laid_out(steps: &[(Nanos, Nanos)]) -> Vec<Event> {
    let place = |end: &mut Nanos, &(gap, length): &(Nanos, Nanos)| {
        *end += gap + length;
        Some(pause(*end - length, *end))
    };
    steps.iter().scan(0, place).collect()
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    #[test]
    fn pause_overlap_equals_a_count_of_every_nanosecond(
        (pauses, shuffled) in prop::collection::vec((0..20u64, 1..30u64), 0..20)
            .prop_map(|steps| laid_out(&steps)).prop_flat_map(|pauses| (Just(pauses.clone()), Just(pauses).prop_shuffle())),
        covered in prop::collection::vec((0..3u64, 1..400u64, any::<bool>()), 1..5),
        forgotten in 0..100u64,
        start in 0..600u64,
        length in 1..300u64,
    ) {
        let mut timeline = Timeline::default();
        timeline.add_pauses(shuffled, period(0, 0), true);
        let mut known: Vec<Option<bool>> = Vec::new();
        for (gap, length, complete) in covered {
            known.extend(std::iter::repeat_n(None, gap as usize));
            timeline.add_pauses([], period(known.len() as u64, known.len() as u64 + length), complete);
            known.extend(std::iter::repeat_n(Some(complete), length as usize));
        }
        timeline.forget_until(forgotten);

        let instants = || start..start + length;
        let holds = |pause: &Event, instant: u64| (pause.period.start..pause.period.end).contains(&instant);
        let completeness: Option<Vec<bool>> = instants().map(|at| *known.get(at as usize).filter(|_| at >= forgotten)?).collect();
        let expected = completeness.map(|completeness| PauseOverlap {
            time: instants().filter(|&at| pauses.iter().any(|pause| holds(pause, at))).count() as u64,
            count: pauses.iter().filter(|pause| instants().any(|at| holds(pause, at))).count() as u64,
            exact: !completeness.contains(&false),
        });
        prop_assert_eq!(timeline.overlap(period(start, start + length), None).pauses, expected);
    }

    #[test]
    fn cpu_time_equals_a_sum_over_every_nanosecond(
        steps in prop::collection::vec((0..40u64, 1..30u64), 0..20), start in 0..500u64, length in 0..500u64,
    ) {
        let pauses = laid_out(&steps);
        let paused = |until: u64| (0..until).filter(|at| pauses.iter().any(|p| (p.period.start..p.period.end).contains(at))).count() as u64;
        let mut timeline = Timeline::default();
        timeline.add_pauses(pauses.clone(), period(0, 1_000), true);
        for at in (0..=1_000).step_by(100) {
            timeline.add_cpu(CpuSample { at, in_pauses: 4 * paused(at), concurrent: 2 * at });
        }
        let expected = 4 * (paused(start + length) - paused(start)) + 2 * length;
        prop_assert_eq!(timeline.overlap(period(start, start + length), None).cpu_time, Some(expected));
    }
}

#[test]
fn missed_pauses_count_in_proportion_and_are_not_exact() {
    let mut timeline = Timeline::default();
    timeline.add_pauses([Event { count: 4, total: 40, exact: false, ..pause(100, 200) }], period(0, 300), true);
    let overlap = |start, end| timeline.overlap(period(start, end), None).pauses.unwrap();
    assert_eq!(overlap(0, 300), PauseOverlap { time: 40, count: 4, exact: false });
    assert_eq!(overlap(150, 300), PauseOverlap { time: 20, count: 2, exact: false });
    assert_eq!(overlap(200, 300), PauseOverlap { time: 0, count: 0, exact: true });
}

#[test]
fn stalls_stay_with_their_thread() {
    let mut timeline = Timeline::default();
    let interruptions = Interruptions {
        stalls: vec![Event::at("worker".into(), 120, 150)],
        covered: period(80, 200),
        ..Interruptions::default()
    };
    timeline.extend(Progress {
        interruptions: vec![interruptions],
        follows_interruptions: true,
        ..Progress::default()
    });
    let stall_time = |start, thread| timeline.overlap(period(start, 140), thread).stall_time;
    assert_eq!([stall_time(100, Some("worker")), stall_time(100, Some("other"))], [Some(20), Some(0)]);
    assert_eq!([stall_time(100, None), stall_time(10, Some("worker"))], [None, None]);
}
