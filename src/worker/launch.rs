//! Starting workers, as a coordinator or a node does.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::sync::oneshot;
use tracing::{debug, warn};

use crate::os::template::{ChildProcess, Template};
use crate::os::thread::QueueThread;
use crate::os::{self, socket, tree};
use crate::protocol::AgentSpec;
use crate::store::{self, BoundedLog, Mailbox, SharedLog, TeamDir};

/// The template ends after this long without a launch, so that a quiet team does not pay for it.
const TEMPLATE_IDLE_TIMEOUT: Duration = Duration::from_millis(100);

/// A worker's process, and the coordinator's end of the connection to it.
type Launched = Result<(ChildProcess, UnixStream)>;

/// Starts the worker processes of one team, one at a time and on a thread of its own.
///
/// A process dies with the thread that started it. To drop the launcher ends that thread, and all
/// its workers with it. The template has gone by the time that the drop returns.
pub struct Launcher {
    requests: QueueThread<LaunchRequest>,
}

struct LaunchRequest {
    spec: AgentSpec,
    requester: oneshot::Sender<Launched>,
}

impl Launcher {
    /// Starts the thread. Its workers get none of the environment variables in `secrets`.
    pub fn start(team: TeamDir, secrets: BTreeSet<String>) -> Result<Self> {
        let log = BoundedLog::open(&team.shared_log(SharedLog::Workers))?.into_file();
        let thread = LauncherThread {
            team,
            secrets,
            log,
            template: None,
        };

        let requests = QueueThread::start("launcher", move |requests| thread.run(&requests))?;
        Ok(Self { requests })
    }

    /// Starts an agent's worker, which then waits for its `Order::Setup` on the connection.
    pub async fn launch(&self, spec: AgentSpec) -> Launched {
        let (requester, launched) = oneshot::channel();
        let request = LaunchRequest { spec, requester };
        self.requests
            .send(request)
            .map_err(|_| thread_has_ended())?;
        launched.await.map_err(|_| thread_has_ended())?
    }
}

fn thread_has_ended() -> anyhow::Error {
    anyhow!("the thread that starts workers has ended; stop the team, and resume it")
}

struct LauncherThread {
    team: TeamDir,
    secrets: BTreeSet<String>,
    /// This becomes the standard error of every worker.
    log: File,
    template: Option<Template>,
}

impl LauncherThread {
    fn run(mut self, requests: &mpsc::Receiver<LaunchRequest>) {
        os::huge_pages::cache_own_program();
        while let Ok(first) = requests.recv() {
            self.answer(first);
            while let Ok(next) = requests.recv_timeout(TEMPLATE_IDLE_TIMEOUT) {
                self.answer(next);
            }
            self.template = None;
        }
    }

    fn answer(&mut self, request: LaunchRequest) {
        let agent = &request.spec.name;
        // A team that is ending must not wait for launches that it no longer wants.
        if request.requester.is_closed() {
            return debug!(%agent, "nobody waits for the worker any more, so it is not started");
        }

        let mut launched = self.launch(&request.spec);
        // The template may have been killed, which is no fault of this worker's.
        if let Err(error) = &launched {
            debug!(%agent, %error, "a launch has failed; trying once more with a new template");
            launched = self.launch(&request.spec);
        }

        if request.requester.send(launched).is_err() {
            debug!(%agent, "nobody waits for the worker any more, so it is ended");
        }
    }

    /// The template is kept only if the launch succeeds.
    fn launch(&mut self, spec: &AgentSpec) -> Launched {
        let mut template = match self.template.take() {
            Some(template) => template,
            None => {
                let team_mark = tree::mark(self.team.root(), None);
                Template::start(&team_mark, &self.secrets, &self.log)?
            }
        };
        let (listener, connection) = prepare(&self.team, spec)?;

        let command_line = ["swarm", "worker", "--", &spec.name.at(self.team.name())];
        let mark_end = tree::mark_end(&spec.name);
        let worker = template.copy(&command_line, mark_end.as_ref(), listener.as_fd())?;
        self.template = Some(template);
        Ok((worker, connection))
    }
}

/// Makes an agent's files and its socket, and connects to that. It blocks on the disk.
///
/// The listener is for the worker, and the connection for the coordinator.
pub fn prepare(team: &TeamDir, spec: &AgentSpec) -> Result<(UnixListener, UnixStream)> {
    ensure_meta_file(team, spec)?;
    Mailbox::new(team, &spec.name).create()?;

    let path = team.socket(&spec.name);
    let listener =
        socket::listen(&path).with_context(|| format!("cannot listen at {}", path.display()))?;
    let connection = UnixStream::connect(&path)
        .with_context(|| format!("cannot connect to {}", path.display()))?;
    Ok((listener, connection))
}

/// The journal has the agent's spec too, so a meta file that is damaged, or is from before
/// a takeover, is written again.
fn ensure_meta_file(team: &TeamDir, spec: &AgentSpec) -> store::Result<()> {
    let path = team.meta(&spec.name);
    match store::read_json::<AgentSpec>(&path) {
        Ok(Some(stored)) if stored.takeover == spec.takeover => return Ok(()),
        Ok(_) => {}
        Err(error) => warn!(%error, "replacing a meta file that cannot be read"),
    }
    store::write_json(&path, spec)
}
