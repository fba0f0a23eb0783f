use serde::Deserialize;
use serde_json::Value;

use super::capture::Capture;
use super::{Outcome, Place, files, input};

#[derive(Deserialize)]
pub struct Input {
    pattern: String,
    path: Option<String>,
}

pub fn spec() -> (String, Value) {
    let fields = [
        ("pattern", "string", "Such as **/* for every file"),
        ("path?", "string", "The folder to search"),
    ];
    (
        "List the files whose paths match a pattern.".into(),
        input::schema(&fields),
    )
}

pub fn run(input: Input, place: &Place) -> Outcome {
    // Starting below the pattern's fixed folders is quicker, and lets it be absolute or name an ignored folder.
    let fixed = input
        .pattern
        .find(['*', '?', '[', '{'])
        .unwrap_or(input.pattern.len());
    let (folder, pattern) = input.pattern.split_at(
        input.pattern[..fixed]
            .rfind('/')
            .map_or(0, |slash| slash + 1),
    );
    let base = place
        .access
        .readable(input.path.as_deref().unwrap_or_default())?;
    let root = place
        .access
        .readable(&crate::workspace::resolve(&base, folder).to_string_lossy())?;
    let matcher = match (folder, pattern) {
        (_, "") => files::matcher("*")?,
        ("", _) => files::matcher(pattern)?,
        _ => files::matcher(&format!("./{pattern}"))?,
    };
    let mut found = Capture::new(place);
    for path in files::walk(&root, &place.access)?
        .filter(|path| matcher.is_match(path.strip_prefix(&root).unwrap_or(path)))
    {
        found.line(&files::shown(place.access.folder(), &path));
        if found.is_full() {
            break;
        }
    }
    Ok(found.finish("No files match. The pattern **/* lists them all."))
}
