//! What each key does in the chat. Those that are not named here are the line editor's.

use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result, bail};
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tracing::debug;

use super::completion::{self, Sources};
use super::{Chat, Screen};
use crate::protocol::{Name, Permission, Question, Request};
use crate::ui::{Flow, rich};

/// What the user is told while a question waits and the line cannot answer it.
pub const NO_ANSWER: &str =
    "This line is from before the question: send it or clear it, and then answer.";

pub fn opens_editor(event: &Event) -> bool {
    matches!(event, Event::Key(key) if control_letter(key) == Some('g'))
}

fn control_letter(key: &KeyEvent) -> Option<char> {
    match key.code {
        KeyCode::Char(letter) if key.modifiers == KeyModifiers::CONTROL => Some(letter),
        _ => None,
    }
}

impl Chat {
    pub(super) fn handle_terminal(&mut self, event: &Event) -> Result<Flow> {
        let key = match event {
            Event::Key(key) => key,
            Event::Paste(_) => return self.edit(event),
            _ => return Ok(Flow::Continue),
        };
        self.hint.clear();
        let was_about_to_leave = std::mem::take(&mut self.is_about_to_leave);

        match (control_letter(key), key.code) {
            (Some('c'), _) if was_about_to_leave => return Ok(Flow::Leave),
            (Some('c'), _) => self.interrupt_or_clear()?,
            (Some('d'), _) if self.editor.is_empty() => return Ok(Flow::Leave),
            (Some('l'), _) => self.screen.clear()?,
            (Some('o'), _) => self.scene.switch_view(),
            _ if opens_editor(event) => {
                let edited = self.outside_screen(Self::edit_in_own_editor);
                self.inputs.resume_terminal();
                edited?;
            }
            (_, KeyCode::Esc) => {
                self.interrupt()?;
            }
            (_, KeyCode::Tab) => self.complete(),
            (_, KeyCode::BackTab) => self.cycle_mode()?,
            _ => return self.edit(event),
        }
        Ok(Flow::Continue)
    }

    /// The question that the line may answer.
    pub(super) fn bound_question(&self) -> Option<&Question> {
        let question = self.scene.question()?;
        (self.answerable_question.as_ref() == Some(&question.id)).then_some(question)
    }

    fn edit(&mut self, event: &Event) -> Result<Flow> {
        if self.editor.is_empty() {
            let is_typed = matches!(event, Event::Key(key) if key.code.as_char().is_some());
            self.answerable_question = if is_typed {
                self.shown_question.clone()
            } else {
                None
            };
        }
        match self.editor.handle(event) {
            Some(line) if !line.is_empty() => self.enter(&line),
            _ => Ok(Flow::Continue),
        }
    }

    /// Ends the user's command, or else the lead's task. Returns whether there was either.
    fn interrupt(&mut self) -> Result<bool> {
        if let Some(child) = &self.child {
            child.kill();
        } else if let Some(task) = self.scene.state().unfinished_task(&Name::lead()) {
            debug!(task = %task.spec.id, "the user interrupts the lead");
            self.team.ask_running(Request::Kill(task.spec.id.into()))?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn interrupt_or_clear(&mut self) -> Result<()> {
        if self.interrupt()? {
            return Ok(());
        }
        if self.editor.is_empty() {
            self.is_about_to_leave = true;
            self.hint = vec![rich::line(
                "Ctrl-C again stops the team and leaves.",
                rich::FAINT,
            )];
        }
        self.editor.clear();
        Ok(())
    }

    /// Goes to the next of the modes that have a sandbox.
    fn cycle_mode(&mut self) -> Result<()> {
        let next = match self.scene.terms.permission {
            Permission::Ask => Permission::Workspace,
            Permission::Workspace => Permission::Readonly,
            Permission::Readonly | Permission::Full => Permission::Ask,
        };
        self.scene.terms = self.team.configure(None, Some(next))?;
        Ok(())
    }

    fn complete(&mut self) {
        let sources = Sources {
            skills: &self.conventions.skills,
            state: self.scene.state(),
            workspace: &self.workspace,
        };
        let Some(completed) = completion::complete(&self.editor.before_cursor(), &sources) else {
            return;
        };
        self.editor
            .replace_before_cursor(&completed.word, &completed.replacement);
        let choices = completed.choices.join("  ");
        self.hint = rich::wrapped(&choices, rich::FAINT, Screen::size().columns);
    }

    fn edit_in_own_editor(&mut self) -> Result<()> {
        let named = ["VISUAL", "EDITOR"].iter().filter_map(std::env::var_os);
        let program = named
            .into_iter()
            .find(|value| !value.is_empty())
            .unwrap_or("vi".into());

        let mut file = tempfile::Builder::new()
            .prefix("prompt-")
            .suffix(".md")
            .tempfile()?;
        file.write_all(self.editor.text().as_bytes())?;

        // The variable may hold arguments too, as in `code --wait`.
        let mut script = program.clone();
        script.push(" \"$1\"");
        let status = Command::new("sh")
            .arg("-c")
            .arg(script)
            .arg("sh")
            .arg(file.path())
            .status();
        if !status.context("cannot run sh")?.success() {
            bail!(
                "{} has failed, so the text is as it was; $EDITOR names another",
                program.display()
            );
        }

        let text = std::fs::read_to_string(file.path()).context("cannot read the edited text")?;
        self.editor.set_text(text.trim_end());
        self.answerable_question = None;
        Ok(())
    }
}
