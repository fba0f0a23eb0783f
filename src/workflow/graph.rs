//! A workflow as a Mermaid flowchart.

use super::Workflow;
use crate::protocol::text;

impl Workflow {
    pub fn mermaid(&self) -> String {
        // The suffix keeps a step named `end` from being a keyword.
        let id = |index: usize| format!("{}_", self.nodes[index].name);
        let mut lines = vec!["flowchart TD".to_owned()];
        for (index, node) in self.nodes.iter().enumerate() {
            let step = &node.step;
            let notes = [
                step.agent.as_ref().map(|agent| agent.value.clone()),
                step.chat
                    .as_ref()
                    .map(|speakers| format!("chat: {}", speakers.join(", "))),
                step.for_each
                    .as_ref()
                    .map(|list| format!("for each of {}", list.value.as_str().unwrap_or("a list"))),
                step.when
                    .as_ref()
                    .map(|when| format!("when {}", when.value)),
            ];
            let label = notes
                .iter()
                .flatten()
                .fold(node.name.clone(), |label, note| {
                    format!("{label}<br>{}", escaped(note))
                });
            let (open, close) = if step.run.is_some() {
                ("[/", "/]")
            } else {
                ("[", "]")
            };
            lines.push(format!("  {}{open}\"{label}\"{close}", id(index)));
        }
        for (index, node) in self.nodes.iter().enumerate() {
            lines.extend(
                node.needs
                    .iter()
                    .map(|need| format!("  {} --> {}", id(*need), id(index))),
            );
            lines.extend(node.cycle.as_ref().zip(node.step.repeat.as_ref()).map(
                |((from, _), repeat)| {
                    let label = format!(
                        "while {}, {} rounds at most",
                        escaped(&repeat.condition.value),
                        repeat.max_rounds
                    );
                    format!("  {} -. \"{label}\" .-> {}", id(index), id(*from))
                },
            ));
        }
        lines.join("\n")
    }
}

fn escaped(words: &str) -> String {
    let entity = |c: char| {
        if "\"<>#&`".contains(c) {
            format!("#{};", u32::from(c))
        } else {
            c.into()
        }
    };
    text::preview(words, 60).chars().map(entity).collect()
}
