//! Starting workers, as a coordinator or a node does.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::oneshot;

use crate::os::template::{ChildProcess, Template};
use crate::os::{socket, tree};
use crate::protocol::AgentSpec;
use crate::store::{self, Mailbox, TeamDir};

/// The template is kept only while workers are started in quick succession.
const LULL: Duration = Duration::from_millis(100);

type Started = Result<(ChildProcess, UnixStream)>;

/// Its workers die once it and its clones are dropped.
#[derive(Clone)]
pub struct Launcher(mpsc::Sender<(AgentSpec, oneshot::Sender<Started>)>);

impl Launcher {
    pub fn start(team: TeamDir, secrets: BTreeSet<String>) -> Result<Self> {
        let path = team.log("workers.log");
        let log = File::options().append(true).create(true).open(&path);
        let log = log.with_context(|| format!("cannot open {}", path.display()))?;
        let (launcher, launches) = mpsc::channel::<(AgentSpec, oneshot::Sender<Started>)>();
        std::thread::Builder::new()
            .name("launcher".into())
            .spawn(move || {
                while let Ok(first) = launches.recv() {
                    let mut spawner = Spawner {
                        team: &team,
                        secrets: &secrets,
                        log: &log,
                        template: None,
                    };
                    for (spec, started) in [first]
                        .into_iter()
                        .chain(std::iter::from_fn(|| launches.recv_timeout(LULL).ok()))
                    {
                        // That the template was killed is no fault of this worker's.
                        let _ =
                            started.send(spawner.launch(&spec).or_else(|_| spawner.launch(&spec)));
                    }
                }
            })?;
        Ok(Self(launcher))
    }

    pub async fn launch(&self, spec: AgentSpec) -> Started {
        let (started, starting) = oneshot::channel();
        let _ = self.0.send((spec, started));
        starting.await?
    }
}

struct Spawner<'a> {
    team: &'a TeamDir,
    secrets: &'a BTreeSet<String>,
    log: &'a File,
    template: Option<Template>,
}

impl Spawner<'_> {
    fn launch(&mut self, spec: &AgentSpec) -> Started {
        let start = || Template::start(&tree::mark(self.team.root(), None), self.secrets, self.log);
        let mut template = self.template.take().map_or_else(start, Ok)?;
        let (listener, link) = prepare(self.team, spec)?;
        let words = ["swarm", "worker", "--", &spec.name.at(self.team.name())];
        let worker = template.copy(
            &words,
            tree::mark_end(&spec.name).as_ref(),
            listener.as_fd(),
        )?;
        self.template = Some(template);
        Ok((worker, link))
    }
}

/// Makes an agent's files and its socket, and connects to that.
pub fn prepare(team: &TeamDir, spec: &AgentSpec) -> Result<(UnixListener, UnixStream)> {
    let (meta, path) = (team.meta(&spec.name), team.socket(&spec.name));
    if !matches!(store::read_json::<AgentSpec>(&meta), Ok(Some(_))) {
        store::write_json(&meta, spec)?;
    }
    Mailbox::new(team, &spec.name).create()?;
    let listener =
        socket::listen(&path).with_context(|| format!("cannot listen at {}", path.display()))?;
    Ok((listener, UnixStream::connect(&path)?))
}
