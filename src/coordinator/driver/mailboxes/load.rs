//! Reading every mailbox when a coordinator starts.

use crate::protocol::Name;
use crate::store::{Mailbox, NewMail, Result, TeamDir};

/// A mailbox that has been read whole, or the error that kept it from being read.
pub struct Loaded {
    pub owner: Name,
    pub mailbox: Mailbox,
    pub mail: Result<NewMail>,
}

/// Reads every mailbox of a team, and with it the transcript of each owner who has unread mail.
pub fn load_all(team: &TeamDir) -> Result<Vec<Loaded>> {
    let mut all = Vec::new();
    for owner in team.mailbox_owners()? {
        let mut mailbox = Mailbox::new(team, &owner);
        let mail = load_and_mend_flags(&mut mailbox);
        all.push(Loaded {
            owner,
            mailbox,
            mail,
        });
    }
    Ok(all)
}

/// A crash may have come after a message went into the transcript, and before its flag was set.
fn load_and_mend_flags(mailbox: &mut Mailbox) -> Result<NewMail> {
    let mail = mailbox.load()?;

    let read_messages = mail.messages.iter().filter(|message| message.read);
    let read_ids: Vec<String> = read_messages.map(|message| message.id.clone()).collect();
    mailbox.mark_read(&read_ids)?;
    Ok(mail)
}
