//! A driver for tests. Workers start and end at once, and posts and wrap-ups when the test says.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use crate::config::Settings;
use crate::coordinator::Task;
use crate::coordinator::machine::fixtures::{self, name};
use crate::coordinator::machine::{Action, Input, Machine, Now, Purpose, Requester};
use crate::protocol::{
    AgentSpec, Answer, Block, ConversationHandle, Entry, Event, Exit, Frame, Message, Name, Reply,
    Request, Status, StopReason, TaskId, TeammateRequest, Usage,
};

/// A machine, with all that it has recorded and done. Time stands still.
pub struct Team {
    pub machine: Machine,
    pub journal: Vec<Entry>,
    /// The owner of the worktree of each commit that was asked for.
    pub commits: Vec<Name>,
    /// The actions that have no field of their own here.
    other_actions: Vec<Action>,
    answers: HashMap<Requester, Answer>,
    workers: BTreeSet<Name>,
    posts: VecDeque<Post>,
    wrap_ups: VecDeque<TaskId>,
    /// The mailbox and the id of each message that is stored.
    stored: HashSet<(Name, String)>,
    last_request_id: u64,
    now: Now,
}

struct Post {
    to: Vec<Name>,
    message: Message,
    purpose: Purpose,
}

impl Team {
    /// A new team whose coordinator has started and has not been activated.
    pub fn paused() -> Self {
        let mut team = Self {
            machine: fixtures::machine(&[], fixtures::settings(), fixtures::catalog(), 0),
            journal: Vec::new(),
            commits: Vec::new(),
            other_actions: Vec::new(),
            answers: HashMap::new(),
            workers: BTreeSet::new(),
            posts: VecDeque::new(),
            wrap_ups: VecDeque::new(),
            stored: HashSet::new(),
            last_request_id: 0,
            now: Now { wall: 0, steady: 0 },
        };
        team.restart(fixtures::settings());
        team
    }

    /// A team whose lead has taken a prompt, and which has the idle standing teammate `mate`.
    pub fn at_work() -> Self {
        let mut team = Self::paused();
        team.command(Request::AddTeammates(vec![TeammateRequest {
            name: name("mate"),
            agent_type: AgentSpec::GENERAL.into(),
        }]));
        team.command(Request::Activate);
        team.command(Request::Prompt("go".into()));
        team.take_mail("lead");
        team
    }

    /// Replaces the coordinator of a team in which nothing is under way.
    pub fn restart(&mut self, settings: Settings) {
        self.machine = fixtures::machine(&self.journal, settings, fixtures::catalog(), 0);
        self.feed(Input::Start {
            pid: 1,
            mail: Vec::new(),
        });
    }

    pub fn feed(&mut self, input: Input) {
        let mut inputs = VecDeque::from([input]);
        while let Some(input) = inputs.pop_front() {
            let effects = self.machine.handle(input, self.now);
            self.journal.extend(effects.entries);
            for action in effects.actions {
                self.act(action, &mut inputs);
            }
        }
    }

    /// Lets time pass, in which every worker shows that it is alive.
    pub fn pass_time(&mut self, millis: u64) {
        self.now.steady += millis;
        for worker in self.workers.clone() {
            self.send_frame(worker.as_str(), Frame::Pong);
        }
        self.feed(Input::Tick);
    }

    /// Has the user ask for something.
    pub fn command(&mut self, request: Request) -> Requester {
        let requester = self.next_requester();
        self.feed(Input::Command { requester, request });
        requester
    }

    /// Has an agent's worker ask for something. A worker takes its mail before it completes.
    pub fn ask(&mut self, agent: &str, request: Request) -> Requester {
        if matches!(request, Request::Complete(_)) {
            self.take_mail(agent);
        }
        let requester = self.next_requester();
        let id = requester.id;
        self.send_frame(agent, Frame::Ask { id, request });
        requester
    }

    pub fn send_as_user(&mut self, recipient: &str) -> Requester {
        self.command(Request::Post {
            id: format!("u{}", self.last_request_id),
            from: "user".into(),
            to: name(recipient).into(),
            text: "hello".into(),
        })
    }

    /// Has an agent's worker take all that is in its inbox.
    pub fn take_mail(&mut self, agent: &str) {
        let inbox = &self.machine.live(&name(agent)).inbox;
        let ids = inbox.iter().map(|delivery| delivery.id.clone()).collect();
        self.send_frame(agent, Frame::Taken(ids));
    }

    /// Has an agent make its first model call, which is answered with these blocks.
    pub fn call_model(&mut self, agent: &str, blocks: Vec<Block>) {
        let conversation = ConversationHandle {
            position: 1,
            bytes: 100,
            shared_prefix: None,
        };
        self.ask(agent, Request::Call(conversation));
        let Some(Action::Send(attempt)) = self.other_actions.pop() else {
            panic!("no call was sent");
        };

        self.feed(Input::CallEnded {
            agent: name(agent),
            attempt_id: attempt.id,
            outcome: Ok(Reply {
                model: "model".into(),
                blocks,
                stop: StopReason::Done,
                billed_usd: None,
                usage: Usage::default(),
            }),
        });
    }

    /// Has an agent's task complete and be announced.
    pub fn complete(&mut self, agent: &str) {
        self.ask(agent, Request::Complete("done".into()));
        self.finish_all();
    }

    pub fn crash(&mut self, agent: &str, exit: Exit) {
        let agent = name(agent);
        self.workers.remove(&agent);
        self.feed(Input::Exited { agent, exit });
    }

    /// Stores every message that is being posted, and those that follow from them.
    pub fn finish_posts(&mut self) {
        while let Some(post) = self.posts.pop_front() {
            for to in post.to {
                if self.stored.insert((to.clone(), post.message.id.clone())) {
                    let messages = vec![post.message.clone()];
                    self.feed(Input::Mail { to, messages });
                }
            }
            self.feed(Input::Posted {
                purpose: post.purpose,
                error: None,
            });
        }
    }

    /// Has the oldest post fail.
    pub fn fail_post(&mut self) {
        let post = self.posts.pop_front().unwrap();
        self.feed(Input::Posted {
            purpose: post.purpose,
            error: Some("disk full".into()),
        });
    }

    pub fn finish_wrap_ups(&mut self) {
        while let Some(task) = self.wrap_ups.pop_front() {
            self.feed(Input::WrappedUp {
                task,
                work: None,
                changes: Ok(None),
            });
        }
    }

    /// Finishes posts and wrap-ups until none is left.
    pub fn finish_all(&mut self) {
        while !self.posts.is_empty() || !self.wrap_ups.is_empty() {
            self.finish_posts();
            self.finish_wrap_ups();
        }
    }

    /// The answer to a request, if it has had one.
    pub fn answer(&self, requester: Requester) -> Option<&Answer> {
        self.answers.get(&requester)
    }

    /// An agent's latest task.
    pub fn task(&self, agent: &str) -> &Task {
        self.machine.state().latest_task(&name(agent)).unwrap()
    }

    pub fn status(&self, agent: &str) -> Status {
        self.task(agent).status()
    }

    /// The agents that have a worker, in the order of the alphabet.
    pub fn workers(&self) -> Vec<&str> {
        self.workers.iter().map(Name::as_str).collect()
    }

    pub fn count_events(&self, matches: impl Fn(&Event) -> bool) -> usize {
        let entries = self.journal.iter();
        entries.filter(|entry| matches(&entry.event)).count()
    }

    pub fn count_actions(&self, matches: impl Fn(&Action) -> bool) -> usize {
        let actions = self.other_actions.iter();
        actions.filter(|action| matches(action)).count()
    }

    fn next_requester(&mut self) -> Requester {
        self.last_request_id += 1;
        Requester {
            connection: 0,
            id: self.last_request_id,
        }
    }

    fn send_frame(&mut self, agent: &str, frame: Frame) {
        self.feed(Input::Frame {
            agent: name(agent),
            connection: 0,
            frame,
        });
    }

    fn act(&mut self, action: Action, inputs: &mut VecDeque<Input>) {
        match action {
            Action::Answer { to, answer } => {
                let earlier = self.answers.insert(to, answer);
                assert!(earlier.is_none(), "a request is answered twice");
            }
            Action::Launch { spec, .. } => {
                self.workers.insert(spec.name.clone());
                inputs.push_back(Input::Launched {
                    agent: spec.name,
                    pid: 2,
                    node: None,
                });
            }
            Action::EndWorker { agent, .. } => {
                self.workers.remove(&agent);
                let exit = Exit::Code(0);
                inputs.push_back(Input::Exited { agent, exit });
            }
            Action::Post {
                to,
                message,
                purpose,
            } => self.posts.push_back(Post {
                to,
                message,
                purpose,
            }),
            Action::WrapUp { task, commit, .. } => {
                if let Some(commit) = commit {
                    self.commits.push(commit.owner);
                }
                self.wrap_ups.push_back(task);
            }
            other => self.other_actions.push(other),
        }
    }
}
