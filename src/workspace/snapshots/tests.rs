//! The recorder and the reversal together, on real files and with real git.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use tempfile::TempDir;

use super::version::MAX_FILE_BYTES;
use super::*;
use crate::os::git::Git;
use crate::protocol::{FileChanges, PointNumber, Scope, Step};
use crate::store::TeamDir;
use crate::workspace::draft;

/// The key of the tool call that each step belongs to.
const CALL: &str = "a1-2-0";

const SEEDS: u64 = 60;
/// Some of these are at times a file, and at times the folder of another.
const NAMES: [&str; 7] = ["a", "b", "c", "d", "d/e", "d/f", "d/f/g"];

/// The mode and the content of every path in a folder.
type Tree = BTreeMap<PathBuf, (u32, Vec<u8>)>;

struct Bench {
    work: PathBuf,
    team: TeamDir,
    recorder: Recorder,
    store: Store,
    logged: Vec<FileChanges>,
    last_point: PointNumber,
    _folder: TempDir,
}

impl Bench {
    fn new() -> Self {
        Self::after(|_| {})
    }

    /// `set_up` fills the workspace first.
    fn after(set_up: impl FnOnce(&Path)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let work = root.join("work");
        fs::create_dir(&work).unwrap();
        set_up(&work);

        let team = TeamDir::new("t".parse().unwrap(), root.join("home/teams/t"));
        Self {
            recorder: Recorder::open(&team, &work).unwrap(),
            store: Store::open(&team).unwrap(),
            work,
            team,
            logged: Vec::new(),
            last_point: 0,
            _folder: folder,
        }
    }

    fn begin(&mut self, scope: Scope) -> (PointNumber, Step) {
        self.last_point += 1;
        let step = Step {
            serial: 0,
            call: Some(CALL.into()),
            scope,
            worktree: None,
        };
        let begun = (self.last_point, step);
        let round = Round {
            beginning: vec![begun.clone()],
            ..Round::default()
        };
        self.recorder
            .advance(&round, |found| self.logged.extend(found.changes));
        begun
    }

    fn end(&mut self, step: (PointNumber, Step)) {
        let round = Round {
            ending: vec![step],
            ..Round::default()
        };
        self.recorder.advance(&round, |found| {
            assert!(matches!(found.ended[..], [(_, None)]), "{:?}", found.ended);
            self.logged.extend(found.changes);
        });
    }

    /// Runs a script as a step of the team's.
    fn command(&mut self, script: &str) {
        let step = self.begin(Scope::Everything);
        shell(&self.work, script);
        self.end(step);
    }

    fn reversal(&mut self) -> Reversal {
        let mut changes = Vec::new();
        for logged in &self.logged {
            changes.extend(self.store.get_json::<Vec<Change>>(&logged.list).unwrap());
        }
        Reversal::of(changes, &mut self.store).unwrap()
    }

    fn undo(&mut self) -> Reversal {
        let reversal = self.reversal();
        self.restore(&reversal);
        reversal
    }

    fn restore(&mut self, reversal: &Reversal) {
        let left_alone = restore(&reversal.changes, &mut self.store).unwrap();
        assert_eq!(left_alone, [] as [PathBuf; 0]);
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.work.join(name)).unwrap()
    }

    fn tree(&self) -> Tree {
        let mut tree = Tree::new();
        let mut folders = vec![self.work.clone()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap() {
                let path = entry.unwrap().path();
                let metadata = path.symlink_metadata().unwrap();
                let mut content = Vec::new();
                if metadata.is_dir() {
                    folders.push(path.clone());
                } else if metadata.is_symlink() {
                    content.extend(path.read_link().unwrap().as_os_str().as_bytes());
                } else {
                    content = fs::read(&path).unwrap();
                }
                tree.insert(path, (metadata.permissions().mode(), content));
            }
        }
        tree
    }

    /// The lines of all files, with the file that each is in.
    fn lines(&self) -> Vec<(PathBuf, String)> {
        let mut lines = Vec::new();
        for (path, (_, content)) in self.tree() {
            let content = String::from_utf8(content).unwrap();
            lines.extend(content.lines().map(|line| (path.clone(), line.to_owned())));
        }
        lines
    }
}

fn shell(folder: &Path, script: &str) {
    let mut command = std::process::Command::new("sh");
    command
        .args(["-ec", script])
        .current_dir(folder)
        .env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap());
    assert!(command.status().unwrap().success(), "{script}");
}

const COMMIT: &str = "git init -q; git add .; git -c user.name=n -c user.email=e commit -qm Begin";

/// Changes one path at random. Whatever it writes is `word`, which no other edit writes.
fn edit_at_random(path: &Path, word: &str, rng: &mut Rng) {
    let is_reachable = path
        .parent()
        .is_some_and(|it| it.is_dir() && !it.is_symlink());
    let Ok(metadata) = path.symlink_metadata() else {
        match rng.u8(..6) {
            _ if !is_reachable => {}
            0..3 => fs::write(path, format!("{word}\n")).unwrap(),
            3..5 => fs::create_dir(path).unwrap(),
            _ => symlink(word, path).unwrap(),
        }
        return;
    };

    match rng.u8(..10) {
        0 if metadata.is_dir() => fs::remove_dir_all(path).unwrap(),
        0 => fs::remove_file(path).unwrap(),
        1 if !metadata.is_symlink() => {
            let mode = rng.choice([0o700, 0o750, 0o755]).unwrap();
            fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        }
        choice if metadata.is_file() => {
            let content = fs::read_to_string(path).unwrap();
            let mut lines: Vec<&str> = content.lines().collect();
            let index = rng.usize(..lines.len());
            if choice < 5 {
                lines[index] = word;
            } else {
                lines.insert(index, word);
            }
            fs::write(path, lines.join("\n") + "\n").unwrap();
        }
        _ => {}
    }
}

#[test]
fn undo_spares_the_users_edits_and_redo_restores_everything() {
    let mut outcomes = BTreeMap::new();
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let mut bench =
            Bench::after(|work| shell(work, "mkdir d; seq 40 > a; seq 41 80 | tee b > d/e"));
        let at_the_start = bench.tree();
        let is_user_at_work = seed % 4 != 0;

        for turn in 0..12 {
            let path = bench.work.join(rng.choice(NAMES).unwrap());
            let scope = match rng.u8(..3) {
                0 if is_user_at_work => {
                    edit_at_random(&path, &format!("user {turn}"), &mut rng);
                    continue;
                }
                1 => Scope::File(path.clone()),
                _ => Scope::Everything,
            };
            let step = bench.begin(scope);
            edit_at_random(&path, &format!("team {turn}"), &mut rng);
            bench.end(step);
        }
        let before_undo = bench.tree();
        let mut users_lines = bench.lines();
        users_lines.retain(|(_, line)| line.starts_with("user"));

        let undo = bench.undo();
        let lines = bench.lines();
        if undo.overlaps.is_empty() {
            let lost = users_lines.iter().find(|line| !lines.contains(line));
            assert_eq!(lost, None, "seed {seed}");
            let left = lines.iter().find(|(_, line)| line.starts_with("team"));
            assert_eq!(left, None, "seed {seed}");
        }
        if !is_user_at_work {
            assert_eq!(bench.tree(), at_the_start, "seed {seed}");
        }
        *outcomes
            .entry((undo.overlaps.is_empty(), users_lines.is_empty()))
            .or_insert(0) += 1;

        let redo = Reversal::of(undo.changes, &mut bench.store).unwrap();
        bench.restore(&redo);
        assert!(redo.overlaps.is_empty(), "seed {seed}");
        assert_eq!(bench.tree(), before_undo, "seed {seed}");
    }
    // This guards the test itself, which must meet edits of the user's that overlap and that do
    // not.
    assert!(
        outcomes[&(true, false)] > 5 && outcomes[&(false, false)] > 5,
        "{outcomes:?}"
    );
}

#[test]
fn files_come_back_byte_for_byte_whatever_their_names_and_attributes() {
    let mut bench = Bench::after(|work| {
        fs::write(work.join(OsStr::from_bytes(b"odd\xff\n\"name")), "odd").unwrap();
        shell(
            work,
            &format!(
                "printf 'crlf text\nsecret filter=rot\nid ident\n' > .gitattributes
                 printf 'a\r\nb\r\n' > crlf; echo plain > secret; echo '$Id: 1 $' > id
                 echo key > private; chmod 600 private; ln -s nowhere link; mkdir empty
                 git init -q; git config filter.rot.clean 'tr a-z b-za'; sleep 1; {COMMIT}"
            ),
        );
    });
    let before = bench.tree();

    bench.command("rm -r odd* crlf secret id private link empty");
    bench.undo();

    assert_eq!(bench.tree(), before);
}

#[test]
fn what_git_has_is_not_copied_and_what_has_changed_outlives_the_repository() {
    // The pause lets the stamps settle. A file that has only just changed is read again.
    let mut bench = Bench::after(|work| {
        shell(
            work,
            &format!("seq 9 > a; seq 8 > b; seq 7 > c; {COMMIT}; sleep 0.05"),
        )
    });

    bench.command("true");
    assert_eq!(bench.store.blobs().unwrap(), []);

    bench.command("echo new > a");
    shell(&bench.work, "rm -rf .git");
    bench.undo();
    assert_eq!(bench.read("a").lines().count(), 9);
}

#[test]
fn a_file_whose_only_copy_git_has_collected_is_named() {
    let mut bench = Bench::after(|work| shell(work, "seq 9 > a; git init -q; git add a"));

    bench.command("git rm -qf a; git gc -q --prune=now");

    let unkept = bench.reversal().unkept;
    assert_eq!(unkept, [(bench.work.join("a"), Unkept::Collected)].into());
}

#[test]
fn ignored_files_stay_even_when_a_step_stops_ignoring_them() {
    let mut bench = Bench::after(|work| {
        let files = "mkdir cache; echo 1 | tee .env cache/x cache/tracked > code";
        let ignore = "printf '.env\ncache\n' > .gitignore";
        shell(
            work,
            &format!("{files}; {ignore}; git init -q; git add -f cache/tracked; {COMMIT}"),
        );
    });

    bench.command("echo code > .gitignore; echo 2 | tee code cache/tracked > cache/y");
    let undo = bench.undo();

    for file in [".env", "cache/x", "cache/tracked", "code"] {
        assert_eq!(bench.read(file), "1\n", "{file}");
    }
    assert_eq!(undo.unkept[&bench.work.join(".env")], Unkept::Ignored);
}

#[test]
fn a_folder_that_an_edit_is_the_first_to_find_uncovered_stays() {
    let mut bench = Bench::after(|work| shell(work, "mkdir data; echo data > .gitignore"));
    let command = bench.begin(Scope::Everything);
    shell(&bench.work, "echo 1 > data/db; : > .gitignore");
    let edit = bench.begin(Scope::File(bench.work.join("data/README")));
    bench.end(edit);
    bench.end(command);

    bench.undo();

    assert_eq!(bench.read("data/db"), "1\n");
}

#[test]
fn a_file_that_was_moved_in_stays_and_one_that_was_renamed_goes_back() {
    // The pause makes the files older than the step by more than a tick of the clock.
    let files = "echo 1 | tee .env ../outside > a; echo .env > .gitignore; sleep 0.05";
    let mut bench = Bench::after(|work| shell(work, files));
    if bench.work.metadata().unwrap().created().is_err() {
        return eprintln!("skipped: this file system does not know when a file was made");
    }

    bench.command("mv .env local; mv ../outside inside; mv a b; echo 2 >> b");
    let undo = bench.undo();

    for file in ["local", "inside"] {
        assert_eq!(bench.read(file), "1\n");
        assert_eq!(undo.unkept[&bench.work.join(file)], Unkept::MovedIn);
    }
    assert_eq!(bench.read("a"), "1\n");
    assert!(!bench.work.join("b").exists());
}

#[test]
fn a_file_that_has_grown_too_large_comes_back() {
    let mut bench = Bench::after(|work| shell(work, "echo 1 > data"));

    bench.command(&format!("truncate -s {} data", MAX_FILE_BYTES + 1));
    bench.undo();

    assert_eq!(bench.read("data"), "1\n");
}

#[test]
fn a_large_file_is_named_and_left() {
    let mut bench = Bench::new();

    bench.command(&format!("truncate -s {} large", MAX_FILE_BYTES + 1));
    let undo = bench.undo();

    assert_eq!(
        undo.unkept,
        [(bench.work.join("large"), Unkept::TooLarge)].into()
    );
    assert!(bench.work.join("large").exists());
}

#[test]
fn overlapping_commands_share_a_change_and_an_edit_keeps_its_own() {
    let mut bench = Bench::new();
    let first = bench.begin(Scope::Everything);
    shell(&bench.work, "touch early");
    let second = bench.begin(Scope::Everything);
    let edit = bench.begin(Scope::File(bench.work.join("edited")));
    shell(&bench.work, "touch edited shared");
    for step in [edit, first, second] {
        bench.end(step);
    }

    let found = bench
        .logged
        .iter()
        .map(|it| (it.files.join(" "), it.points.clone()));
    let expected = [
        ("early", vec![1]),
        ("edited", vec![3]),
        ("shared", vec![1, 2]),
    ];
    assert_eq!(
        Vec::from_iter(found),
        expected.map(|(name, points)| (name.to_owned(), points))
    );
}

#[test]
fn the_next_recorder_finds_what_a_step_that_was_cut_off_has_changed() {
    let mut bench = Bench::after(|work| shell(work, "echo 1 | tee a > b"));
    let before = bench.tree();
    let step = bench.begin(Scope::Everything);
    shell(&bench.work, "echo 2 | tee a > new; rm b");
    bench.recorder.show_life();

    bench.recorder = Recorder::open(&bench.team, &bench.work).unwrap();
    bench.end(step);
    bench.undo();

    assert_eq!(bench.tree(), before);
}

#[test]
fn a_change_that_is_found_again_after_a_crash_is_not_taken_for_the_users() {
    let mut bench = Bench::after(|work| shell(work, "echo 1 > a"));
    let before = bench.tree();
    bench.command("echo 2 >> a");
    let step = bench.begin(Scope::Everything);
    let log = bench.team.undo().join("inventory.jsonl");
    let log_at_the_crash = fs::read(&log).unwrap();

    // The journal gets this change, but the crash comes before the log does.
    shell(&bench.work, "echo 3 >> a");
    bench.command("true");
    fs::write(&log, log_at_the_crash).unwrap();
    shell(&bench.work, "echo 4 >> a");
    bench.recorder.show_life();

    bench.recorder = Recorder::open(&bench.team, &bench.work).unwrap();
    bench.end(step);

    assert_eq!(bench.undo().overlaps, [].into());
    assert_eq!(bench.tree(), before);
}

#[test]
fn an_edit_that_was_killed_leaves_no_draft() {
    for is_recorder_killed in [false, true] {
        let mut bench = Bench::new();
        let file = bench.work.join("new/file");
        let step = bench.begin(Scope::File(file.clone()));
        shell(&bench.work, "mkdir new");
        fs::write(draft::beside(&file, CALL), "half").unwrap();
        bench.recorder.show_life();

        if is_recorder_killed {
            bench.recorder = Recorder::open(&bench.team, &bench.work).unwrap();
        }
        bench.end(step);
        bench.undo();

        assert_eq!(bench.tree(), Tree::new());
    }
}

#[test]
fn the_draft_of_an_edit_that_a_command_has_outlasted_does_not_come_back() {
    let mut bench = Bench::new();
    let draft = draft::beside(&bench.work.join("file"), CALL);
    fs::write(&draft, "half").unwrap();

    let command = bench.begin(Scope::Everything);
    fs::remove_file(&draft).unwrap();
    bench.end(command);
    bench.undo();

    assert_eq!(bench.tree(), Tree::new());
}

#[test]
fn nothing_is_written_through_a_link_that_has_replaced_a_folder() {
    let mut bench = Bench::after(|work| shell(work, "mkdir d elsewhere; echo 1 > d/file"));
    bench.command("rm d/file");
    shell(&bench.work, "rmdir d; ln -s elsewhere d");

    let undo = bench.undo();

    assert_eq!(undo.overlaps, [bench.work.join("d")].into());
    assert!(!bench.work.join("elsewhere/file").exists());
}

#[test]
fn a_repository_among_the_files_runs_no_program() {
    let filter =
        "git config filter.x.clean 'touch ../ran; cat'; echo '* filter=x' > .gitattributes";
    let mut bench = Bench::after(|work| {
        shell(
            work,
            &format!("mkdir inner; cd inner; echo 1 > a; {COMMIT}; {filter}; echo 2 > a"),
        );
    });
    let inner = Git::at(&bench.work.join("inner"));

    bench.command("echo 3 > inner/a");
    bench.undo();

    assert_eq!(bench.read("inner/a"), "2\n");
    assert!(!bench.work.join("ran").exists());
    inner.bytes_blocking(&["diff"]).unwrap();
    assert!(bench.work.join("ran").exists(), "the filter is not set up");
}
