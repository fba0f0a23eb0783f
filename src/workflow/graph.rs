//! Drawing a workflow as a Mermaid flowchart, for `swarm graph`.

use super::file::{StepNode, StepSpec, Workflow};
use crate::protocol::text;

const MAX_NOTE_CHARS: usize = 60;

impl Workflow {
    /// Returns a flowchart with a box for each step, an arrow for each need, and a dotted arrow
    /// back for each loop.
    pub fn mermaid(&self) -> String {
        let mut lines = vec!["flowchart TD".to_owned()];
        for node in &self.nodes {
            lines.push(draw_box(node));
        }
        for node in &self.nodes {
            lines.extend(self.draw_arrows(node));
        }
        lines.join("\n  ")
    }

    fn draw_arrows(&self, node: &StepNode) -> Vec<String> {
        let id = id_of(node);

        let mut arrows = Vec::new();
        for &need in &node.needs {
            arrows.push(format!("{} --> {id}", id_of(&self.nodes[need])));
        }

        if let Some(closed_loop) = &node.closed_loop
            && let Some(repeat) = &node.step.repeat
        {
            let start = id_of(&self.nodes[closed_loop.start]);
            let condition = escape(&repeat.condition.value);
            let label = format!("while {condition}, {} rounds at most", repeat.max_rounds);
            arrows.push(format!(r#"{id} -. "{label}" .-> {start}"#));
        }
        arrows
    }
}

/// Draws an agent's step as a rectangle, and a command as a parallelogram.
fn draw_box(node: &StepNode) -> String {
    let id = id_of(node);
    let mut label = node.name.clone();
    for note in notes_on(&node.step) {
        label += "<br>";
        label += &escape(&note);
    }

    if node.step.run.is_some() {
        format!(r#"{id}[/"{label}"/]"#)
    } else {
        format!(r#"{id}["{label}"]"#)
    }
}

/// Returns the lines that a step's box has below its name.
fn notes_on(step: &StepSpec) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(agent) = &step.agent {
        notes.push(agent.value.clone());
    }
    if let Some(speakers) = &step.chat {
        notes.push(format!("chat: {}", speakers.join(", ")));
    }
    if let Some(list) = &step.for_each {
        let list = list.value.as_str().unwrap_or("a list");
        notes.push(format!("for each of {list}"));
    }
    if let Some(when) = &step.when {
        notes.push(format!("when {}", when.value));
    }
    notes
}

/// The suffix keeps a step that is named `end` from being one of Mermaid's keywords.
fn id_of(node: &StepNode) -> String {
    format!("{}_", node.name)
}

/// Shortens a note, and writes the characters that Mermaid would interpret as entities.
fn escape(note: &str) -> String {
    let mut escaped = String::new();
    for c in text::preview(note, MAX_NOTE_CHARS).chars() {
        match c {
            '"' | '<' | '>' | '#' | '&' | '`' => escaped += &format!("#{};", u32::from(c)),
            _ => escaped.push(c),
        }
    }
    escaped
}
