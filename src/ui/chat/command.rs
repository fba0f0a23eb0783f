//! What a line that is typed in the chat asks for.

use crate::config::Skills;
use crate::protocol::Question;

pub const HELP: &str = "TEXT        a prompt for the lead; Alt-Enter starts a new line
@name TEXT  mail for an agent
y, n        approve or deny the call that is waiting
/NAME ARGS  one of your commands or skills; `swarm skills` lists them
/ps, /cost  the agents; what they have spent
Ctrl-C      interrupt the lead and what it has started
/exit       stop the team and leave";

#[derive(Debug, PartialEq)]
pub enum Command<'a> {
    Exit,
    Help,
    ListAgents,
    ShowCost,
    /// The user answers the question with this id.
    Decide {
        question: String,
        approved: bool,
    },
    Mail {
        to: &'a str,
        text: &'a str,
    },
    /// The whole line is for the lead.
    Prompt,
}

impl<'a> Command<'a> {
    /// Reads a line. "Yes" and "no" are for the lead, unless a question is `waiting`.
    pub fn parse(line: &'a str, waiting: Option<&Question>, skills: &Skills) -> Self {
        let decide = |approved| match waiting {
            Some(question) => Self::Decide {
                question: question.id.clone(),
                approved,
            },
            None => Self::Prompt,
        };
        match line.to_lowercase().as_str() {
            "/exit" | "/quit" => return Self::Exit,
            "/ps" => return Self::ListAgents,
            "/cost" => return Self::ShowCost,
            "y" | "yes" => return decide(true),
            "n" | "no" => return decide(false),
            _ => {}
        }

        // Any other word after a slash asks for help, but a path such as /etc/hosts is a prompt.
        if let Some(word) = line.strip_prefix('/')
            && !word.contains(|c: char| c == '/' || c.is_whitespace())
            && !skills.has(word)
        {
            return Self::Help;
        }
        if let Some(mail) = line.strip_prefix('@') {
            let (to, text) = mail.split_once(char::is_whitespace).unwrap_or((mail, ""));
            let text = text.trim();
            return Self::Mail { to, text };
        }
        Self::Prompt
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Name;

    fn parse<'a>(line: &'a str, waiting: Option<&Question>) -> Command<'a> {
        Command::parse(line, waiting, &Skills::default())
    }

    #[test]
    fn yes_is_an_answer_only_while_a_question_waits() {
        let question = Question {
            id: "q".into(),
            agent: Name::lead(),
            what: "Bash ls".into(),
        };
        let approval = Command::Decide {
            question: "q".into(),
            approved: true,
        };

        assert_eq!(parse("Yes", Some(&question)), approval);
        assert_eq!(parse("Yes", None), Command::Prompt);
    }

    #[test]
    fn an_unknown_command_gets_help_and_a_path_is_a_prompt() {
        assert_eq!(parse("/what", None), Command::Help);
        assert_eq!(parse("/etc/hosts", None), Command::Prompt);
    }

    #[test]
    fn mail_goes_to_the_first_word() {
        let mail = Command::Mail {
            to: "reader",
            text: "look at auth",
        };

        assert_eq!(parse("@reader  look at auth", None), mail);
    }
}
