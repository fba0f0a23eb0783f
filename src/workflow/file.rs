//! Reading a workflow, and finding its mistakes before anything is spent.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;

use super::template;
use crate::protocol::{Isolation, Refusal, text};

const MAX_STEPS: usize = 1000;
const MAX_ROUNDS: u32 = 1000;
const FIELDS: [&str; 6] = ["result", "results", "lines", "json", "status", "branch"];
const LOCALS: [&str; 3] = ["inputs", "item", "round"];

pub type Written = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "name")]
    _name: Option<String>,
    #[serde(default, rename = "description")]
    _description: Option<String>,
    #[serde(default)]
    inputs: IndexMap<String, Option<String>>,
    steps: IndexMap<String, Spanned<Step>>,
    output: Option<Written>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    #[serde(default)]
    needs: Option<Spanned<Names>>,
    pub prompt: Option<Written>,
    pub run: Option<Written>,
    pub chat: Option<Vec<String>>,
    pub for_each: Option<Spanned<Value>>,
    pub when: Option<Written>,
    pub repeat: Option<Repeat>,
    pub agent: Option<Written>,
    pub model: Option<Written>,
    pub isolation: Option<Isolation>,
    pub base: Option<Written>,
    pub check: Option<Written>,
    #[serde(default)]
    pub retries: u8,
    pub until: Option<String>,
    pub max_rounds: Option<u32>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a step's name, or a list of them")]
enum Names {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Repeat {
    from: Option<Written>,
    #[serde(rename = "while")]
    pub condition: Written,
    pub max_rounds: u32,
}

/// A step in its place. Other steps are named by their index.
pub struct Node {
    pub name: String,
    pub step: Step,
    pub line: u64,
    pub needs: Vec<usize>,
    /// Its needs, and the end of each loop that holds one of them but not the step itself.
    pub awaits: Vec<usize>,
    /// If it repeats: the step that it goes back to, and all from there to here.
    pub cycle: Option<(usize, BTreeSet<usize>)>,
}

pub struct Workflow {
    source: String,
    pub nodes: Vec<Node>,
    pub defaults: IndexMap<String, Option<String>>,
    pub output: Option<Written>,
}

impl Workflow {
    pub fn parse(yaml: &str, source: &str) -> Result<Self, Refusal> {
        let file: File = serde_saphyr::from_str(yaml).map_err(|error| {
            let line = error.location().map_or(1, |at| at.line());
            Refusal::Mistake(format!("{source}:{line}: {}", error.without_snippet()))
        })?;
        let node = |(name, step): (String, Spanned<Step>)| Node {
            name,
            line: step.referenced.line(),
            step: step.value,
            needs: Vec::new(),
            awaits: Vec::new(),
            cycle: None,
        };
        let nodes = file.steps.into_iter().map(node).collect();
        let mut workflow = Self {
            source: source.into(),
            nodes,
            defaults: file.inputs,
            output: file.output,
        };
        if !(1..=MAX_STEPS).contains(&workflow.nodes.len()) {
            return Err(workflow.mistake(1, format!("a workflow has from 1 to {MAX_STEPS} steps")));
        }
        workflow.link()?;
        workflow.nodes.iter().try_for_each(|node| {
            node.fault().map_or(Ok(()), |why| {
                Err(workflow.mistake(node.line, format!("{}: {why}", node.name)))
            })
        })?;
        workflow.inputs_used()?;
        Ok(workflow)
    }

    pub fn mistake(&self, line: u64, why: impl std::fmt::Display) -> Refusal {
        Refusal::Mistake(format!("{}:{line}: {why}", self.source))
    }

    /// Every input that is used must be given or have a default, and every one given must be used.
    pub fn check_inputs(&self, given: &[(String, String)]) -> Result<(), Refusal> {
        let used = self.inputs_used()?;
        if let Some((name, _)) = given.iter().find(|(name, _)| {
            !used.contains_key(name) && !self.defaults.contains_key(name) && !used.contains_key("")
        }) {
            return Err(self.mistake(
                1,
                format!(
                    "there is no input {name}; it uses: {}",
                    text::list(used.keys())
                ),
            ));
        }
        let is_set = |name: &String| {
            name.is_empty()
                || given.iter().any(|(own, _)| own == name)
                || self.defaults.get(name).is_some_and(Option::is_some)
        };
        let missing = used.iter().find(|(name, _)| !is_set(name));
        missing.map_or(Ok(()), |(name, line)| {
            Err(self.mistake(
                *line,
                format!("this needs an input; add --input {name}=VALUE"),
            ))
        })
    }

    fn find(&self, name: &str, line: u64) -> Result<usize, Refusal> {
        self.nodes
            .iter()
            .position(|node| node.name == name)
            .ok_or_else(|| {
                let nearest = self
                    .nodes
                    .iter()
                    .map(|node| &node.name)
                    .min_by_key(|known| strsim::damerau_levenshtein(name, known));
                self.mistake(
                    line,
                    format!(
                        "there is no step `{name}`; did you mean `{}`?",
                        nearest.map_or("", |name| name)
                    ),
                )
            })
    }

    fn link(&mut self) -> Result<(), Refusal> {
        for index in 0..self.nodes.len() {
            let Some(needs) = &self.nodes[index].step.needs else {
                continue;
            };
            let names = match &needs.value {
                Names::One(name) => std::slice::from_ref(name),
                Names::Many(names) => names,
            };
            self.nodes[index].needs = names
                .iter()
                .map(|name| self.find(name, needs.referenced.line()))
                .collect::<Result<_, _>>()?;
        }
        let before: Vec<BTreeSet<usize>> = (0..self.nodes.len())
            .map(|index| self.before(index, |node| &node.needs))
            .collect();
        for index in 0..self.nodes.len() {
            let Node {
                name, line, step, ..
            } = &self.nodes[index];
            if before[index].contains(&index) {
                return Err(self.mistake(
                    *line,
                    format!("`{name}` needs itself, in a cycle; use `repeat` for a loop"),
                ));
            }
            let Some(repeat) = &step.repeat else { continue };
            let from = repeat.from.as_ref().map_or(Ok(index), |from| {
                self.find(&from.value, from.referenced.line())
            })?;
            if from != index && !before[index].contains(&from) {
                return Err(self.mistake(
                    *line,
                    format!("`{name}` can repeat only from a step that it needs"),
                ));
            }
            let between = before[index]
                .iter()
                .copied()
                .filter(|other| before[*other].contains(&from));
            let body: BTreeSet<usize> = between.chain([from, index]).collect();
            let crosses = |other: &BTreeSet<usize>| {
                !(other.is_disjoint(&body) || other.is_subset(&body) || other.is_superset(&body))
            };
            if self
                .nodes
                .iter()
                .filter_map(|node| node.cycle.as_ref())
                .any(|(_, other)| crosses(other))
            {
                return Err(self.mistake(
                    *line,
                    format!("the loop of `{name}` overlaps another; one must lie wholly inside the other"),
                ));
            }
            self.nodes[index].cycle = Some((from, body));
        }
        for index in 0..self.nodes.len() {
            let needs = &self.nodes[index].needs;
            let is_left = |body: &BTreeSet<usize>| {
                !body.contains(&index) && needs.iter().any(|need| body.contains(need))
            };
            let ends = (0..self.nodes.len()).filter(|end| {
                self.nodes[*end]
                    .cycle
                    .as_ref()
                    .is_some_and(|(_, body)| is_left(body))
            });
            self.nodes[index].awaits = needs.iter().copied().chain(ends).collect();
        }
        match self
            .nodes
            .iter()
            .enumerate()
            .find(|(index, _)| self.before(*index, |node| &node.awaits).contains(index))
        {
            Some((_, node)) => Err(self.mistake(
                node.line,
                format!(
                    "`{}` waits for the end of a loop that waits for it",
                    node.name
                ),
            )),
            None => Ok(()),
        }
    }

    /// All that a step needs, directly or not.
    fn before(&self, index: usize, direct: fn(&Node) -> &Vec<usize>) -> BTreeSet<usize> {
        let (mut found, mut next) = (BTreeSet::new(), direct(&self.nodes[index]).clone());
        while let Some(need) = next.pop() {
            if found.insert(need) {
                next.extend(direct(&self.nodes[need]));
            }
        }
        found
    }

    /// Checks every name in every template. Returns the inputs, each with a line that uses it; `""` is all of them.
    fn inputs_used(&self) -> Result<IndexMap<String, u64>, Refusal> {
        let of_steps = self.nodes.iter().flat_map(|node| {
            node.templates()
                .map(|template| (template, node.step.for_each.is_some()))
        });
        let of_output = self
            .output
            .iter()
            .map(|output| ((output.value.clone(), output.referenced.line()), false));
        let mut inputs = IndexMap::new();
        for ((template, line), has_item) in of_steps.chain(of_output) {
            for dotted in BTreeSet::from_iter(
                template::names_in(&template).map_err(|why| self.mistake(line, why))?,
            ) {
                let mut parts = dotted.split('.');
                match (parts.next().unwrap_or_default(), parts.next()) {
                    ("inputs", name) => drop(
                        inputs
                            .entry(name.unwrap_or_default().to_owned())
                            .or_insert(line),
                    ),
                    ("item", _) if !has_item => {
                        return Err(self.mistake(line, "`item` is only for a step with `for_each`"));
                    }
                    ("item" | "round", _) => {}
                    (step, Some(field)) if FIELDS.contains(&field) => drop(self.find(step, line)?),
                    (step, _) => {
                        self.find(step, line)?;
                        return Err(self.mistake(
                            line,
                            format!("`{dotted}` is no value; a step has {}", FIELDS.join(", ")),
                        ));
                    }
                }
            }
        }
        Ok(inputs)
    }
}

impl Node {
    /// Conditions too, as templates, each with its line.
    fn templates(&self) -> impl Iterator<Item = (String, u64)> {
        let Step {
            prompt,
            run,
            check,
            base,
            when,
            repeat,
            for_each,
            ..
        } = &self.step;
        let texts = [prompt, run, check, base]
            .into_iter()
            .flatten()
            .map(|text| (text.value.clone(), text.referenced.line()));
        let conditions = when
            .iter()
            .chain(repeat.iter().map(|repeat| &repeat.condition))
            .map(|text| (&*text.value, text.referenced.line()));
        let list = for_each
            .iter()
            .filter_map(|list| Some((list.value.as_str()?, list.referenced.line())));
        texts.chain(
            conditions
                .chain(list)
                .map(|(expression, line)| (template::from_expression(expression), line)),
        )
    }

    fn fault(&self) -> Option<String> {
        let Step {
            prompt,
            run,
            chat,
            agent,
            model,
            isolation,
            base,
            check,
            until,
            max_rounds,
            repeat,
            for_each,
            ..
        } = &self.step;
        let is_word = self
            .name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
            && !self.name.is_empty();
        let mut rounds = max_rounds
            .iter()
            .chain(repeat.iter().map(|repeat| &repeat.max_rounds));
        let why = match (prompt, run) {
            _ if !is_word || LOCALS.contains(&&*self.name) => {
                "a step's name is made of letters, digits and `_`, and is not inputs, item or round"
            }
            (None, None) | (Some(_), Some(_)) => "a step has either a `prompt` or a `run`",
            (_, Some(_))
                if chat.is_some() || agent.is_some() || model.is_some() || check.is_some() =>
            {
                "`chat`, `agent`, `model` and `check` go with a `prompt`, not a `run`"
            }
            (Some(text), _) | (_, Some(text)) if text.value.trim().is_empty() => "it is empty",
            _ if chat.is_none() && (until.is_some() || max_rounds.is_some()) => {
                "`until` and `max_rounds` go with `chat`; a loop has them under `repeat`"
            }
            _ if chat.as_ref().is_some_and(Vec::is_empty) => "`chat` lists who takes part",
            _ if base.is_some() && !isolation.is_some_and(Isolation::has_branch) => {
                "`base` needs `isolation: worktree`"
            }
            _ if for_each
                .as_ref()
                .is_some_and(|list| !list.value.is_string() && !list.value.is_array()) =>
            {
                "`for_each` is a list, or an expression such as files.lines"
            }
            _ if rounds.any(|rounds| !(1..=MAX_ROUNDS).contains(rounds)) => {
                return Some(format!("`max_rounds` is from 1 to {MAX_ROUNDS}"));
            }
            _ => return None,
        };
        Some(why.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loops_that_wait_for_each_other_are_refused() {
        let judge = |from: &str| {
            format!(
                "{{needs: [a, b], prompt: x, repeat: {{from: {from}, while: 'false', max_rounds: 2}}}}"
            )
        };
        let yaml = format!(
            "steps:\n  a: {{prompt: x}}\n  b: {{prompt: x}}\n  c: {}\n  d: {}\n",
            judge("a"),
            judge("b")
        );
        assert!(
            Workflow::parse(&yaml, "f.yaml")
                .is_err_and(|mistake| mistake.to_string().contains("a loop that waits for it"))
        );
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        let mistakes = [
            (
                "b: {needs: [aa], prompt: x}",
                "there is no step `aa`; did you mean `a`?",
            ),
            ("b: {needs: b, prompt: x}", "`b` needs itself"),
            ("b: {promt: x}", "unknown field `promt`"),
            ("a: {prompt: y}", "duplicate"),
            ("b: {prompt: x, run: y}", "either a `prompt` or a `run`"),
            ("b: {prompt: '{{ a.reslt }}'}", "`a.reslt` is no value"),
            ("b: {prompt: '{{ c.result }}'}", "there is no step `c`"),
            (
                "b: {prompt: '{{ item }}'}",
                "only for a step with `for_each`",
            ),
            ("b: {prompt: '{{ a.result'}", "syntax error"),
            ("b: {prompt: x, when: 'a.result =='}", "syntax error"),
            (
                "b: {prompt: x, repeat: {from: a, while: 'true', max_rounds: 2}}",
                "only from a step that it needs",
            ),
            ("b: {prompt: x, repeat: {while: 'true'}}", "max_rounds"),
            ("b: {prompt: '{{ inputs.dir }}'}", "add --input dir=VALUE"),
        ];
        for (step, message) in mistakes {
            let checked =
                Workflow::parse(&format!("steps:\n  a: {{prompt: x}}\n  {step}\n"), "f.yaml")
                    .and_then(|flow| flow.check_inputs(&[]));
            let said = checked.unwrap_err().to_string();
            assert!(
                said.starts_with("f.yaml:3: ") && said.contains(message),
                "{step}: {said}"
            );
        }
    }
}
