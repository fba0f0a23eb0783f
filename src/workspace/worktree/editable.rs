//! Leading Python to a worktree that cannot stand at the path of the user's checkout.
//!
//! An editable install names the user's checkout. `PYTHONPATH` comes before it, so the same folders
//! of the worktree are put there.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The folders of the worktree at `root` that stand for those which the user has installed.
///
/// This is the best that can be done, and the user is told so. What cannot be read is passed over.
pub fn python_path(users_top: &Path, root: &Path, borrowed: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let mut environments = Vec::from_iter(borrowed.iter().map(|path| users_top.join(path)));
    for variable in ["VIRTUAL_ENV", "CONDA_PREFIX"] {
        environments.extend(std::env::var_os(variable).map(PathBuf::from));
    }

    let mut folders = BTreeSet::new();
    for environment in environments {
        let versions = entries_of(&environment.join("lib"));
        for file in versions.flat_map(|version| entries_of(&version.join("site-packages"))) {
            for installed in folders_named_by(&file, users_top) {
                folders.extend(
                    installed
                        .strip_prefix(users_top)
                        .map(|rest| root.join(rest)),
                );
            }
        }
    }
    Vec::from_iter(folders)
}

/// The folders that a file in `site-packages` adds to Python's search.
fn folders_named_by(file: &Path, users_top: &Path) -> Vec<PathBuf> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_finder = name.starts_with("__editable__") && name.ends_with("_finder.py");
    if !is_finder && !name.ends_with(".pth") {
        return Vec::new();
    }
    let text = fs::read_to_string(file).unwrap_or_default();
    if !is_finder {
        return text.lines().map(PathBuf::from).collect();
    }

    // A finder of setuptools has the path of each package in quotes, on its line `MAPPING`.
    let mapping = text.lines().filter(|line| line.starts_with("MAPPING"));
    let quoted = mapping.flat_map(|line| line.split('\''));
    let packages = quoted
        .map(Path::new)
        .filter(|path| path.starts_with(users_top));
    packages
        .filter_map(|path| path.parent().map(Path::to_owned))
        .collect()
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_editable_install_lead_to_the_worktree() {
        let top = tempfile::tempdir().unwrap();
        let packages = top.path().join(".venv/lib/python3.12/site-packages");
        fs::create_dir_all(&packages).unwrap();
        let users = top.path().display();
        let paths = format!("{users}/src\n/elsewhere\nimport hook\n");
        fs::write(packages.join("a.pth"), paths).unwrap();
        let mapping = format!("MAPPING: dict[str, str] = {{'b': '{users}/flat/b'}}\n");
        fs::write(packages.join("__editable___b_1_finder.py"), mapping).unwrap();

        let borrowed = BTreeSet::from([".venv".into()]);
        let folders = python_path(top.path(), Path::new("/worktree"), &borrowed);

        assert_eq!(
            folders,
            ["/worktree/flat", "/worktree/src"].map(PathBuf::from)
        );
    }
}
