//! The ids under which prompts reach an agent.

use std::fmt;

use super::TaskId;

/// The id of the delivery of a prompt.
///
/// A transcript stores only the ids of the mail that it has taken. This form of id is how its
/// reader tells which of them were prompts, and of which task.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PromptId {
    pub task: TaskId,
    /// Tells apart the prompts that an agent has been given since it last completed a task.
    pub number: usize,
}

impl PromptId {
    /// Reads the id of a delivery. It is `None` if that is the id of any other mail.
    pub fn parse(id: &str) -> Option<Self> {
        let (task, number) = id.split_once("-p")?;
        Some(Self {
            task: task.parse().ok()?,
            number: number.parse().ok()?,
        })
    }
}

impl fmt::Display for PromptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-p{}", self.task, self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_id_of_a_prompt_is_read_as_one() {
        let stored = "a00000000-p2";
        assert_eq!(PromptId::parse(stored).unwrap().to_string(), stored);

        for other in ["a00000000", "a00000000-check-1", "a00000000-ping", "u-p0"] {
            assert_eq!(PromptId::parse(other), None, "{other}");
        }
    }
}
