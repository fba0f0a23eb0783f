//! Drawing the dashboard. No I/O.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Cell, Paragraph, Row, Table};
use unicode_width::UnicodeWidthStr;

use crate::coordinator::{Agent, State};
use crate::protocol::{Millis, Name, Status, text};
use crate::ui::editor::Editor;
use crate::ui::figures;

const KEYS: &str = "↑↓ move  Enter read  s send  x kill  a/d approve/deny  f filter  q leave";

#[derive(Default)]
pub enum Mode {
    #[default]
    List,
    /// `up` counts the rows scrolled back from the end.
    Transcript {
        text: Vec<String>,
        up: usize,
    },
    Send(Editor),
    Kill,
}

pub struct View {
    pub team: Name,
    pub state: State,
    pub is_up: bool,
    pub selected: Name,
    pub mode: Mode,
    /// Hides the agents that are idle or have completed.
    pub is_filtered: bool,
    /// The outcome of the last key.
    pub notice: Option<String>,
    pub is_plain: bool,
    pub first_row: usize,
}

impl View {
    pub fn new(team: Name, state: State, is_plain: bool) -> Self {
        let (mode, notice, selected) = (Mode::List, None, Name::lead());
        Self {
            team,
            state,
            is_up: true,
            selected,
            mode,
            is_filtered: false,
            notice,
            is_plain,
            first_row: 0,
        }
    }

    pub fn rows(&self) -> Vec<(&Agent, usize)> {
        let matters = |name: &Name| {
            self.state
                .latest_task(name)
                .is_some_and(|task| task.status() != Status::Completed)
        };
        let mut rows: Vec<_> = self
            .state
            .tree()
            .into_iter()
            .map(|node| (node.agent, node.level))
            .collect();
        rows.retain(|(agent, _)| {
            !self.is_filtered || agent.spec.name == self.selected || matters(&agent.spec.name)
        });
        rows
    }

    pub fn position(&self) -> usize {
        self.rows()
            .iter()
            .position(|(agent, _)| agent.spec.name == self.selected)
            .unwrap_or(0)
    }

    /// `memory` weighs a process; it is asked only about the rows that are shown.
    pub fn draw(&mut self, frame: &mut Frame<'_>, now: Millis, memory: impl Fn(u32) -> u64) {
        let detail = if matches!(self.mode, Mode::Transcript { .. }) {
            Vec::new()
        } else {
            self.detail(frame.area())
        };
        let heights = [
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(detail.len() as u16),
            Constraint::Length(1),
        ];
        let [head, body, below, foot] = Layout::vertical(heights).areas(frame.area());
        let waiting = Some(self.state.questions.len())
            .filter(|count| *count > 0)
            .map(|count| format!("{count} to approve, "));
        let title = format!("{}{}", self.team, if self.is_up { "" } else { " (down)" });
        frame.render_widget(
            Line::from(vec![
                title.bold(),
                "  ".into(),
                waiting.unwrap_or_default().bold(),
                figures::headline(&self.state).into(),
            ]),
            head,
        );
        match &mut self.mode {
            Mode::Transcript { text, up } => draw_transcript(frame, body, text, up),
            _ => self.draw_agents(frame, body, now, memory),
        }
        frame.render_widget(Paragraph::new(detail), below);
        let footer = match (&self.mode, &self.notice) {
            (Mode::Send(editor), _) => {
                let (typed, cursor) =
                    editor.view(&format!("To {} > ", self.selected), foot.width.into());
                frame.set_cursor_position((cursor as u16, foot.y));
                typed.into()
            }
            (Mode::Kill, _) => format!("Kill {} and all below it? y/n", self.selected).bold(),
            (Mode::Transcript { .. }, _) => {
                format!("{}:  ↑↓ PgUp PgDn Home End scroll  Esc back", self.selected).dim()
            }
            (Mode::List, Some(notice)) => text::printable(&text::preview(notice, 500)).bold(),
            (Mode::List, None) => KEYS.dim(),
        };
        frame.render_widget(Line::from(footer), foot);
    }

    fn draw_agents(
        &mut self,
        frame: &mut Frame<'_>,
        area: Rect,
        now: Millis,
        memory: impl Fn(u32) -> u64,
    ) {
        let (position, height) = (
            self.position(),
            usize::from(area.height.saturating_sub(1)).max(1),
        );
        self.first_row = self
            .first_row
            .min(self.rows().len().saturating_sub(height))
            .clamp((position + 1).saturating_sub(height), position);
        let rows = self.rows();
        let widest = rows
            .iter()
            .map(|(agent, level)| agent.spec.name.as_str().width() + level * 2)
            .max()
            .unwrap_or(0);
        let names = widest.clamp(5, usize::from(area.width / 4).max(5));
        let (figures_width, gaps) = (9 + 6 + 6 + 7 + 5, 6);
        let doing = usize::from(area.width).saturating_sub(names + figures_width + gaps);
        let shown = rows
            .iter()
            .skip(self.first_row)
            .take(height)
            .map(|(agent, level)| {
                let (name, task) = (&agent.spec.name, self.state.latest_task(&agent.spec.name));
                let (activity, since) = self
                    .state
                    .activity(name)
                    .map(|now| (now.activity.to_string(), now.since))
                    .unzip();
                let ended = task.map(|task| {
                    task.notification()
                        .map_or(&task.spec.description, |ended| &ended.summary)
                });
                let activity = text::printable(&text::preview(
                    activity.as_ref().or(ended).map_or("", |words| words),
                    300,
                ));
                let time = since
                    .map(|since| now.saturating_sub(since))
                    .or(task.and_then(|task| Some(task.notification()?.duration_ms)));
                let (status, node) = (
                    self.state.status(name),
                    agent.node.as_ref().map(|node| format!("[{node}] ")),
                );
                let activity = node.unwrap_or_default() + &activity;
                let right = |figure: Option<String>| {
                    Cell::from(Line::from(figure.unwrap_or_default()).right_aligned())
                };
                let row = Row::new([
                    Cell::from(figures::clipped(
                        &format!("{}{name}", "  ".repeat(*level)),
                        names,
                    ))
                    .style(self.coloured(own_colour(agent))),
                    Cell::from(status.map_or("idle".into(), |status| status.to_string()))
                        .style(self.coloured(status.and_then(colour_of))),
                    Cell::from(figures::clipped(&activity, doing)),
                    right(time.map(figures::span)),
                    right(Some(figures::tokens(agent.tally.spent.tokens))),
                    right(agent.tally.cost().map(figures::dollars)),
                    right(
                        agent
                            .own_pid(&self.state)
                            .map(|pid| figures::bytes(memory(pid))),
                    ),
                ]);
                if *name == self.selected {
                    row.reversed()
                } else {
                    row
                }
            });
        let headings = [
            "AGENT", "STATUS", "DOING", "   FOR", "TOKENS", "   COST", "  MEM",
        ];
        let widths = [names, 9, doing, 6, 6, 7, 5].map(|width| Constraint::Length(width as u16));
        frame.render_widget(
            Table::new(shown, widths).header(Row::new(headings).underlined()),
            area,
        );
    }

    /// About the selected agent; its question, if it has one, as far as half the screen allows.
    fn detail(&self, area: Rect) -> Vec<Line<'static>> {
        let Some(agent) = self.state.agents.get(&self.selected) else {
            return Vec::new();
        };
        let task = self.state.latest_task(&self.selected);
        let facts = [
            Some(format!("{}/{}", self.position() + 1, self.rows().len())),
            Some(agent.spec.kind.clone()),
            task.map(|task| task.spec.id.to_string()),
            agent.location(),
            Some(text::count(agent.tally.turns.into(), "turn")),
            (agent.tally.restarts > 0).then(|| text::count(agent.tally.restarts.into(), "restart")),
            task.and_then(|task| Some(task.notification()?.changes.as_ref()?.branch.clone())),
        ];
        let facts = Line::from(
            text::printable(&facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")).dim(),
        );
        let question = self
            .state
            .questions
            .values()
            .find(|question| question.agent == self.selected);
        let mut asked = question
            .map(|question| {
                figures::wrapped(
                    &format!("Asks to run: {}", question.what),
                    area.width.into(),
                )
            })
            .unwrap_or_default();
        if let Some(last) = asked.get_mut(usize::from(area.height / 2)) {
            *last = "… and more: Enter shows all of it".into();
            asked.truncate(usize::from(area.height / 2) + 1);
        }
        [facts]
            .into_iter()
            .chain(asked.into_iter().map(|row| Line::from(row.bold())))
            .collect()
    }

    fn coloured(&self, colour: Option<Color>) -> Style {
        colour
            .filter(|_| !self.is_plain)
            .map_or_else(Style::new, |colour| Style::new().fg(colour))
    }
}

/// Only what is near the end is wrapped, so a long transcript costs no more than a short one.
fn draw_transcript(frame: &mut Frame<'_>, area: Rect, text: &[String], up: &mut usize) {
    let height = usize::from(area.height);
    let backwards = text.iter().rev().flat_map(|section| {
        figures::wrapped(section, area.width.into())
            .into_iter()
            .rev()
    });
    let rows: Vec<String> = backwards.take(up.saturating_add(height)).collect();
    *up = rows.len().saturating_sub(height);
    let lines = rows
        .into_iter()
        .skip(*up)
        .rev()
        .map(|row| Line::from(Span::from(row)));
    frame.render_widget(Paragraph::new(lines.collect::<Vec<_>>()), area);
}

fn colour_of(status: Status) -> Option<Color> {
    match status {
        Status::Running => Some(Color::Cyan),
        Status::Completed => Some(Color::Green),
        Status::Failed | Status::Killed => Some(Color::Red),
        Status::Pending => None,
    }
}

fn own_colour(agent: &Agent) -> Option<Color> {
    match agent.spec.profile.color.as_deref()? {
        "purple" | "pink" => Some(Color::Magenta),
        "orange" => Some(Color::Indexed(208)),
        other => other.parse().ok(),
    }
}
