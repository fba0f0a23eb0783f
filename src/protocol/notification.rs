//! How a task ended, and the XML in which models and people read it.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use super::{Cause, Millis, Reason, Status, TaskId, text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notification {
    pub task_id: TaskId,
    /// `None` for an agent that cannot be messaged.
    pub agent_id: Option<String>,
    pub status: Status,
    pub reason: Option<Reason>,
    pub summary: String,
    pub result: String,
    pub total_tokens: u64,
    pub tool_uses: u64,
    pub duration_ms: Millis,
    pub restarts: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    /// `passed: COMMAND` or `failed: COMMAND`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
    /// Why the task did not complete. The journal has this in the event before the task's end, so
    /// it is filled in when the journal is applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
}

/// Where the work of an isolated agent is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub branch: String,
    pub worktree: Option<std::path::PathBuf>,
}

impl Notification {
    /// For a task whose end was on a damaged line of the journal.
    pub fn lost(task_id: TaskId) -> Self {
        let cause = Cause::RecordDamaged;
        Self {
            task_id,
            agent_id: None,
            status: Status::Failed,
            reason: Some(cause.reason()),
            summary: cause.to_string(),
            result: String::new(),
            total_tokens: 0,
            tool_uses: 0,
            duration_ms: 0,
            restarts: 0,
            changes: None,
            check: None,
            cause: Some(cause),
        }
    }

    /// The XML, with the result cut to about `room` bytes.
    pub fn shortened(&self, room: usize) -> String {
        let rest = format!("TaskOutput with task_id {} gives all of it", self.task_id);
        Self {
            result: text::keep_ends(&self.result, room, &rest).into_owned(),
            ..self.clone()
        }
        .to_string()
    }
}

impl fmt::Display for Notification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<task-notification>\n")?;
        element(f, "task-id", Some(self.task_id))?;
        element(f, "agent-id", self.agent_id.as_ref())?;
        element(f, "status", Some(self.status))?;
        element(f, "reason", self.reason)?;
        element(f, "summary", Some(&self.summary))?;
        element(f, "result", Some(&self.result))?;
        element(f, "restarts", (self.restarts > 0).then_some(self.restarts))?;
        if let Some(Changes { branch, worktree }) = &self.changes {
            element(f, "branch", Some(branch))?;
            element(f, "worktree", worktree.as_ref().map(|path| path.display()))?;
        }
        element(f, "check", self.check.as_ref())?;
        let Self {
            total_tokens,
            tool_uses,
            duration_ms,
            ..
        } = self;
        write!(
            f,
            "<usage><total_tokens>{total_tokens}</total_tokens><tool_uses>{tool_uses}</tool_uses>"
        )?;
        write!(
            f,
            "<duration_ms>{duration_ms}</duration_ms></usage>\n</task-notification>"
        )
    }
}

fn element(out: &mut impl Write, tag: &str, content: Option<impl fmt::Display>) -> fmt::Result {
    content.map_or(Ok(()), |content| {
        writeln!(out, "<{tag}>{}</{tag}>", text::xml(&content.to_string()))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use quick_xml::events::Event;

    use super::*;

    fn holding(result: &str) -> Notification {
        Notification {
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
            check: None,
            cause: None,
        }
    }

    fn parsed_results(xml: &str) -> Vec<String> {
        let (mut reader, mut found) = (quick_xml::Reader::from_str(xml), Vec::new());
        loop {
            match reader.read_event().unwrap() {
                Event::Start(tag) if tag.name().as_ref() == "result" => {
                    let raw = reader.read_text(tag.name()).unwrap();
                    found.push(quick_xml::escape::unescape(&raw).unwrap().into_owned());
                }
                Event::Eof => return found,
                _ => {}
            }
        }
    }

    #[test]
    fn the_documented_shape() {
        let expected = "<task-notification>\n<task-id>a3x7k2m9p</task-id>\n<agent-id>researcher@review</agent-id>\n\
            <status>completed</status>\n<summary>done</summary>\n<result>a &lt; b</result>\n\
            <usage><total_tokens>1200</total_tokens><tool_uses>4</tool_uses><duration_ms>5300</duration_ms></usage>\n\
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
        fn any_result_comes_back_from_a_parser(result in r#"(</result>|<result>|]]>|&amp;|&#1;|[<>&"'\r\n\t a-c见😀])*"#) {
            prop_assert_eq!(parsed_results(&holding(&result).to_string()), [result.clone()]);
            prop_assert_eq!(parsed_results(&holding(&result).shortened(10)).len(), 1);
        }
    }
}
