//! Numbers and tables for people.

use unicode_width::UnicodeWidthStr;

use crate::protocol::{Millis, text};

pub fn tokens(count: u64) -> String {
    match count {
        ..10_000 => count.to_string(),
        10_000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}

pub fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.1 { format!("${usd:.4}") } else { format!("${usd:.2}") }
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
    let cost = cost.filter(|usd| *usd > 0.0).map(|usd| format!(", {}", dollars(usd)));
    format!("{} tokens{}", tokens(token_count), cost.unwrap_or_default())
}

pub fn padded(cell: &str, width: usize) -> String {
    format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width())))
}

pub fn table<const N: usize>(heading: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = [heading.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line =
        |row: &[String; N]| row.iter().zip(widths).map(|(cell, width)| padded(cell, width + 2)).collect::<String>();
    text::printable(&rows.iter().map(|row| line(row).trim_end().to_owned()).collect::<Vec<_>>().join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_with_wide_characters() {
        let rows = [["研究员", "1"], ["w", "2"]].map(|row| row.map(str::to_owned));
        assert_eq!(table(["NAME", "N"], rows), "NAME    N\n研究员  1\nw       2");
    }
}
