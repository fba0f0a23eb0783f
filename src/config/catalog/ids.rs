//! The ways in which services spell a model's id.

/// What Bedrock puts before the id of a Claude model, after the region if there is one.
const BEDROCK_MAKER: &str = "anthropic.";
const CLAUDE: &str = "claude-";

/// How a service spells the ids of Anthropic's models.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClaudeStyle<'a> {
    /// What comes before `claude-`, such as `us.anthropic.` or `anthropic/`.
    prefix: &'a str,
}

impl<'a> ClaudeStyle<'a> {
    /// The style of an id, if it is that of a Claude model.
    pub fn of(id: &'a str) -> Option<Self> {
        let prefix = &id[..id.find(CLAUDE)?];
        Some(Self { prefix })
    }

    /// Spells one of Anthropic's own ids in this style.
    pub fn spell(self, id: &str) -> String {
        let prefix = self.prefix;
        if prefix.ends_with(BEDROCK_MAKER) {
            return format!("{prefix}{id}");
        }
        if !prefix.ends_with("anthropic/") {
            return id.to_owned();
        }

        // OpenRouter has no dated ids, and writes a dot between the two numbers of a version.
        let id = without_date(id);
        match id.rsplit_once('-') {
            Some((major, minor)) if major.ends_with(char::is_numeric) => {
                format!("anthropic/{major}.{minor}")
            }
            _ => format!("anthropic/{id}"),
        }
    }
}

/// Anthropic's own id for one in Bedrock's style, such as `us.anthropic.claude-haiku-4-5-v1:0`.
pub fn without_bedrock_style(id: &str) -> Option<&str> {
    let (_region, own_id) = id.split_once(BEDROCK_MAKER)?;
    match own_id.rsplit_once("-v") {
        Some((stem, version)) if version.starts_with(char::is_numeric) => Some(stem),
        _ => Some(own_id),
    }
}

/// An id without the date that pins it to one release: `-20251001`, `@20251001` or `-2026-04-23`.
pub fn without_date(id: &str) -> &str {
    for shape in ["-########", "@########", "-####-##-##"] {
        let start = id.len().saturating_sub(shape.len());
        if let Some((stem, ending)) = id.split_at_checked(start)
            && has_shape(ending, shape)
        {
            return stem;
        }
    }
    id
}

/// Whether a text is `shape` with a digit for each `#`.
fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(byte, wanted): (u8, u8)| match wanted {
        b'#' => byte.is_ascii_digit(),
        _ => byte == wanted,
    };
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

/// The major and minor version of an id such as `gpt-6.1-sol` or `gpt-4o`.
pub fn gpt_version(id: &str) -> Option<(u32, u32)> {
    let rest = id.strip_prefix("gpt-")?;
    let is_in_version = |character: char| character.is_ascii_digit() || character == '.';
    let version = rest.split(|character| !is_in_version(character)).next()?;
    let (major, minor) = version.split_once('.').unwrap_or((version, "0"));

    // Azure's `gpt-35-turbo` is version 3.5.
    if major == "35" {
        return Some((3, 5));
    }
    Some((major.parse().ok()?, minor.parse().ok()?))
}
