//! A [`Cause`] as the journal holds it, for use with `#[serde(with)]`.
//!
//! `reason` and the sentence in `cause` are for people and for programs that read
//! `swarm events --json`. `details` holds the typed cause, and is missing in format 1.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Cause, Reason};

#[derive(Serialize, Deserialize)]
struct Stored {
    reason: Reason,
    cause: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    details: Option<Cause>,
}

pub fn serialize<S: Serializer>(cause: &Cause, serializer: S) -> Result<S::Ok, S::Error> {
    let details = match cause {
        Cause::Described { .. } => None,
        typed => Some(typed.clone()),
    };
    let stored = Stored {
        reason: cause.reason(),
        cause: cause.to_string(),
        details,
    };
    stored.serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Cause, D::Error> {
    let stored = Stored::deserialize(deserializer)?;
    Ok(match stored.details {
        Some(cause) => cause,
        None => from_format_1(stored.reason, stored.cause),
    })
}

/// Recovers the causes that decide something from the sentences that format 1 stored.
///
/// Each candidate is built from the figure in the sentence, and counts only if it writes the very
/// same sentence back.
fn from_format_1(reason: Reason, sentence: String) -> Cause {
    let figure = sentence
        .split([' ', '$'])
        .find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let figure = figure.unwrap_or_default();
    let candidates = [
        figure.parse().map(|limit| Cause::TurnLimit { limit }).ok(),
        figure.parse().map(|limit| Cause::TeamTokens { limit }).ok(),
        figure.parse().map(|limit| Cause::TeamCost { limit }).ok(),
    ];

    for cause in candidates.into_iter().flatten() {
        if cause.reason() == reason && cause.to_string() == sentence {
            return cause;
        }
    }
    Cause::Described { reason, sentence }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn write(cause: &Cause) -> Value {
        serialize(cause, serde_json::value::Serializer).unwrap()
    }

    #[test]
    fn a_cause_is_stored_with_its_sentence_and_its_figures() {
        let cause = Cause::TurnLimit { limit: 3 };
        let expected = json!({
            "reason": "budget_exceeded",
            "cause": "it used all its 3 turns (--max-turns)",
            "details": {"kind": "turn_limit", "limit": 3},
        });

        assert_eq!(write(&cause), expected);
        assert_eq!(deserialize(expected).unwrap(), cause);
    }

    #[test]
    fn a_budget_of_format_1_gets_its_figure_back() {
        let stored = json!({
            "reason": "budget_exceeded",
            "cause": "the team's $0.25 (--max-cost) leaves no room for another call",
        });

        assert_eq!(
            deserialize(stored).unwrap(),
            Cause::TeamCost { limit: 0.25 }
        );
    }

    #[test]
    fn any_other_sentence_of_format_1_stays_as_it_is() {
        let stored = json!({"reason": "exit_status", "cause": "the command exited with status 3"});

        let cause = deserialize(stored.clone()).unwrap();

        assert_eq!(write(&cause), stored);
    }
}
