//! Which unknown Java threads to ask about first, where a poll cannot afford to ask about all.
//!
//! The kernel lists tasks as they started, and Java numbers threads as they were made. So a busy task's place in the
//! one order is near its thread's place in the other. A bad guess only delays a name.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::java_threads::{JavaThreads, Question};
use crate::model::{JavaId, Nanos, Tid};

/// How many of the busiest unnamed tasks are looked for.
const SOUGHT: usize = 16;

#[derive(Default)]
pub struct BusyFirst {
    /// The tasks' clocks at the last poll, if that had unknown threads.
    earlier: HashMap<Tid, Nanos>,
}

impl BusyFirst {
    /// Reorders the `questions` about threads that `java` does not know yet. `tasks` are oldest first.
    pub fn reorder(
        &mut self,
        questions: &mut [Question],
        java: &JavaThreads,
        tasks: &[Tid],
        clocks: &HashMap<Tid, Nanos>,
    ) {
        let earlier = std::mem::take(&mut self.earlier);
        let is_unknown = |question: &Question| !java.threads.contains_key(&question.id);
        let mut unknown: Vec<Question> = questions.iter().copied().filter(is_unknown).collect();
        if unknown.len() <= SOUGHT {
            return;
        }
        self.earlier = clocks.clone();
        let mut ids: Vec<JavaId> = java.threads.keys().copied().chain(unknown.iter().map(|it| it.id)).collect();
        ids.sort_unstable();
        let place_of = |id: JavaId| ids.partition_point(|&other| other < id);

        // Places in the two orders that are known to belong together: those of joined threads, and the ends.
        let joined: HashMap<Tid, JavaId> = java.threads.iter().filter_map(|(&id, it)| Some((it.tid?, id))).collect();
        let pair = |(place, tid): (usize, &Tid)| Some((place, place_of(*joined.get(tid)?)));
        let anchors: Vec<_> = tasks.iter().enumerate().filter_map(pair).chain([(tasks.len(), ids.len())]).collect();

        let used = |tid: &Tid| clocks.get(tid).unwrap_or(&0).saturating_sub(*earlier.get(tid).unwrap_or(&0));
        let mut busy: Vec<_> = (0..tasks.len()).filter(|&place| !joined.contains_key(&tasks[place])).collect();
        busy.retain(|&place| used(&tasks[place]) > 0);
        busy.sort_by_cached_key(|&place| Reverse(used(&tasks[place])));
        let guess = |&place: &usize| {
            let &(task_place, id_place) = anchors.iter().min_by_key(|(anchor, _)| anchor.abs_diff(place))?;
            Some((id_place + place).saturating_sub(task_place))
        };
        let guesses: Vec<usize> = busy.iter().take(SOUGHT).filter_map(guess).collect();

        // The busier a task, the wider the search around its guess.
        unknown.sort_by_cached_key(|question| {
            let place = place_of(question.id);
            guesses.iter().zip(1..).map(|(guess, rank)| guess.abs_diff(place) * rank).min()
        });
        for (slot, question) in questions.iter_mut().filter(|question| is_unknown(question)).zip(unknown) {
            *slot = question;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_thread_among_ten_thousand_is_in_the_first_batch_wherever_it_stands() {
        // The JVM's own tasks, which Java does not list: twenty before the application's, and five after.
        let tasks: Vec<Tid> = (-19..=10_005).map(|place| place + 100).collect();
        let ids: Vec<JavaId> = (1..=10_000).collect();
        for busy in [1, 4_321, 10_000] {
            let mut clocks: HashMap<Tid, Nanos> = tasks.iter().map(|&tid| (tid, 100)).collect();
            clocks.extend([(85, 9_000), (busy + 100, 5_000)]);
            let mut java = JavaThreads::default();
            let mut questions = java.plan(Some(&ids), &clocks);
            BusyFirst::default().reorder(&mut questions, &java, &tasks, &clocks);
            assert!(questions[..128].iter().any(|question| question.id == JavaId::from(busy)), "{busy}");
            questions.sort_by_key(|question| question.id);
            assert!(questions.iter().map(|question| question.id).eq(1..=10_000));
        }
    }
}
