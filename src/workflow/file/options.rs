//! A step's [`TaskOptions`].
//!
//! Nothing here names an option. One that is declared there is a key of steps too, and its
//! [`OptionSyntax`] says whether its value is a template.

use minijinja::Value;
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, Error as _, MapAccess};

use super::Written;
use crate::protocol::{Cause, OptionField, OptionSyntax, TaskOptions};

/// The options that one step sets.
#[derive(Default)]
pub struct StepOptions {
    /// All of them. An option that is a template has the template's text as its value.
    as_written: TaskOptions,
    /// Those that are templates, in the order of the file.
    templates: Vec<OptionTemplate>,
}

struct OptionTemplate {
    field: &'static OptionField,
    text: Written,
}

impl StepOptions {
    /// Returns the options without filling in their templates.
    pub fn as_written(&self) -> &TaskOptions {
        &self.as_written
    }

    /// Returns the options for one task, with their templates filled in.
    pub fn fill(&self, context: &Value) -> Result<TaskOptions, Cause> {
        let mut options = self.as_written.clone();
        for OptionTemplate { field, text } in &self.templates {
            let filled = match field.syntax {
                OptionSyntax::Command => text.fill_command(context)?,
                OptionSyntax::Text | OptionSyntax::Word => text.fill(context)?,
            };
            field
                .set(&mut options, &filled)
                .map_err(|error| text.mistake(error))?;
        }
        Ok(options)
    }

    pub(super) fn templates(&self) -> impl Iterator<Item = &Written> {
        self.templates.iter().map(|template| &template.text)
    }

    /// Reads the value of an option whose key `map` has just given.
    pub(super) fn read_value<'de, A: MapAccess<'de>>(
        &mut self,
        field: &'static OptionField,
        map: &mut A,
    ) -> Result<(), A::Error> {
        match field.syntax {
            OptionSyntax::Word => self.read_word(field, map),
            OptionSyntax::Text | OptionSyntax::Command => self.read_template(field, map),
        }
    }

    /// The value is read as the option's own type, so that the YAML parser words and places any
    /// mistake as it does for the other keys.
    fn read_word<'de, A: MapAccess<'de>>(
        &mut self,
        field: &'static OptionField,
        map: &mut A,
    ) -> Result<(), A::Error> {
        let entry = CurrentEntry {
            key: Some(field.name),
            map,
        };
        let only_this = TaskOptions::deserialize(MapAccessDeserializer::new(entry))?;

        let earlier = std::mem::take(&mut self.as_written);
        self.as_written = only_this.or(earlier);
        Ok(())
    }

    fn read_template<'de, A: MapAccess<'de>>(
        &mut self,
        field: &'static OptionField,
        map: &mut A,
    ) -> Result<(), A::Error> {
        let Some(text) = map.next_value::<Option<Written>>()? else {
            return Ok(());
        };
        field
            .set(&mut self.as_written, &text.value)
            .map_err(A::Error::custom)?;
        self.templates.push(OptionTemplate { field, text });
        Ok(())
    }
}

/// Presents the entry of `map` whose key has just been read as a map of its own.
struct CurrentEntry<'a, A> {
    /// The entry's key, until it has been handed out.
    key: Option<&'static str>,
    map: &'a mut A,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for CurrentEntry<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        let Some(key) = self.key.take() else {
            return Ok(None);
        };
        seed.deserialize(StrDeserializer::new(key)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}

#[cfg(test)]
mod tests {
    use minijinja::context;

    use super::*;
    use crate::protocol::Isolation;
    use crate::workflow::file::StepSpec;

    #[test]
    fn every_task_option_is_a_key_of_a_step() {
        for field in TaskOptions::FIELDS {
            let parsed = serde_saphyr::from_str::<StepSpec>(&format!("{}: null", field.name));

            assert!(parsed.is_ok(), "{}", field.name);
        }
    }

    #[test]
    fn each_option_is_filled_in_as_its_syntax_says() {
        let yaml = "{base: 'fix/{{ item }}', isolation: worktree, check: 'test {{ item }}'}";
        let step: StepSpec = serde_saphyr::from_str(yaml).unwrap();

        let options = step.options.fill(&context! {item => "a"}).unwrap();

        assert_eq!(options.isolation, Some(Isolation::Worktree));
        assert_eq!(options.base.unwrap(), "fix/a");
        assert_eq!(options.check.unwrap(), r#"_0=('a'); test "${_0[@]}""#);
    }
}
