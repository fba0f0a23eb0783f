//! `swarm node`: takes tickets from the work queue, and runs each as a local worker that speaks to its team over NATS.

mod checkout;
mod relay;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;

use crate::config::Settings;
use crate::gateway::Routes;
use crate::model::Client;
use crate::os::process::{self, StopSignal};
use crate::os::{output, tree};
use crate::protocol::Name;
use crate::remote::Broker;
use crate::store::{self, Home};

pub struct Node {
    name: Name,
    /// Its permissions are the ceiling for every task.
    settings: Settings,
    routes: RefCell<Routes>,
    secrets: BTreeSet<String>,
    client: Client,
    /// Has a folder for each task, named after this process, and one for each team.
    folder: PathBuf,
    /// Held while a repository is fetched, so that it is sent once.
    fetching: Mutex<()>,
}

impl Node {
    pub fn new(name: Name, home: &Home, settings: Settings, routes: Routes) -> Result<Self> {
        let folder = home.path().join("node");
        store::create_private(&folder)?;
        let secrets = routes.catalog().secret_variables();
        Ok(Self {
            name,
            settings,
            routes: routes.into(),
            secrets,
            client: Client::default(),
            folder: folder.canonicalize()?,
            fetching: Mutex::default(),
        })
    }

    /// Until a signal, at which it hands its tasks back.
    pub async fn serve(self, url: &str) -> Result<StopSignal> {
        let (signal, node) = (process::stop_signal()?, Rc::new(self));
        process::raise_open_files_limit();
        node.clear_up_after_dead_nodes()?;
        let broker = Broker::connect(url).await?;
        let (mut consumer, mut sessions, leaving) = (
            broker.ticket_consumer().await?,
            JoinSet::new(),
            watch::Sender::new(()),
        );
        let answering = broker.answer_roll_calls(None).await?;
        let Settings {
            max_workers,
            permission_mode,
            ..
        } = node.settings;
        output::note(&format!(
            "Node {} is up: {max_workers} tasks at once, in the permission mode {permission_mode} at most",
            node.name
        ));
        let take_tickets = async {
            loop {
                while sessions.try_join_next().is_some()
                    || sessions.len() >= max_workers as usize
                        && sessions.join_next().await.is_some()
                {}
                match broker.take_ticket(&consumer, &node.name).await {
                    Ok(Some(ticket)) => drop(sessions.spawn_local(relay::serve(
                        node.clone(),
                        broker.clone(),
                        ticket,
                        leaving.subscribe(),
                    ))),
                    Ok(None) => {}
                    Err(error) => {
                        tracing::info!(%error, "cannot take a ticket");
                        tokio::time::sleep(Duration::from_millis(200)).await;
                        // The server may have come back without its files.
                        if let Ok(again) = broker.ticket_consumer().await {
                            consumer = again;
                        }
                    }
                }
            }
        };
        let outcome = tokio::select! {
            signal = signal => Ok(signal),
            () = answering => Err(anyhow::anyhow!("the connection to the NATS server is closed")),
            never = take_tickets => never,
        };
        leaving.send_replace(());
        sessions.join_all().await;
        outcome
    }

    fn clear_up_after_dead_nodes(&self) -> Result<()> {
        for entry in std::fs::read_dir(&self.folder)?.flatten() {
            let pid = entry
                .file_name()
                .to_str()
                .and_then(|name| name.strip_prefix("task-")?.split('-').next()?.parse().ok());
            if pid.is_some_and(|pid| !tree::is_alive(pid)) {
                tree::sweep(&[tree::mark(&entry.path(), None)]);
                let _ = store::remove_tree(&entry.path());
            }
        }
        Ok(())
    }
}
