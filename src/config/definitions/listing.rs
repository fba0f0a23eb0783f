//! Telling a model which types of agent there are, in bounded room however many there are.

use std::cmp::Reverse;

use super::Definition;
use crate::protocol::text;

/// How much of a model's prompt the list of types may take.
const MAX_LISTING_BYTES: usize = 4000;
/// How many characters of each description are shown. The first length that fits is taken.
const DESCRIPTION_LENGTHS: [usize; 3] = [400, 160, 60];

const MAX_SUGGESTIONS: usize = 10;
const SUGGESTION_LENGTH: usize = 160;
/// These bound the work of a search, since a model may give any text as the type.
const MAX_KEYWORDS: usize = 10;
const MAX_QUERY_CHARS: usize = 100;

/// What a keyword scores in a type's name and in its description, and what the same spelling does.
const NAME_SCORE: usize = 300;
const DESCRIPTION_SCORE: usize = 100;
const SPELLING_SCORE: f64 = 150.0;

/// Lists the types. The more there are, the less is said of each.
pub fn for_model(types: &[&Definition]) -> String {
    for length in DESCRIPTION_LENGTHS {
        let listing = with_descriptions(types, length);
        if listing.len() <= MAX_LISTING_BYTES {
            return listing;
        }
    }
    names_only(types)
}

/// Says that there is no type `name`, and lists those that are most like it.
pub fn no_such_type<'a>(name: &str, types: impl Iterator<Item = &'a Definition>) -> String {
    let query = Query::new(name);
    let mut closest = Vec::from_iter(types);
    closest.sort_by_cached_key(|definition| Reverse(query.score(definition)));
    closest.truncate(MAX_SUGGESTIONS);

    format!(
        "there is no agent type {:?}. The closest are:{}",
        text::preview(name, MAX_QUERY_CHARS),
        with_descriptions(&closest, SUGGESTION_LENGTH)
    )
}

/// A line for each type, with a newline before it.
fn with_descriptions(types: &[&Definition], length: usize) -> String {
    let mut listing = String::new();
    for definition in types {
        let without_examples = match definition.description.split_once("<example>") {
            Some((before, _)) => before,
            None => &definition.description,
        };
        let description = text::preview(without_examples, length);
        listing.push_str(&format!("\n- {}: {description}", definition.name));
    }
    listing
}

fn names_only(types: &[&Definition]) -> String {
    const SEPARATOR: &str = ", ";

    let mut names = Vec::new();
    let mut bytes_used = 0;
    for definition in types {
        bytes_used += definition.name.len() + SEPARATOR.len();
        if bytes_used > MAX_LISTING_BYTES {
            break;
        }
        names.push(definition.name.as_str());
    }

    format!(
        " {} ({} in all). Give a few keywords as the type to be shown those that fit.",
        names.join(SEPARATOR),
        types.len()
    )
}

/// What was asked for as a type, in lower case. It may be a misspelled name or a few keywords.
struct Query {
    whole: String,
    keywords: Vec<String>,
}

impl Query {
    fn new(name: &str) -> Self {
        let name = name.trim().to_lowercase();
        let keywords = name
            .split(|character: char| !character.is_alphanumeric())
            .filter(|word| word.len() > 1)
            .take(MAX_KEYWORDS)
            .map(str::to_owned)
            .collect();
        Self {
            whole: text::preview(&name, MAX_QUERY_CHARS),
            keywords,
        }
    }

    /// The higher the score, the likelier it is that this type was meant.
    fn score(&self, definition: &Definition) -> usize {
        let name = definition.name.to_lowercase();
        let description = definition.description.to_lowercase();
        let similarity = strsim::jaro_winkler(&self.whole, &name);

        NAME_SCORE * self.count_keywords_in(&name)
            + DESCRIPTION_SCORE * self.count_keywords_in(&description)
            + (SPELLING_SCORE * similarity) as usize
    }

    fn count_keywords_in(&self, text: &str) -> usize {
        let found = self.keywords.iter().filter(|word| text.contains(*word));
        found.count()
    }
}
