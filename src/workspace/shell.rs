//! An agent's commands: each in the sandbox, and all ended with its task.

use std::cell::{Cell, RefCell};
use std::process::Stdio;
use std::time::Duration;

use tokio::sync::{OnceCell, watch};
use tokio::task::JoinSet;

use super::{Access, caches};
use crate::os::command::{ProcessOwner, Program, Running};
use crate::os::namespaces::Namespaces;
use crate::os::sandbox::{Landlock, Sandbox};
use crate::os::tree;
use crate::protocol::{Exit, Loopback, Millis, Permission};
use crate::store::{self, create_private};

/// For a check or a setup command.
const PATIENCE: Millis = 3_600_000;
/// The kernel allows 128 KiB.
const LONGEST_ARGUMENT: usize = 100_000;
const OUTPUT_KEPT: usize = 8000;
const NO_SANDBOX: &str = "was not run: this kernel has no Landlock (Linux 6.2 or later), so there is no sandbox. \
    --permission-mode ask lets the user approve each command, and --permission-mode full runs them unconfined";
const SIGNS_OF_WRITING: [&str; 3] = ["read-only file system", "permission denied", "eacces"];
const SIGNS_OF_NETWORK: [&str; 11] = [
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "name or service not known",
    "connection refused",
    "failed to connect",
    "operation not permitted",
    "eai_again",
    "enetunreach",
    "offline",
];

pub struct Shell {
    owner: ProcessOwner,
    environment: Option<Vec<(String, String)>>,
    /// Shared by all its commands, so that one can reach a server that another started.
    namespaces: OnceCell<Option<Namespaces>>,
    /// What commands have left running, such as a server started with `&`.
    lingering: RefCell<JoinSet<bool>>,
    ending: watch::Sender<()>,
    lost_a_keeper: Cell<bool>,
}

/// A command that did not succeed.
pub struct Failure {
    /// Completes "The command …".
    pub how: String,
    pub output: String,
}

impl Shell {
    pub fn new(owner: ProcessOwner) -> Self {
        let (namespaces, lingering, lost_a_keeper) = Default::default();
        Self {
            owner,
            environment: None,
            namespaces,
            lingering,
            ending: watch::Sender::new(()),
            lost_a_keeper,
        }
    }

    /// Gives its commands exactly these variables in place of this process's own.
    ///
    /// The owner's secrets are still left out, and the mark and the sandbox's variables are added.
    pub fn with_environment(mut self, variables: Vec<(String, String)>) -> Self {
        self.environment = Some(variables);
        self
    }

    /// Shares another shell's private network, if that is still there.
    pub fn join(&self, other: &Loopback) {
        let _ = Namespaces::open(other).map(|namespaces| self.namespaces.set(Some(namespaces)));
    }

    /// Takes back from its background commands the private network of a worker that has died.
    pub fn rejoin(&self, background_pids: &[u32]) {
        let held = background_pids
            .iter()
            .find_map(|pid| Namespaces::held_by(*pid));
        let _ = held.map(|namespaces| self.namespaces.set(Some(namespaces)));
    }

    pub async fn loopback(&self) -> std::io::Result<Option<Loopback>> {
        self.namespaces
            .get_or_try_init(Namespaces::create)
            .await?
            .as_ref()
            .map(Namespaces::address)
            .transpose()
    }

    pub fn has_sandbox() -> bool {
        Landlock::probe().writes
    }

    /// Runs a script to its end. The error completes "The command …".
    pub async fn run(
        &self,
        script: &str,
        access: &Access,
        limit: Option<Millis>,
        stderr: Option<Stdio>,
        mut take: impl FnMut(&[u8]),
    ) -> Result<(), String> {
        let program = self.program(script, access).await?;
        let mut command =
            Running::start(&program, &self.owner, self.environment.as_deref(), stderr)
                .await
                .map_err(|error| format!("could not be started: {error}"))?;
        let patience = limit.map_or(Duration::MAX, Duration::from_millis);
        let Ok(exit) = tokio::time::timeout(patience, command.finish(&mut take)).await else {
            command.take_buffered(take);
            self.note(command.kept.end().await);
            return Err(format!(
                "timed out after {} ms and was ended",
                patience.as_millis()
            ));
        };
        self.keep(command);
        match exit {
            Ok(Exit::Code(0)) => Ok(()),
            Ok(exit) => Err(exit.to_string()),
            Err(error) => Err(format!("was interrupted and may have partly run: {error}")),
        }
    }

    /// For a check or a setup command. Returns the end of its output.
    pub async fn check(&self, script: &str, access: &Access) -> Result<String, Failure> {
        let mut kept = Vec::new();
        let keep_the_end = |bytes: &[u8]| {
            kept.extend(bytes);
            kept.drain(..kept.len().saturating_sub(OUTPUT_KEPT));
        };
        let ran = self
            .run(script, access, Some(PATIENCE), None, keep_the_end)
            .await;
        let output = String::from_utf8_lossy(kept.trim_ascii_end()).into_owned();
        match ran {
            Ok(()) => Ok(output),
            Err(how) => Err(Failure {
                how,
                output: Self::with_advice(output, access),
            }),
        }
    }

    /// Names the flag that lifts a limit which the output shows signs of having met.
    pub fn with_advice(mut output: String, access: &Access) -> String {
        let lowered = output.to_lowercase();
        let shows = |signs: &[&str]| {
            access.policy.permission < Permission::Full
                && signs.iter().any(|sign| lowered.contains(sign))
        };
        if shows(&SIGNS_OF_WRITING) {
            output += &format!("\n[Sandbox: {}.]", access.advice_on_writing());
        }
        if !access.may_use_network() && shows(&SIGNS_OF_NETWORK) {
            output += "\n[Sandbox: commands cannot reach the network or this machine's servers (--allow-network lifts this).]";
        }
        output
    }

    async fn program(&self, script: &str, access: &Access) -> Result<Program, String> {
        let failed = |error: &dyn std::fmt::Display| format!("could not be started: {error}");
        [access.tmp(), access.team.cache()]
            .iter()
            .try_for_each(|folder| create_private(folder))
            .map_err(|error| failed(&error))?;
        let mut words = ["bash", "-c", script].map(String::from).to_vec();
        if script.len() > LONGEST_ARGUMENT {
            let file = access.tmp().join(store::fingerprint(script.as_bytes()));
            store::replace(&file, script.as_bytes()).map_err(|error| failed(&error))?;
            words.splice(1.., [file.display().to_string()]);
        }
        let bare = Program {
            words,
            folder: access.folder().to_owned(),
            ..Program::default()
        };
        match access.policy.permission {
            Permission::Full => return Ok(bare),
            // The question has said that there is no sandbox.
            Permission::Ask if !Self::has_sandbox() => return Ok(bare),
            _ if !Self::has_sandbox() => return Err(NO_SANDBOX.into()),
            _ => {}
        }
        let namespaces = self.loopback().await.map_err(|error| failed(&error))?;
        let sandbox = Sandbox {
            zones: access.zones(),
            tmp: access.tmp(),
            network: access.may_use_network(),
            namespaces,
        };
        Ok(Program {
            environment: caches::environment(access),
            sandbox: Some(sandbox),
            ..bare
        })
    }

    fn keep(&self, mut command: Running) {
        let (mut lingering, mut ending) = (self.lingering.borrow_mut(), self.ending.subscribe());
        while let Some(ended) = lingering.try_join_next() {
            self.note(ended.unwrap_or(false));
        }
        lingering.spawn(async move {
            tokio::select! {
                () = command.linger() => {}
                _ = ending.changed() => {}
            }
            command.kept.end().await
        });
    }

    fn note(&self, ended_cleanly: bool) {
        self.lost_a_keeper
            .set(self.lost_a_keeper.get() || !ended_cleanly);
    }

    /// Returns once no process of any command is left.
    pub async fn end_all(&self) {
        self.ending.send_replace(());
        self.lingering
            .take()
            .join_all()
            .await
            .into_iter()
            .for_each(|clean| self.note(clean));
        if self.lost_a_keeper.take() {
            tree::sweep(std::slice::from_ref(&self.owner.mark));
        }
    }
}
