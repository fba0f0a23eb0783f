//! A module uses only those in rows below its own.

use std::path::Path;

const ROWS: [&[&str]; 11] = [
    &["cli"],
    &["ui", "bridge", "node"],
    &["client"],
    &["coordinator"],
    &["worker"],
    &["workflow", "remote", "gateway", "agent"],
    &["tools", "model", "mcp", "github"],
    &["workspace", "config"],
    &["store"],
    &["os"],
    &["protocol"],
];

#[test]
fn every_import_points_down_and_unsafe_stays_in_os() {
    let row = |module: &str| ROWS.iter().position(|row| row.contains(&module));
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in ignore::Walk::new(&source).flatten().filter(|entry| {
        entry.depth() > 1 && entry.path().extension().is_some_and(|end| end == "rs")
    }) {
        let own = file
            .path()
            .strip_prefix(&source)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap();
        let (own_row, text) = (
            row(own).unwrap(),
            std::fs::read_to_string(file.path()).unwrap(),
        );
        for rest in text.split("crate::").skip(1) {
            let end = if rest.starts_with('{') {
                rest.find(';')
            } else {
                rest.find(|c: char| !c.is_alphanumeric())
            };
            for used in rest[..end.unwrap()]
                .split(|c: char| !c.is_alphanumeric())
                .filter(|used| *used != own)
            {
                assert!(
                    row(used).is_none_or(|row| row > own_row),
                    "{} uses {used}",
                    file.path().display()
                );
            }
        }
        assert!(
            own == "os" || !text.contains("unsafe_code"),
            "{} allows unsafe",
            file.path().display()
        );
    }
}
