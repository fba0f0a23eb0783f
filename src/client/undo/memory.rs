//! Working out what an undo adds to the transcripts and the mailboxes.

use std::collections::BTreeSet;

use anyhow::Result;

use super::proposal::Proposal;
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
        let mail = moment.mail(&owner, &messages, &records, &cut);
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
