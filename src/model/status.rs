//! How a source is faring.

use crate::problem::Problem;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    Up,
    /// Works, but gives less than it should.
    Limited(Problem),
    Down(Problem),
}

impl Status {
    pub fn is_up(&self) -> bool {
        !matches!(self, Self::Down(_))
    }

    /// Whether the source is down only until it has started.
    pub fn is_starting(&self) -> bool {
        self.problem().is_some_and(|problem| problem.reason.is_transient())
    }

    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Up => None,
            Self::Limited(problem) | Self::Down(problem) => Some(problem),
        }
    }
}
