//! Working out what an undo adds to the transcripts and the mailboxes.

use std::collections::BTreeSet;

use anyhow::Result;

use super::proposal::{Proposal, word_id};
use super::{History, MarkedPoint};
use crate::coordinator::{Moment, Replay};
use crate::protocol::Record;
use crate::store::{MailRewind, Mailbox, TranscriptReader};

pub fn plan_undo(history: &History, target: &MarkedPoint, proposal: &mut Proposal) -> Result<()> {
    let team = &history.team.dir;
    let mut moment = Moment::before(&target.point, target.at);
    Replay::new(team).catch_up(|entry, _| moment.add(entry))?;

    let mut owners = BTreeSet::from_iter(team.mailbox_owners()?);
    owners.extend(history.state.agents.keys().cloned());
    for owner in owners {
        let mut records = Vec::new();
        let mut transcript = TranscriptReader::new(team, &owner);
        transcript.read_with_positions(|position, record| records.push((position, record)))?;
        let cut = moment.cut(&owner, &records);

        let messages = Mailbox::new(team, &owner).refresh()?.messages;
        let mut mail = moment.mail(&owner, &messages, &records, &cut);
        keep_words_on_files(&mut mail, proposal);
        if mail != MailRewind::default() {
            proposal.plan.mailboxes.insert(owner.clone(), mail);
        }

        let forgets_any = records.last().is_some_and(|(last, _)| *last >= cut.from);
        if forgets_any || !cut.results.is_empty() {
            let mut records = vec![Record::Rewound { from: cut.from }];
            records.extend(cut.results);
            proposal.records.insert(owner, records);
        }
    }
    Ok(())
}

/// The lead must hear again of the files that an earlier undo took back, and that stay so.
fn keep_words_on_files(mail: &mut MailRewind, proposal: &Proposal) {
    let is_word = |id: &mut String| proposal.outlasting.iter().any(|it| word_id(it.seq) == *id);
    mail.unreads.extend(mail.forgets.extract_if(.., is_word));
}
