//! How a task ended, and the XML in which models and people read it.

use std::fmt::{self, Display};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cause, ChangedFiles, Millis, Reason, Status, TaskId, markup, text};

/// The end of a task, of which each task has exactly one.
///
/// The journal stores it, and whoever asked for the task receives it. `Display` writes the
/// `<task-notification>` element.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notification {
    pub task_id: TaskId,
    /// The agent as `name@team`. This is `None` for an agent that cannot be messaged.
    pub agent_id: Option<String>,
    pub status: Status,
    /// The kind of [`cause`](Self::cause). This is `None` for a task that completed.
    pub reason: Option<Reason>,
    /// A line for people and models that says how the task ended.
    pub summary: String,
    /// The agent's answer, or as much as it had to show when it failed.
    pub result: String,
    /// Whether the result is JSON that has been found to fit a schema.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub fits_schema: bool,
    pub total_tokens: u64,
    pub tool_uses: u64,
    pub duration_ms: Millis,
    /// How often the task's worker had to be replaced.
    pub restarts: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    /// The files that the task's own steps have changed.
    #[serde(default, skip_serializing_if = "ChangedFiles::is_empty")]
    pub files: ChangedFiles,
    /// What came of the task's check, as `passed: COMMAND` or `failed: COMMAND`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// The findings that remain, if the work was reviewed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub findings: Option<Vec<String>>,
    /// What the result must be read with, such as what the agent's worktree lacked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Why the task did not complete. The journal has this in the event before the task's end, so
    /// it is filled in when the journal is applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
}

/// Where the work of an isolated agent is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub branch: String,
    /// The checkout of the branch. An agent that worked on another machine has none here.
    pub worktree: Option<PathBuf>,
    /// What the agent has left unfinished or beside the branch, in sentences.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Notification {
    /// Stands in for the end of a task that was on a damaged line of the journal.
    pub fn lost(task_id: TaskId) -> Self {
        let cause = Cause::RecordDamaged;
        Self {
            task_id,
            agent_id: None,
            status: Status::Failed,
            reason: Some(cause.reason()),
            summary: cause.to_string(),
            result: String::new(),
            fits_schema: false,
            total_tokens: 0,
            tool_uses: 0,
            duration_ms: 0,
            restarts: 0,
            changes: None,
            files: ChangedFiles::default(),
            check: None,
            findings: None,
            notes: Vec::new(),
            cause: Some(cause),
        }
    }

    /// The XML as a model is sent it: with code as it was written, and with the result cut to about
    /// `room` bytes.
    pub fn shortened(&self, room: usize) -> String {
        let advice = format!("TaskOutput with task_id {} gives all of it", self.task_id);
        let shortened = Self {
            result: text::keep_ends(&self.result, room, &advice).into_owned(),
            ..self.clone()
        };
        shortened.to_xml(markup::element_content)
    }

    /// The result for a program: the value itself if it fits a schema, and else its text.
    pub fn result_as_json(&self) -> Value {
        if self.fits_schema
            && let Ok(value) = serde_json::from_str(&self.result)
        {
            return value;
        }
        self.result.as_str().into()
    }

    /// The notification as `wait --json` prints it. Fields may be added, and none may change.
    pub fn to_json(&self) -> Value {
        let changes = self.changes.as_ref();
        let worktree = changes.and_then(|changes| changes.worktree.as_ref());
        json!({
            "task_id": self.task_id,
            "agent_id": self.agent_id,
            "status": self.status,
            "reason": self.reason,
            "summary": self.summary,
            "result": self.result_as_json(),
            "branch": changes.map(|changes| &changes.branch),
            "worktree": worktree.map(|path| path.to_string_lossy()),
            "files": self.files.names,
            "check": self.check,
            "findings": self.findings,
            "notes": Vec::from_iter(self.all_notes()),
            "restarts": self.restarts,
            "total_tokens": self.total_tokens,
            "tool_uses": self.tool_uses,
            "duration_ms": self.duration_ms,
        })
    }

    fn all_notes(&self) -> impl Iterator<Item = &String> {
        let notes_on_changes = self.changes.iter().flat_map(|changes| &changes.notes);
        self.notes.iter().chain(notes_on_changes)
    }

    /// Says in a few words what came of the review, if there was one.
    pub fn describe_review(&self) -> Option<String> {
        Some(match self.findings.as_ref()?.len() {
            0 => "no findings".to_owned(),
            count => format!("{} left open", text::count(count as u64, "finding")),
        })
    }

    /// `escape` makes the content of an element, which must not be able to close its tag.
    fn to_xml(&self, escape: fn(&str) -> String) -> String {
        let mut xml = "<task-notification>\n".to_owned();
        let mut add = |tag: &str, content: &dyn Display| {
            let content = escape(&content.to_string());
            xml += &format!("<{tag}>{content}</{tag}>\n");
        };

        add("task-id", &self.task_id);
        if let Some(agent_id) = &self.agent_id {
            add("agent-id", agent_id);
        }

        add("status", &self.status);
        if let Some(reason) = &self.reason {
            add("reason", reason);
        }
        add("summary", &self.summary);
        add("result", &self.result);

        if self.restarts > 0 {
            add("restarts", &self.restarts);
        }
        if let Some(changes) = &self.changes {
            add("branch", &changes.branch);
            if let Some(worktree) = &changes.worktree {
                add("worktree", &worktree.display());
            }
        }
        if !self.files.is_empty() {
            add("files", &self.files.join("\n"));
        }
        if let Some(check) = &self.check {
            add("check", check);
        }
        if let Some(review) = self.describe_review() {
            add("review", &review);
        }
        for finding in self.findings.iter().flatten() {
            add("finding", finding);
        }
        for note in self.all_notes() {
            add("note", note);
        }

        xml += &format!("<usage><total_tokens>{}</total_tokens>", self.total_tokens);
        xml += &format!("<tool_uses>{}</tool_uses>", self.tool_uses);
        xml += &format!("<duration_ms>{}</duration_ms></usage>\n", self.duration_ms);
        xml + "</task-notification>"
    }
}

impl Display for Notification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_xml(text::xml))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use quick_xml::events::Event;

    use super::*;

    /// A regular expression for text that is full of what could break out of an element.
    const MARKUP: &str = r#"(</result>|<result>|]]>|&amp;|&#1;|[<>&"'\r\n\t a-c见😀])*"#;

    fn holding(result: &str) -> Notification {
        Notification {
            fits_schema: false,
            task_id: "a3x7k2m9p".parse().unwrap(),
            agent_id: Some("researcher@review".into()),
            status: Status::Completed,
            reason: None,
            summary: "done".into(),
            result: result.into(),
            total_tokens: 1200,
            tool_uses: 4,
            duration_ms: 5300,
            restarts: 0,
            changes: None,
            files: ChangedFiles::default(),
            check: None,
            findings: None,
            notes: Vec::new(),
            cause: None,
        }
    }

    /// The content of each `<result>` that an XML parser finds.
    fn parsed_results(xml: &str) -> Vec<String> {
        let mut reader = quick_xml::Reader::from_str(xml);
        let mut found = Vec::new();
        let mut open: Option<String> = None;
        loop {
            match (reader.read_event().unwrap(), &mut open) {
                (Event::Start(tag), _) if tag.name().as_ref() == "result" => {
                    open = Some(String::new());
                }
                (Event::Text(text), Some(content)) => *content += &text,
                (Event::CData(text), Some(content)) => *content += &text,
                (Event::GeneralRef(name), Some(content)) => {
                    *content += &quick_xml::escape::unescape(&format!("&{};", &*name)).unwrap();
                }
                (Event::End(_), _) => found.extend(open.take()),
                (Event::Eof, _) => return found,
                _ => {}
            }
        }
    }

    #[test]
    fn the_documented_shape() {
        let expected = "\
            <task-notification>\n\
            <task-id>a3x7k2m9p</task-id>\n\
            <agent-id>researcher@review</agent-id>\n\
            <status>completed</status>\n\
            <summary>done</summary>\n\
            <result>a &lt; b</result>\n\
            <usage><total_tokens>1200</total_tokens><tool_uses>4</tool_uses>\
            <duration_ms>5300</duration_ms></usage>\n\
            </task-notification>";

        assert_eq!(holding("a < b").to_string(), expected);
    }

    #[test]
    fn characters_that_xml_forbids_are_replaced() {
        assert_eq!(
            parsed_results(&holding("a\0\x1b\u{ffff}b").to_string()),
            ["a\u{fffd}\u{fffd}\u{fffd}b"]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_result_comes_back_from_a_parser(result in MARKUP) {
            let notification = holding(&result);

            prop_assert_eq!(parsed_results(&notification.to_string()), [result.clone()]);
            prop_assert_eq!(parsed_results(&notification.shortened(usize::MAX)), [result]);
            prop_assert_eq!(parsed_results(&notification.shortened(10)).len(), 1);
        }
    }
}
