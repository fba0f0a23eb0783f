//! Numbers and tables for people.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::protocol::{Millis, text};

pub fn tokens(count: u64) -> String {
    match count {
        ..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}

pub fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.1 {
        format!("${usd:.4}")
    } else {
        format!("${usd:.2}")
    }
}

pub fn bytes(count: u64) -> String {
    match count >> 20 {
        0 => format!("{}K", count >> 10),
        1..1024 => format!("{}M", count >> 20),
        _ => format!("{:.1}G", count as f64 / f64::from(1 << 30)),
    }
}

pub fn span(ms: Millis) -> String {
    match ms / 1000 {
        ..60 => format!("{:.1}s", ms as f64 / 1e3),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// `1200 tokens, $0.0040`, without the dollars if they are nothing or not known.
pub fn spend(token_count: u64, cost: Option<f64>) -> String {
    let cost = cost
        .filter(|usd| *usd > 0.0)
        .map(|usd| format!(", {}", dollars(usd)));
    format!("{} tokens{}", tokens(token_count), cost.unwrap_or_default())
}

pub fn padded(cell: &str, width: usize) -> String {
    format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width())))
}

/// How many bytes of a line fit in so many columns.
fn fitting(line: &str, columns: usize) -> usize {
    let mut used = 0;
    let too_wide = |(_, c): &(usize, char)| {
        used += c.width().unwrap_or(0);
        used > columns
    };
    line.char_indices()
        .find(too_wide)
        .map_or(line.len(), |(at, _)| at)
}

pub fn clipped(line: &str, columns: usize) -> String {
    if line.width() <= columns {
        line.to_owned()
    } else {
        format!("{}…", &line[..fitting(line, columns.saturating_sub(1))])
    }
}

/// The text in rows that fit, broken at blanks where it has any, and safe for a terminal.
pub fn wrapped(words: &str, columns: usize) -> Vec<String> {
    let mut rows = Vec::new();
    for mut line in text::printable(words).replace('\t', "    ").split('\n') {
        while let fits = fitting(line, columns.max(2))
            && fits < line.len()
        {
            let end = line[..fits]
                .rfind(' ')
                .filter(|blank| *blank > fits / 2)
                .map_or(fits, |blank| blank + 1);
            rows.push(line[..end].to_owned());
            line = &line[end..];
        }
        rows.push(line.to_owned());
    }
    rows
}

/// `2 running, 1 failed; 12.0k tokens, $0.04`.
pub fn headline(state: &crate::coordinator::State) -> String {
    let counts = state.status_counts();
    let total = state.total();
    let counts = text::list(
        counts
            .iter()
            .map(|(status, count)| format!("{count} {status}")),
    );
    format!(
        "{}; {}",
        if counts.is_empty() {
            "no tasks"
        } else {
            &counts
        },
        spend(total.tokens, total.cost)
    )
}

pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<[String; N]> = [heading.map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].width())
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        row.iter()
            .zip(widths)
            .map(|(cell, width)| padded(cell, width + 2))
            .collect::<String>()
    };
    text::printable(
        &rows
            .iter()
            .map(|row| line(row).trim_end().to_owned())
            .collect::<Vec<_>>()
            .join("\n"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_with_wide_characters() {
        let rows = [["研究员", "1"], ["w", "2"]].map(|row| row.map(str::to_owned));
        assert_eq!(
            table(["NAME", "N"], rows),
            "NAME    N\n研究员  1\nw       2"
        );
    }
}
