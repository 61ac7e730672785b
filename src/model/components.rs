//! Four counters that never fall and always sum to the process's CPU.

use super::Nanos;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Components {
    pub gc: Nanos,
    pub jit: Nanos,
    pub vm: Nanos,
    pub application: Nanos,
}

impl Components {
    pub fn named(&self) -> [(&'static str, Nanos); 4] {
        [("gc", self.gc), ("jit", self.jit), ("vm", self.vm), ("application", self.application)]
    }

    /// Shares out the CPU that the process used since the last call. A part that is behind its measured total
    /// catches up from new CPU only, since nothing can be taken back from the application.
    pub fn advance(&mut self, process: Nanos, gc: Nanos, jit: Nanos, vm: Nanos) {
        let mut fresh = process.saturating_sub(self.gc + self.jit + self.vm + self.application);
        for (part, measured) in [(&mut self.gc, gc), (&mut self.jit, jit), (&mut self.vm, vm)] {
            let grant = measured.saturating_sub(*part).min(fresh);
            *part += grant;
            fresh -= grant;
        }
        self.application += fresh;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded())]
        #[test]
        fn parts_never_fall_and_sum_to_the_process(steps in prop::collection::vec([0..100u64, 0..900, 0..900, 0..900], 1..30)) {
            let (mut parts, mut process) = (Components::default(), 0);
            for [ran, gc, jit, vm] in steps {
                let before = parts.named();
                process += ran;
                parts.advance(process, gc, jit, vm);
                prop_assert_eq!(parts.named().iter().map(|part| part.1).sum::<u64>(), process);
                prop_assert!(parts.named().iter().zip(before).all(|(now, before)| now.1 >= before.1));
            }
        }
    }
}
