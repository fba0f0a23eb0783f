//! One type of agent, and what each field of its file means.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde_json::Value;

use super::fields::{Fields, normalize_key, split_list};
use super::{files, frontmatter};
use crate::config::{Catalog, RuleParser};
use crate::protocol::{AgentProfile, ModelName, Permission, Rule, TaskOptions, text};

const MAX_NAME_CHARS: usize = 100;

/// The keys that do something in other tools and nothing here, which their author should know.
const UNSUPPORTED_KEYS: [&str; 4] = ["hooks", "skills", "memory", "initialprompt"];

/// The permission modes of other tools that set no ceiling.
const MODES_WITHOUT_CEILING: [&str; 3] = ["default", "auto", "dontask"];

const EFFORTS: [&str; 5] = ["low", "medium", "high", "xhigh", "max"];

/// A type of agent: what every agent of that type is told, may use and is held to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub name: String,
    /// What a model that chooses among the types is told of this one.
    pub description: String,
    pub prompt: Option<String>,
    /// With `None`, an agent has the model of whoever starts it.
    pub model: Option<ModelName>,
    /// Whether whoever starts such an agent goes on without waiting for it.
    pub background: bool,
    pub profile: AgentProfile,
    /// The file that defines the type. A built-in type has none.
    pub source: Option<PathBuf>,
}

/// A file that names a type but cannot be used.
#[derive(Debug, PartialEq)]
pub struct Broken {
    pub name: String,
    pub why: String,
}

impl Definition {
    /// Returns `None` for a file that has no frontmatter, and so defines no type.
    pub(super) fn parse(
        text: &str,
        path: &Path,
        catalog: &Catalog,
        parse_rule: RuleParser,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>, Broken> {
        let stem = files::stem(path);
        let document = match frontmatter::parse(text) {
            Ok(Some(document)) => document,
            Ok(None) => return Ok(None),
            Err(why) => return Err(Broken { name: stem, why }),
        };

        let name = document.fields.text("name").unwrap_or(stem);
        let name = text::preview(&name, MAX_NAME_CHARS);
        let broken = |why| Broken {
            name: name.clone(),
            why,
        };

        let mut reader = FieldReader {
            fields: &document.fields,
            parse_rule,
            warnings,
        };
        reader.warn_of_unsupported_keys();
        Ok(Some(Self {
            description: reader.description(),
            model: reader.model(catalog),
            background: document.fields.flag("background").map_err(broken)?,
            profile: reader.profile().map_err(broken)?,
            prompt: Some(document.body).filter(|body| !body.is_empty()),
            source: Some(path.to_owned()),
            name,
        }))
    }
}

/// Gives each field its meaning. A limit that cannot be read is an error, and anything else that is
/// wrong is a warning.
struct FieldReader<'a> {
    fields: &'a Fields,
    parse_rule: RuleParser,
    warnings: &'a mut Vec<String>,
}

/// A list of tools, as far as it names tools that exist here.
#[derive(Default)]
struct ToolList {
    rules: Vec<Rule>,
    unknown: Vec<String>,
}

impl FieldReader<'_> {
    fn warn_of_unsupported_keys(&mut self) {
        for key in UNSUPPORTED_KEYS {
            if self.fields.has(key) {
                self.warnings.push(format!("`{key}` is not honoured"));
            }
        }
    }

    fn description(&self) -> String {
        let parts: Vec<String> = frontmatter::PROSE_KEYS
            .iter()
            .filter_map(|key| self.fields.text(key))
            .collect();
        // Generated files keep a description on one line by writing its newlines as `\n`.
        parts.join(" ").replace("\\n", "\n")
    }

    /// The model that is named, or the nearest one that is known here.
    fn model(&mut self, catalog: &Catalog) -> Option<ModelName> {
        let written = self.fields.text("model")?;
        if written.eq_ignore_ascii_case("inherit") {
            return None;
        }

        let nearest = catalog.nearest_model(&written);
        let is_known = matches!(&nearest, Some(name) if name.eq_ignore_ascii_case(&written));
        if !is_known {
            let instead = nearest.as_deref().unwrap_or("that of whoever starts it");
            let warning = format!("the model {written:?} is not known; using {instead}");
            self.warnings.push(warning);
        }
        nearest.map(ModelName::from)
    }

    fn profile(&mut self) -> Result<AgentProfile, String> {
        Ok(AgentProfile {
            permission: self.permission()?,
            tools: self.allowed_tools()?,
            disallowed_tools: self.disallowed_tools()?,
            mcp_servers: self.mcp_servers(),
            max_turns: self.max_turns()?,
            effort: self.effort(),
            color: self.fields.text("color").map(|color| color.to_lowercase()),
            omit_project_instructions: self.fields.flag("omitprojectinstructions")?,
            options: self.task_options()?,
            ..AgentProfile::default()
        })
    }

    fn permission(&self) -> Result<Option<Permission>, String> {
        let Some(mode) = self.fields.text("permissionmode") else {
            return Ok(None);
        };
        if MODES_WITHOUT_CEILING.contains(&mode.to_lowercase().as_str()) {
            return Ok(None);
        }

        let ignore_case = true;
        if let Ok(permission) = Permission::from_str(&mode, ignore_case) {
            return Ok(Some(permission));
        }
        let valid = Permission::value_variants()
            .iter()
            .filter_map(Permission::to_possible_value)
            .map(|value| value.get_name().to_owned());
        let valid = text::list(valid);
        Err(format!(
            "permissionMode cannot be {mode:?}; use one of {valid}"
        ))
    }

    /// Returns `None` if the type may use all tools.
    fn allowed_tools(&mut self) -> Result<Option<Vec<Rule>>, String> {
        let Some(words) = self.fields.list("tools") else {
            return Ok(None);
        };
        let has_wildcard = words.iter().any(|word| word == "*");
        if has_wildcard || words.join(" ").eq_ignore_ascii_case("all") {
            return Ok(None);
        }

        let tools = self.parse_tools(words)?;
        if tools.rules.is_empty() && !tools.unknown.is_empty() {
            let unknown = text::list(tools.unknown);
            return Err(format!("none of its tools exists here: {unknown}"));
        }
        self.warn_of_unknown_tools(&tools.unknown);
        Ok(Some(tools.rules))
    }

    fn disallowed_tools(&mut self) -> Result<Vec<Rule>, String> {
        let Some(words) = self.fields.list("disallowedtools") else {
            return Ok(Vec::new());
        };
        let tools = self.parse_tools(words)?;
        self.warn_of_unknown_tools(&tools.unknown);
        Ok(tools.rules)
    }

    /// Fails for a rule that names a tool which exists, with a pattern that cannot be read.
    fn parse_tools(&self, words: Vec<String>) -> Result<ToolList, String> {
        let mut tools = ToolList::default();
        for word in words {
            match (self.parse_rule)(&word) {
                Ok(rule) if tools.rules.contains(&rule) => {}
                Ok(rule) => tools.rules.push(rule),
                Err(why) if self.names_a_tool(&word) => return Err(format!("{word}: {why}")),
                Err(_) => tools.unknown.push(word),
            }
        }
        Ok(tools)
    }

    /// Whether the part of a rule before its pattern is the name of a tool.
    fn names_a_tool(&self, rule: &str) -> bool {
        let name = rule.split_once('(').map_or(rule, |(name, _pattern)| name);
        (self.parse_rule)(name).is_ok()
    }

    fn warn_of_unknown_tools(&mut self, unknown: &[String]) {
        if !unknown.is_empty() {
            let warning = format!("there is no such tool: {}", text::list(unknown));
            self.warnings.push(warning);
        }
    }

    /// The names of the servers that the type may use, or `None` if it may use all.
    fn mcp_servers(&mut self) -> Option<Vec<String>> {
        let items = match self.fields.get("mcpservers")? {
            Value::Array(items) => items.as_slice(),
            other => std::slice::from_ref(other),
        };

        // A server runs outside the sandbox, so a file that needs no trust cannot define one.
        if items.iter().any(Value::is_object) {
            let warning = "`mcpServers` can only name servers; define them in .mcp.json";
            self.warnings.push(warning.into());
        }

        let mut names = Vec::new();
        for item in items {
            match item {
                Value::String(list) => names.extend(split_list(list)),
                Value::Object(definitions) => names.extend(definitions.keys().cloned()),
                // Anything else names no server, and so allows none.
                _ => {}
            }
        }
        Some(names)
    }

    fn max_turns(&self) -> Result<Option<u32>, String> {
        let Some(written) = self.fields.text("maxturns") else {
            return Ok(None);
        };
        match written.parse() {
            Ok(turns) if turns > 0 => Ok(Some(turns)),
            _ => Err("maxTurns must be a whole number from 1 up".into()),
        }
    }

    fn effort(&mut self) -> Option<String> {
        let effort = self.fields.text("effort")?.to_lowercase();
        if !EFFORTS.contains(&effort.as_str()) {
            let warning = format!("`effort` is ignored; use one of {}", EFFORTS.join(", "));
            self.warnings.push(warning);
            return None;
        }
        Some(effort)
    }

    fn task_options(&self) -> Result<TaskOptions, String> {
        let mut options = TaskOptions::default();
        for option in TaskOptions::FIELDS {
            if option.in_agent_files
                && let Some(written) = self.fields.text(&normalize_key(option.name))
            {
                option
                    .set(&mut options, &written)
                    .map_err(|invalid| invalid.to_string())?;
            }
        }
        Ok(options)
    }
}
