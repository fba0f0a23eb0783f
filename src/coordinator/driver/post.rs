//! The team's mailbox files. Whatever is found in them goes to the machine as an input.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;

use super::Input;
use crate::protocol::{Message, Name};
use crate::store::{Mailbox, NewMail, Result, TeamDir};

pub struct PostOffice {
    team: TeamDir,
    mailboxes: HashMap<Name, Mailbox>,
}

impl PostOffice {
    pub fn new(team: TeamDir) -> Self {
        Self {
            team,
            mailboxes: HashMap::new(),
        }
    }

    /// The unread mail in every mailbox. Flags that a crash left behind the transcript are set.
    pub fn load(&mut self, inputs: &mut VecDeque<Input>) -> Result<Vec<(Name, Vec<Message>)>> {
        let mut unread = Vec::new();
        for owner in self.team.mailbox_owners()? {
            let mailbox = self.mailbox(&owner);
            let loaded = mailbox.load().and_then(|news| {
                mailbox.mark_read(
                    news.messages
                        .iter()
                        .filter(|message| message.read)
                        .map(|message| &message.id),
                )?;
                Ok(news)
            });
            unread.push((owner, unread_of(loaded, inputs)));
        }
        Ok(unread)
    }

    pub fn look_at(&mut self, files: Option<Vec<OsString>>, inputs: &mut VecDeque<Input>) {
        let owner_of =
            |file: &OsString| file.to_str()?.strip_suffix(".jsonl")?.parse::<Name>().ok();
        let owners = match files {
            Some(files) => files.iter().filter_map(owner_of).collect(),
            None => self.team.mailbox_owners().unwrap_or_default(),
        };
        owners.iter().for_each(|owner| self.refresh(owner, inputs));
    }

    pub fn refresh(&mut self, owner: &Name, inputs: &mut VecDeque<Input>) {
        report(owner, self.mailbox(owner).refresh(), inputs);
    }

    pub fn append(
        &mut self,
        owner: &Name,
        message: &Message,
        inputs: &mut VecDeque<Input>,
    ) -> Result<()> {
        self.mailbox(owner)
            .append_and_refresh(message)
            .map(|news| report(owner, news, inputs))
    }

    pub fn mark_read(&mut self, owner: &Name, ids: &[String], inputs: &mut VecDeque<Input>) {
        if !self.mailbox(owner).has_unread(ids) {
            return;
        }
        self.refresh(owner, inputs);
        // The transcript is what counts; the flag is for people.
        if let Err(error) = self.mailbox(owner).mark_read(ids) {
            inputs.push_back(Input::Warning(error.to_string()));
        }
    }

    fn mailbox(&mut self, owner: &Name) -> &mut Mailbox {
        self.mailboxes
            .entry(owner.clone())
            .or_insert_with(|| Mailbox::new(&self.team, owner))
    }
}

fn report(owner: &Name, news: Result<NewMail>, inputs: &mut VecDeque<Input>) {
    let messages = unread_of(news, inputs);
    if !messages.is_empty() {
        inputs.push_back(Input::Mail {
            to: owner.clone(),
            messages,
        });
    }
}

fn unread_of(news: Result<NewMail>, inputs: &mut VecDeque<Input>) -> Vec<Message> {
    let mut news = news
        .inspect_err(|error| inputs.push_back(Input::Warning(error.to_string())))
        .unwrap_or_default();
    inputs.extend(
        news.damage
            .iter()
            .take(20)
            .map(|damage| Input::Warning(damage.to_string())),
    );
    news.messages.retain(|message| !message.read);
    news.messages
}
