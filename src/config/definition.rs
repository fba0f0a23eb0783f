//! One type of agent, from its file.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde_json::Value;

use super::{Catalog, RuleParser, frontmatter};
use crate::protocol::{AgentProfile, Isolation, ModelName, Permission, Rule, TaskOptions, text};

const NOT_HONOURED: [&str; 4] = ["hooks", "skills", "memory", "initialprompt"];
const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub name: String,
    pub description: String,
    pub prompt: Option<String>,
    /// `None` is the model of whoever starts it.
    pub model: Option<ModelName>,
    pub background: bool,
    pub profile: AgentProfile,
    /// `None` for a built-in type.
    pub source: Option<PathBuf>,
}

/// A file that names a type but cannot be used.
#[derive(Debug, PartialEq)]
pub struct Broken {
    pub name: String,
    pub why: String,
}

struct Fields<'a> {
    written: serde_json::Map<String, Value>,
    parse_rule: RuleParser,
    warnings: &'a mut Vec<String>,
}

impl Definition {
    /// `None` for a file that is not a definition.
    pub fn parse(
        text: &str,
        path: &Path,
        catalog: &Catalog,
        parse_rule: RuleParser,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>, Broken> {
        let stem = path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let Some(document) = frontmatter::parse(text).map_err(|why| Broken {
            name: stem.clone(),
            why,
        })?
        else {
            return Ok(None);
        };
        let mut fields = Fields {
            written: document.fields,
            parse_rule,
            warnings,
        };
        let name = text::preview(&fields.text("name").unwrap_or(stem), 100);
        let broken = |why| Broken {
            name: name.clone(),
            why,
        };
        let prose = ["description", "whentouse"]
            .into_iter()
            .filter_map(|key| fields.text(key));
        let description = prose.collect::<Vec<_>>().join(" ").replace("\\n", "\n");
        let ignored = NOT_HONOURED
            .iter()
            .filter(|key| fields.written.contains_key(**key));
        fields.warnings.extend(
            ignored
                .map(|key| format!("`{key}` is not honoured"))
                .collect::<Vec<_>>(),
        );
        Ok(Some(Self {
            description,
            prompt: Some(document.body).filter(|body| !body.is_empty()),
            model: fields.model(catalog).map(ModelName::from),
            background: fields.flag("background").map_err(broken)?,
            profile: fields.profile().map_err(broken)?,
            source: Some(path.to_owned()),
            name,
        }))
    }
}

impl Fields<'_> {
    /// A limit that cannot be read is an error, since going without it would allow more than was meant.
    fn profile(&mut self) -> Result<AgentProfile, String> {
        let permission = self
            .text("permissionmode")
            .filter(|mode| !matches!(&*mode.to_lowercase(), "default" | "auto" | "dontask"));
        let turns = |turns: String| {
            turns
                .parse()
                .ok()
                .filter(|turns| *turns > 0)
                .ok_or("maxTurns must be a whole number from 1 up")
        };
        Ok(AgentProfile {
            permission: permission
                .map(|mode| choice::<Permission>("permissionMode", &mode))
                .transpose()?,
            tools: self.tools()?,
            disallowed_tools: self.rules("disallowedtools")?.0,
            mcp_servers: self.servers(),
            max_turns: self.text("maxturns").map(turns).transpose()?,
            effort: self.effort(),
            color: self.text("color").map(|color| color.to_lowercase()),
            omit_project_instructions: self.flag("omitprojectinstructions")?,
            options: TaskOptions {
                base: None,
                isolation: self
                    .text("isolation")
                    .map(|word| choice::<Isolation>("isolation", &word))
                    .transpose()?,
                check: self.text("check"),
            },
            ..AgentProfile::default()
        })
    }

    fn text(&self, key: &str) -> Option<String> {
        let text = match self.written.get(key)? {
            Value::Null => return None,
            Value::String(text) => text.trim().to_owned(),
            other => other.to_string(),
        };
        Some(text).filter(|text| !text.is_empty())
    }

    fn flag(&self, key: &str) -> Result<bool, String> {
        match self.text(key).map(|word| word.to_lowercase()).as_deref() {
            None | Some("false" | "no") => Ok(false),
            Some("true" | "yes") => Ok(true),
            Some(_) => Err(format!("`{key}` must be true or false")),
        }
    }

    fn words(&self, key: &str) -> Option<Vec<String>> {
        let words = |value: &Value| {
            split(
                &value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned),
            )
        };
        match self.written.get(key)? {
            Value::Null => None,
            Value::Array(items) => Some(items.iter().flat_map(words).collect()),
            Value::Object(switches) => Some(
                switches
                    .iter()
                    .filter(|(_, on)| **on != false)
                    .map(|(name, _)| name.clone())
                    .collect(),
            ),
            other => Some(words(other)),
        }
    }

    fn tools(&mut self) -> Result<Option<Vec<Rule>>, String> {
        let all = |words: &Vec<String>| {
            words.iter().any(|word| word == "*") || words.join(" ").eq_ignore_ascii_case("all")
        };
        if self.words("tools").is_none_or(|words| all(&words)) {
            return Ok(None);
        }
        match self.rules("tools")? {
            (rules, unknown) if rules.is_empty() && !unknown.is_empty() => {
                self.warnings.pop();
                Err(format!(
                    "none of its tools exists here: {}",
                    text::list(unknown)
                ))
            }
            (rules, _) => Ok(Some(rules)),
        }
    }

    /// The rules, and the words that name no tool.
    fn rules(&mut self, key: &str) -> Result<(Vec<Rule>, Vec<String>), String> {
        let (mut rules, mut unknown) = (Vec::new(), Vec::new());
        for word in self.words(key).unwrap_or_default() {
            match (self.parse_rule)(&word) {
                Ok(rule) if rules.contains(&rule) => {}
                Ok(rule) => rules.push(rule),
                Err(why)
                    if word
                        .split('(')
                        .next()
                        .is_some_and(|name| (self.parse_rule)(name).is_ok()) =>
                {
                    return Err(format!("{word}: {why}"));
                }
                Err(_) => unknown.push(word),
            }
        }
        self.warnings.extend(
            (!unknown.is_empty())
                .then(|| format!("there is no such tool: {}", text::list(&unknown))),
        );
        Ok((rules, unknown))
    }

    fn servers(&mut self) -> Option<Vec<String>> {
        let items = match self.written.get("mcpservers")? {
            Value::Array(items) => items.clone(),
            Value::Null => return None,
            other => vec![other.clone()],
        };
        if items.iter().any(Value::is_object) {
            self.warnings
                .push("`mcpServers` can only name servers; define them in .mcp.json".into());
        }
        let names = |item: &Value| {
            item.as_object().map_or_else(
                || split(item.as_str().unwrap_or_default()),
                |named| named.keys().cloned().collect(),
            )
        };
        Some(items.iter().flat_map(names).collect())
    }

    fn effort(&mut self) -> Option<String> {
        let effort = self.text("effort")?.to_lowercase();
        let is_known = EFFORTS.contains(&&*effort);
        self.warnings.extend(
            (!is_known).then(|| format!("`effort` is ignored; use one of {}", EFFORTS.join(", "))),
        );
        is_known.then_some(effort)
    }

    fn model(&mut self, catalog: &Catalog) -> Option<String> {
        let written = self
            .text("model")
            .filter(|model| !model.eq_ignore_ascii_case("inherit"))?;
        let nearest = catalog.nearest_model(&written);
        if !nearest
            .as_ref()
            .is_some_and(|nearest| nearest.eq_ignore_ascii_case(&written))
        {
            let instead = nearest.as_deref().unwrap_or("that of whoever starts it");
            self.warnings.push(format!(
                "the model {written:?} is not known; using {instead}"
            ));
        }
        nearest
    }
}

fn choice<T: ValueEnum>(key: &str, word: &str) -> Result<T, String> {
    T::from_str(word, true).map_err(|_| {
        let known = T::value_variants()
            .iter()
            .filter_map(|value| Some(value.to_possible_value()?.get_name().to_owned()));
        format!("{key} cannot be {word:?}; use one of {}", text::list(known))
    })
}

/// At commas and blanks outside parentheses.
fn split(list: &str) -> Vec<String> {
    let mut depth = 0;
    let words = list.split(|c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth <= 0 && (c.is_whitespace() || ",;，、[]".contains(c))
    });
    let mut whole: Vec<String> = Vec::new();
    for word in words
        .map(|word| word.trim_matches(['"', '\'', '`']))
        .filter(|word| !matches!(*word, "" | "-"))
    {
        match whole.last_mut() {
            // `Bash (git:*)` must not become all of Bash.
            Some(tool) if word.starts_with('(') => *tool += word,
            _ => whole.push(word.to_owned()),
        }
    }
    whole
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::rules::parse_test_rule;

    fn load(fields: &str) -> (Result<Definition, Broken>, Vec<String>) {
        let (catalog, mut warnings) = (Catalog::new(Default::default()).unwrap(), Vec::new());
        let text = format!("---\n{fields}\n---\nBody\n");
        (
            Definition::parse(
                &text,
                "books.md".as_ref(),
                &catalog,
                parse_test_rule,
                &mut warnings,
            )
            .map(Option::unwrap),
            warnings,
        )
    }

    fn tools(written: &str) -> Option<String> {
        load(&format!("description: x\ntools:{written}"))
            .0
            .unwrap()
            .profile
            .tools
            .map(text::list)
    }

    #[test]
    fn tools_in_every_form() {
        for written in [
            " Read, Grep",
            " [Read, Grep]",
            "\n  - Read\n  - Grep",
            " read grep",
            " 'Read', 'Grep', sketchpad",
        ] {
            assert_eq!(tools(written).unwrap(), "Read, Grep", "{written}");
        }
        assert_eq!([" *", " '*'", ""].map(tools), [None, None, None]);
        assert_eq!(tools(" []").unwrap(), "");
        assert_eq!(
            tools(" MultiEdit, Edit, LS, Task").unwrap(),
            "Edit, Glob, Agent"
        );
        assert_eq!(
            tools(" Bash(git log, diff:*), Bash (ls:*)").unwrap(),
            "Bash(git log, diff:*), Bash(ls:*)"
        );
    }

    #[test]
    fn a_limit_that_cannot_be_read_never_allows_more() {
        assert_eq!(
            load("tools: sketchpad, canvas/*").0.unwrap_err().why,
            "none of its tools exists here: sketchpad, canvas/*"
        );
        for fields in [
            "permissionMode: raedonly",
            "maxTurns: many",
            "disallowedTools: Bash(rm",
            "isolation: yes",
        ] {
            assert!(load(fields).0.is_err(), "{fields}");
        }
    }

    #[test]
    fn retired_models_become_current_ones_with_a_warning() {
        for written in ["claude-sonnet-4-20250514", "Claude Sonnet 4"] {
            let (definition, warnings) = load(&format!("model: {written}"));
            assert_eq!(
                (
                    definition.unwrap().model.unwrap().to_string().as_str(),
                    warnings.len()
                ),
                ("sonnet", 1)
            );
        }
        assert_eq!(load("model: inherit\nmood: calm").0.unwrap().model, None);
        assert_eq!(load("model: script/evil.yaml").0.unwrap().model, None);
    }

    #[test]
    fn names_descriptions_and_fields_that_are_not_honoured() {
        let (definition, warnings) = load(
            "name: Ledger_2.1\ndescription: Sorts.\\n<example>user: tidy</example>\nhooks: {}",
        );
        let Definition {
            name, description, ..
        } = definition.unwrap();
        assert_eq!(
            (&*name, &*description),
            ("Ledger_2.1", "Sorts.\n<example>user: tidy</example>")
        );
        assert_eq!(warnings, ["`hooks` is not honoured"]);
        assert_eq!(load("description: x").0.unwrap().name, "books");
    }
}
