//! Shell scripts with values in them, in which a value is always text and never code.
//!
//! A value is not pasted into the script. It is assigned to a bash array in a preamble, and the
//! script refers to that array, whose content bash does not read as code wherever it stands.
//! `wc -l` with two files becomes:
//!
//! ```text
//! _0=('a.rs' 'b c.rs'); wc -l "${_0[@]}"
//! ```

mod quoting;

use std::fmt;

use quoting::Quoting;

/// A bash script that is being put together from code and values.
#[derive(Default)]
pub struct ShellScript {
    preamble: String,
    code: String,
    /// The code with each value quoted in its place.
    readable: String,
    value_count: usize,
}

impl ShellScript {
    pub fn push_code(&mut self, code: &str) {
        self.code += code;
        self.readable += code;
    }

    /// Appends a value. Outside quotes, each of its words is an argument of its own.
    pub fn push_value(&mut self, words: &[String]) -> Result<(), String> {
        let variable = format!("_{}", self.value_count);
        let quoting = quoting::at_end_of(&self.code);
        self.code += &reference(&variable, quoting)?;
        self.preamble += &assignment(&variable, words);
        self.readable += &in_place(words, quoting);
        self.value_count += 1;
        Ok(())
    }

    /// What the script comes to, for rules and people to judge. It is never run.
    pub fn readable(&self) -> &str {
        &self.readable
    }
}

/// The script to run.
impl fmt::Display for ShellScript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.preamble, self.code)
    }
}

/// Words as a person would write them at a place with this quoting.
fn in_place(words: &[String], quoting: Quoting) -> String {
    let is_plain = |word: &str| {
        !word.is_empty()
            && word
                .chars()
                .all(|c| c.is_alphanumeric() || "_-./:=@%+,".contains(c))
    };
    let written = |word: &String| match quoting {
        _ if is_plain(word) => word.clone(),
        Quoting::Bare => single_quoted(word),
        Quoting::Double => format!("\"{}\"", single_quoted(word)),
        Quoting::Single | Quoting::Verbatim => format!("'{}'", single_quoted(word)),
    };
    Vec::from_iter(words.iter().map(written)).join(" ")
}

/// Returns the bash statement that puts `words` in an array.
fn assignment(variable: &str, words: &[String]) -> String {
    let quoted: Vec<String> = words.iter().map(|word| single_quoted(word)).collect();
    format!("{variable}=({}); ", quoted.join(" "))
}

/// A word as bash reads it back, whatever it holds.
pub fn single_quoted(word: &str) -> String {
    let escaped = word.replace('\0', "").replace('\'', r"'\''");
    format!("'{escaped}'")
}

/// Returns the bash code that expands to an array's words, at a place with this quoting.
fn reference(variable: &str, quoting: Quoting) -> Result<String, String> {
    match quoting {
        Quoting::Bare => Ok(format!(r#""${{{variable}[@]}}""#)),
        Quoting::Double => Ok(format!("${{{variable}[*]}}")),
        // Nothing expands within single quotes, so they are closed around the reference.
        Quoting::Single => Ok(format!(r#"'"${{{variable}[*]}}"'"#)),
        Quoting::Verbatim => {
            Err("a value cannot stand in a here-document whose delimiter is quoted".into())
        }
    }
}
