//! Running `swarm` and other programs in a scene.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::scene::Scene;
use super::wait::poll_until;

/// The path of the program under test.
pub const SWARM: &str = env!("CARGO_BIN_EXE_swarm");

/// The exit code of a command that succeeded.
pub const EXIT_OK: i32 = 0;
/// The exit code of a command or a task that failed.
pub const EXIT_FAILED: i32 = 1;
/// The exit code for a mistake in the arguments or the settings.
pub const EXIT_USAGE: i32 = 2;
/// The exit code of a team that ran out of budget.
pub const EXIT_BUDGET: i32 = 3;
/// The exit code of a team that a signal told to stop.
pub const EXIT_INTERRUPTED: i32 = 130;

impl Scene {
    /// Runs `swarm` to its end, asserts that it succeeded, and returns its standard output.
    #[track_caller]
    pub fn run_ok(&self, args: &[&str]) -> String {
        self.run(args, EXIT_OK).stdout
    }

    /// Runs `swarm` to its end, and asserts its exit code.
    #[track_caller]
    pub fn run(&self, args: &[&str], expected_code: i32) -> Finished {
        self.launch(args).finish(expected_code)
    }

    /// Starts `swarm` and leaves it running.
    pub fn launch(&self, args: &[&str]) -> Running {
        self.launch_command(&mut self.command(args))
    }

    /// Starts any command and leaves it running.
    ///
    /// Its output goes to files, which never fill up as a pipe does and can be read while it runs.
    pub fn launch_command(&self, command: &mut Command) -> Running {
        let number = self.launch_count.get();
        self.launch_count.set(number + 1);

        let stdout_path = self.path(&format!("run{number}.out"));
        let stderr_path = self.path(&format!("run{number}.err"));
        command.stdout(File::create(&stdout_path).unwrap());
        command.stderr(File::create(&stderr_path).unwrap());

        Running {
            child: command.spawn().unwrap(),
            stdout_path,
            stderr_path,
        }
    }

    /// Prepares a `swarm` command in a process group of its own, as a shell would start it.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(SWARM);
        command.args(args).process_group(0);
        command
    }

    /// Prepares a Bash script in which `$0` is `swarm`, for what only a shell can set up.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.program("bash");
        command.args(["-c", script, SWARM]);
        command
    }

    /// Prepares any program to run in the workspace, with the scene's environment and no input.
    pub fn program(&self, name: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(name);
        command
            .current_dir(&self.work)
            .env_clear()
            .envs(&self.env)
            .stdin(Stdio::null());
        command
    }

    /// Runs git in the workspace, asserts that it succeeded, and returns its trimmed output.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let mut git = self.program("git");
        git.args(["-c", "user.name=test"]);
        git.args(["-c", "user.email=test@example.invalid"]);
        git.args(args);

        let output = git.output().unwrap();
        assert!(output.status.success(), "git {args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Commits the whole workspace on `main`, and first makes it a repository if it is none.
    #[track_caller]
    pub fn commit_all(&self) {
        self.git(&["init", "-q", "-b", "main"]);
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "files"]);
    }
}

/// A program that a scene has launched. If the test does not wait for it, the scene kills it.
pub struct Running {
    child: Child,
    stdout_path: PathBuf,
    stderr_path: PathBuf,
}

impl Running {
    /// Returns the id of the process, for sending it signals.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Returns what the program has written so far: its standard output, then its standard error.
    pub fn output_so_far(&self) -> String {
        let stdout = fs::read_to_string(&self.stdout_path).unwrap();
        let stderr = fs::read_to_string(&self.stderr_path).unwrap();
        stdout + &stderr
    }

    /// Waits for the program to end, in whatever way.
    #[track_caller]
    pub fn wait(mut self) -> Finished {
        let status = poll_until("the command to end", || self.child.try_wait().unwrap());
        let stdout = fs::read_to_string(&self.stdout_path).unwrap();
        let stderr = fs::read_to_string(&self.stderr_path).unwrap();
        Finished {
            code: status.code(),
            stdout: stdout.trim_end().to_owned(),
            stderr: stderr.trim_end().to_owned(),
        }
    }

    /// Waits for the program to end, and asserts its exit code.
    #[track_caller]
    pub fn finish(self, expected_code: i32) -> Finished {
        let finished = self.wait();
        assert_eq!(finished.code, Some(expected_code), "{finished:#?}");
        finished
    }
}

/// How a program ended and what it wrote, without the white space at the end.
#[derive(Debug)]
pub struct Finished {
    /// The exit code, or `None` if a signal ended the program.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}
