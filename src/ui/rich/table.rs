//! Laying out a table of Markdown.

use super::{FAINT, Line, PLAIN, line, span, wrap_words};

const COLUMN_GAP: usize = 2;

/// The first row is the heading. A table that is wider than `columns` becomes a list of records.
pub fn lay_out(rows: Vec<Vec<Line>>, columns: usize) -> Vec<Line> {
    let mut widths = vec![0; rows.first().map_or(0, Vec::len)];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.width().max(*width);
        }
    }

    let total = widths.iter().sum::<usize>() + COLUMN_GAP * widths.len().saturating_sub(1);
    if total > columns && rows.len() > 1 {
        return as_records(&rows[0], &rows[1..], columns);
    }
    let mut lines = Vec::from_iter(rows.into_iter().map(|row| as_grid_row(row, &widths)));
    lines.insert(lines.len().min(1), line("─".repeat(total), FAINT));
    lines
}

fn as_grid_row(cells: Vec<Line>, widths: &[usize]) -> Line {
    let mut row = Line::default();
    let mut blanks = 0;
    for (cell, width) in cells.into_iter().zip(widths) {
        row.spans.push(span(" ".repeat(blanks), PLAIN));
        blanks = width - cell.width() + COLUMN_GAP;
        row.spans.extend(cell.spans);
    }
    row
}

fn as_records(heading: &[Line], rows: &[Vec<Line>], columns: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    for row in rows {
        if !lines.is_empty() {
            lines.push(Line::default());
        }
        for (name, cell) in heading.iter().zip(row) {
            let spans = [&name.spans[..], &[span(": ", PLAIN)], &cell.spans].concat();
            lines.extend(wrap_words(spans, columns));
        }
    }
    lines
}
