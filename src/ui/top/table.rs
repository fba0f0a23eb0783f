//! The dashboard's table of agents.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Cell, Row, Table};
use unicode_width::UnicodeWidthStr;

use crate::coordinator::{Agent, State, TreeNode};
use crate::protocol::{Millis, Name, Status, text};
use crate::ui::{columns, figures};

/// The last four are padded to [`FIGURE_WIDTHS`], so that they stand at the right as figures do.
const HEADINGS: [&str; 7] = [
    "AGENT", "STATUS", "DOING", "   FOR", "TOKENS", "   COST", "  MEM",
];
const MIN_NAME_WIDTH: usize = 5;
const STATUS_WIDTH: usize = 9;
/// The widths of the last four columns.
const FIGURE_WIDTHS: [usize; 4] = [6, 6, 7, 5];
/// What stands before an agent's name for each agent above it.
const INDENT: &str = "  ";
const MAX_DOING_CHARS: usize = 300;

/// All that one drawing of the table needs.
pub struct AgentTable<'a> {
    pub state: &'a State,
    /// All the rows, including those that are scrolled out of sight.
    pub nodes: &'a [TreeNode<'a>],
    /// The index of the first row that shows.
    pub first_row: usize,
    pub selected: &'a Name,
    pub uses_colour: bool,
    pub now: Millis,
    /// Gives the bytes that the process with a pid uses.
    pub memory: fn(u32) -> u64,
}

/// The widths of the two columns that depend on the screen.
#[derive(Clone, Copy)]
struct Widths {
    name: usize,
    doing: usize,
}

/// What an agent is doing or has done, and for how long.
#[derive(Default)]
struct Doing {
    words: String,
    time: Option<Millis>,
}

impl AgentTable<'_> {
    /// How many agents an area shows under the headings. It counts as showing at least one.
    pub fn rows_in(area: Rect) -> usize {
        usize::from(area.height.saturating_sub(1)).max(1)
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect) {
        let widths = self.widths(area.width.into());
        let mut constraints = Vec::new();
        let leading_widths = [widths.name, STATUS_WIDTH, widths.doing];
        for width in leading_widths.into_iter().chain(FIGURE_WIDTHS) {
            constraints.push(Constraint::Length(width as u16));
        }

        let from_first = self.nodes.iter().skip(self.first_row);
        let shown = from_first.take(Self::rows_in(area));
        let rows = shown.map(|node| self.row(node, widths));
        let table = Table::new(rows, constraints).header(Row::new(HEADINGS).underlined());
        frame.render_widget(table, area);
    }

    /// Names get up to a quarter of the screen, and `DOING` gets what the other columns leave.
    fn widths(&self, screen_width: usize) -> Widths {
        let mut widest_name = MIN_NAME_WIDTH;
        for TreeNode { agent, level } in self.nodes {
            let indented_width = level * INDENT.len() + agent.spec.name.as_str().width();
            widest_name = widest_name.max(indented_width);
        }
        let max_name_width = MIN_NAME_WIDTH.max(screen_width / 4);
        let name_width = widest_name.min(max_name_width);

        let figures_width: usize = FIGURE_WIDTHS.iter().sum();
        let gaps_width = HEADINGS.len() - 1;
        let other_columns_width = name_width + STATUS_WIDTH + figures_width + gaps_width;
        Widths {
            name: name_width,
            doing: screen_width.saturating_sub(other_columns_width),
        }
    }

    fn row(&self, node: &TreeNode, widths: Widths) -> Row<'static> {
        let agent = node.agent;
        let name = &agent.spec.name;
        let indented_name = format!("{}{name}", INDENT.repeat(node.level));
        let name_cell = Cell::from(columns::clip(&indented_name, widths.name));

        let doing = self.doing(name);
        let mut words = text::printable(&text::preview(&doing.words, MAX_DOING_CHARS));
        if let Some(remote_node) = &agent.node {
            words = format!("[{remote_node}] {words}");
        }
        let memory = agent.own_pid(self.state).map(self.memory);

        let row = Row::new([
            name_cell.style(self.style(agent_colour(agent))),
            self.status_cell(name),
            Cell::from(columns::clip(&words, widths.doing)),
            figure_cell(doing.time.map(figures::span)),
            figure_cell(Some(figures::tokens(agent.tally.spent.tokens))),
            figure_cell(agent.tally.cost().map(figures::dollars)),
            figure_cell(memory.map(figures::bytes)),
        ]);
        if name == self.selected {
            return row.reversed();
        }
        row
    }

    fn doing(&self, agent: &Name) -> Doing {
        if let Some(current) = self.state.activity(agent) {
            return Doing {
                words: current.activity.to_string(),
                time: Some(self.now.saturating_sub(current.since)),
            };
        }
        let Some(task) = self.state.latest_task(agent) else {
            return Doing::default();
        };
        match task.notification() {
            Some(notification) => Doing {
                words: notification.summary.clone(),
                time: Some(notification.duration_ms),
            },
            None => Doing {
                words: task.spec.description.clone(),
                time: None,
            },
        }
    }

    fn status_cell(&self, agent: &Name) -> Cell<'static> {
        match self.state.status(agent) {
            Some(status) => Cell::from(status.to_string()).style(self.style(status_colour(status))),
            None => Cell::from("idle"),
        }
    }

    fn style(&self, colour: Option<Color>) -> Style {
        match colour {
            Some(colour) if self.uses_colour => Style::new().fg(colour),
            _ => Style::new(),
        }
    }
}

fn figure_cell(figure: Option<String>) -> Cell<'static> {
    match figure {
        Some(figure) => Cell::from(Line::from(figure).right_aligned()),
        None => Cell::default(),
    }
}

fn status_colour(status: Status) -> Option<Color> {
    match status {
        Status::Running => Some(Color::Cyan),
        Status::Completed => Some(Color::Green),
        Status::Failed | Status::Killed => Some(Color::Red),
        Status::Pending => None,
    }
}

/// The colour that the agent's file names.
fn agent_colour(agent: &Agent) -> Option<Color> {
    match agent.spec.profile.color.as_deref()? {
        "purple" | "pink" => Some(Color::Magenta),
        "orange" => Some(Color::Indexed(208)),
        // A colour is only an ornament, so one that is not known leaves the name plain.
        other => other.parse().ok(),
    }
}
