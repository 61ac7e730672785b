//! Sampled stacks, weighted by the CPU that their threads used or by the bytes that they allocated.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::{JavaId, Nanos};
use crate::text::Text;

#[derive(Clone, Debug)]
pub struct StackSample {
    pub thread: JavaId,
    pub pool: Text,
    /// As `Class.method`, outermost first.
    pub frames: Vec<Text>,
    /// What the thread used since its last sample.
    pub cpu: Nanos,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Method {
    pub name: Text,
    pub own: Nanos,
    pub with_callees: Nanos,
}

#[derive(Default)]
pub struct Profile {
    /// By pool and then frames, so that stacks with a common beginning lie together.
    pub stacks: BTreeMap<Vec<Text>, u64>,
    total: u64,
}

impl Profile {
    pub fn add(&mut self, sample: StackSample) {
        self.add_stack([sample.pool].into_iter().chain(sample.frames).collect(), sample.cpu);
    }

    /// `stack` is a pool and then frames. The weight is capped, so that no sum of a target's figures can overflow.
    pub fn add_stack(&mut self, stack: Vec<Text>, weight: u64) {
        let weight = weight.min(u64::MAX - self.total);
        if weight > 0 {
            *self.stacks.entry(stack).or_default() += weight;
            self.total += weight;
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// Hottest first.
    pub fn methods(&self) -> Vec<Method> {
        let mut weights: HashMap<&Text, (Nanos, Nanos)> = HashMap::new();
        for (stack, &cpu) in &self.stacks {
            let frames = &stack[1..];
            // A recursive method counts once in a stack.
            for frame in frames.iter().collect::<HashSet<_>>() {
                let (own, with_callees) = weights.entry(frame).or_default();
                *own += if frames.last() == Some(frame) { cpu } else { 0 };
                *with_callees += cpu;
            }
        }
        let mut methods: Vec<_> = weights
            .into_iter()
            .map(|(name, (own, with_callees))| Method { name: name.clone(), own, with_callees })
            .collect();
        methods.sort_by_key(|method| (Reverse((method.own, method.with_callees)), method.name.clone()));
        methods
    }

    /// Heaviest first, each as its pool, its frames and its CPU.
    pub fn ranked_stacks(&self) -> Vec<(&Text, &[Text], Nanos)> {
        let mut stacks: Vec<_> = self.stacks.iter().map(|(stack, &cpu)| (&stack[0], &stack[1..], cpu)).collect();
        stacks.sort_by_key(|&(.., cpu)| Reverse(cpu));
        stacks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn methods_rank_by_their_own_cpu_and_recursion_counts_once() {
        let mut profile = Profile::default();
        for (frames, cpu) in
            [(&["run", "walk", "walk"][..], 3), (&["run", "walk", "hash"], 5), (&["run", "walk", "hash"], 1)]
        {
            profile.add(StackSample {
                thread: 1,
                pool: "p".into(),
                frames: frames.iter().map(|&frame| frame.into()).collect(),
                cpu,
            });
        }
        let ranked: Vec<_> = profile.methods().iter().map(|m| (m.name.to_string(), m.own, m.with_callees)).collect();
        assert_eq!(ranked, [("hash".into(), 6, 6), ("walk".into(), 3, 9), ("run".into(), 0, 9)]);
    }
}
