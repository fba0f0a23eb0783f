use serde::Deserialize;
use serde_json::Value;

use super::{Outcome, Place, files, input};

#[derive(Deserialize)]
pub struct Input {
    file_path: String,
    content: String,
}

pub fn spec() -> (String, Value) {
    let fields = [("file_path", "string", ""), ("content", "string", "")];
    (
        "Create a file, or replace all of one. Missing folders are made.".into(),
        input::schema(&fields),
    )
}

pub fn run(Input { file_path, content }: Input, place: &Place) -> Outcome {
    let path = place.access.writable(&file_path)?;
    let failed = |error| format!("Cannot write {file_path}: {error}");
    std::fs::create_dir_all(path.parent().unwrap_or(&path)).map_err(failed)?;
    let (_folder, path) = files::hold_folder_of(&path).map_err(failed)?;
    files::replace(&path, content.as_bytes()).map_err(failed)?;
    Ok(format!("Wrote {} bytes to {file_path}.", content.len()))
}
