//! The skills that a conversation has used.

use indexmap::{IndexMap, IndexSet};

#[derive(Default)]
pub struct UsedSkills {
    /// The text of each as the model got it, by its name. The latest stands last.
    texts: IndexMap<String, String>,
    of_task: IndexSet<String>,
}

impl UsedSkills {
    /// The name and the text of each, the latest first.
    pub fn latest_first(&self) -> impl Iterator<Item = (&String, &String)> {
        self.texts.iter().rev()
    }

    /// The names of those that the latest task has used.
    pub fn of_task(&self) -> impl Iterator<Item = &String> {
        self.of_task.iter()
    }

    pub(super) fn begin_task(&mut self) {
        self.of_task.clear();
    }

    pub(super) fn note(&mut self, name: String, text: String) {
        self.texts.shift_remove(&name);
        self.texts.insert(name.clone(), text);
        self.of_task.insert(name);
    }
}
