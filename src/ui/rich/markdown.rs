//! Rendering Markdown as lines.

use std::mem;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use super::code::Highlighter;
use super::{ACCENT, FAINT, Line, PLAIN, STRONG, Span, line, prefixed, span, table, wrap_words};

/// However deeply text is nested, it keeps this much room.
const MIN_COLUMNS: usize = 16;
const MAX_RULE_COLUMNS: usize = 40;

pub fn parser(source: &str) -> Parser<'_> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    Parser::new_ext(source, options)
}

/// The lines for a text, whose prose is at most `columns` wide.
pub fn render(source: &str, columns: usize) -> Vec<Line> {
    let mut renderer = Renderer {
        columns,
        ..Renderer::default()
    };
    for (event, range) in parser(source).into_offset_iter() {
        let written = &source[range];
        match event {
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) if is_name(written) => {
                renderer.write("__", PLAIN);
            }
            event => renderer.take(event),
        }
    }
    renderer.end_line();
    renderer.lines
}

/// Whether what Markdown takes for bold text is a name such as `__init__`.
fn is_name(written: &str) -> bool {
    written.starts_with("__") && !written.contains(char::is_whitespace)
}

#[derive(Default)]
struct Renderer {
    columns: usize,
    lines: Vec<Line>,
    /// The line that is being put together.
    spans: Vec<Span>,
    /// The styles that are in force, from the outermost in.
    styles: Vec<Style>,
    /// The quotes and the items of lists that the text is in, from the outermost in.
    margins: Vec<Margin>,
    /// The next number of each list that is open. A list with bullets has none.
    lists: Vec<Option<u64>>,
    /// The target of the link or the image that is open, and where its text begins in `spans`.
    links: Vec<(String, usize)>,
    code: Option<(Highlighter, String)>,
    /// The rows of the table that is open.
    table: Vec<Vec<Line>>,
    /// Whether a block has ended, so that the next one gets a blank line before it.
    needs_gap: bool,
}

/// What stands to the left of the lines in a quote or an item.
struct Margin {
    /// What the next line gets, such as a bullet.
    next: String,
    later: String,
}

impl Renderer {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) => match &mut self.code {
                Some((_, code)) => *code += &text,
                None => self.write(&text, PLAIN),
            },
            Event::Code(code) => self.write(&code, ACCENT),
            // What looks like a tag is more often code, such as `Vec<T>`.
            Event::Html(html) | Event::InlineHtml(html) => {
                for part in html.split_inclusive('\n') {
                    self.write(part.trim_end_matches('\n'), PLAIN);
                    if part.ends_with('\n') {
                        self.end_line();
                    }
                }
            }
            // Models mean their line breaks.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.start_block();
                self.add_row(line("─".repeat(self.room().min(MAX_RULE_COLUMNS)), FAINT));
                self.needs_gap = true;
            }
            Event::TaskListMarker(is_done) => {
                self.write(if is_done { "[x] " } else { "[ ] " }, PLAIN)
            }
            // The parser's options leave these out.
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start(&mut self, tag: Tag) {
        match tag {
            Tag::Paragraph | Tag::HtmlBlock | Tag::Table(_) => self.start_block(),
            Tag::Heading { .. } => {
                self.start_block();
                self.styles.push(STRONG.underlined());
            }
            Tag::BlockQuote(_) => {
                self.start_block();
                self.add_margin("│ ".into(), "│ ".into());
            }
            Tag::CodeBlock(kind) => {
                self.start_block();
                let highlighter = match kind {
                    CodeBlockKind::Fenced(info) => Highlighter::new(&info),
                    CodeBlockKind::Indented => Highlighter::new(""),
                };
                self.code = Some((highlighter, String::new()));
            }
            Tag::List(first_number) => {
                self.start_block();
                self.lists.push(first_number);
            }
            Tag::Item => self.start_item(),
            Tag::TableHead => {
                self.table.push(Vec::new());
                self.styles.push(STRONG);
            }
            Tag::TableRow => self.table.push(Vec::new()),
            Tag::Emphasis => self.styles.push(PLAIN.italic()),
            Tag::Strong => self.styles.push(STRONG),
            Tag::Strikethrough => self.styles.push(PLAIN.crossed_out()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), self.spans.len()));
                self.styles.push(PLAIN.underlined());
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Paragraph | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::Heading(_) => {
                self.styles.pop();
                self.end_block();
            }
            TagEnd::BlockQuote(_) | TagEnd::Item => {
                self.end_line();
                self.margins.pop();
            }
            TagEnd::CodeBlock => self.end_code(),
            TagEnd::List(_) => {
                self.lists.pop();
                self.needs_gap |= self.lists.is_empty();
            }
            TagEnd::TableCell => {
                let cell = Line::from(mem::take(&mut self.spans));
                if let Some(row) = self.table.last_mut() {
                    row.push(cell);
                }
            }
            TagEnd::Table => {
                for row in table::lay_out(mem::take(&mut self.table), self.room()) {
                    self.add_row(row);
                }
                self.end_block();
            }
            TagEnd::TableHead | TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {
                self.styles.pop();
            }
            TagEnd::Link | TagEnd::Image => self.end_link(),
            _ => {}
        }
    }

    fn start_item(&mut self) {
        self.start_block();
        let bullet = match self.lists.last_mut() {
            Some(Some(number)) => {
                *number += 1;
                format!("{}. ", *number - 1)
            }
            _ => "• ".to_owned(),
        };
        let blanks = " ".repeat(bullet.width());
        self.add_margin(bullet, blanks);
    }

    fn end_code(&mut self) {
        if let Some((mut highlighter, code)) = self.code.take() {
            for part in code.lines() {
                self.add_row(highlighter.line(part));
            }
        }
        self.end_block();
    }

    /// A link's target is always shown, so that no text can hide where it leads.
    fn end_link(&mut self) {
        self.styles.pop();
        let Some((target, first_span)) = self.links.pop() else {
            return;
        };
        let text = String::from_iter(
            self.spans
                .iter()
                .skip(first_span)
                .map(|it| it.content.as_ref()),
        );
        if text != target {
            self.write(&format!(" ({target})"), FAINT);
        }
    }

    fn write(&mut self, text: &str, style: Style) {
        let outer = self.styles.iter().fold(PLAIN, |all, next| all.patch(*next));
        self.spans.push(span(text, outer.patch(style)));
    }

    fn start_block(&mut self) {
        self.end_line();
        if mem::take(&mut self.needs_gap) {
            let margin = String::from_iter(self.margins.iter().map(|it| it.later.as_str()));
            self.lines.push(line(margin.trim_end(), FAINT));
        }
    }

    fn end_block(&mut self) {
        self.end_line();
        self.needs_gap = true;
    }

    fn end_line(&mut self) {
        if self.spans.is_empty() {
            return;
        }
        for row in wrap_words(mem::take(&mut self.spans), self.room()) {
            self.add_row(row);
        }
    }

    fn add_row(&mut self, row: Line) {
        let mut margin = String::new();
        for level in &mut self.margins {
            margin += &mem::replace(&mut level.next, level.later.clone());
        }
        self.lines.push(prefixed(span(margin, FAINT), row));
    }

    /// Text that is nested too deeply for the terminal gets no further margin.
    fn add_margin(&mut self, mut next: String, mut later: String) {
        if self.room() <= MIN_COLUMNS {
            next.clear();
            later.clear();
        }
        self.margins.push(Margin { next, later });
    }

    fn room(&self) -> usize {
        let margin: usize = self.margins.iter().map(|level| level.later.width()).sum();
        self.columns.saturating_sub(margin).max(MIN_COLUMNS)
    }
}
