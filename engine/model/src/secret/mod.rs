//! Keeping secrets out of everything that is printed or stored.
//!
//! [`names_a_secret`] is the one test of a name, whether that of a parameter, a variable, a flag or a keyword. [`mask`]
//! finds a password by the text around it, and [`Secrets`] finds known values wherever they stand.

mod forms;
mod values;

use std::borrow::Cow;
use std::fmt;

pub use self::forms::{command_passwords, passwords_in, statement_passwords};
pub use self::values::Secrets;
use crate::parameters::is_plain_word;
use crate::{Error, Result, names};

/// What stands in place of a secret.
pub const MASK: &str = "***";

/// Text that is or holds a password. It has no `Display`, and its `Debug` shows nothing.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The password in the variable that a `password_env` names.
    pub fn from_variable(name: &str) -> Result<Self> {
        // The error's own text would show a value that is not UTF-8, and what is no name may be the password itself.
        std::env::var(name).map(Self).map_err(|_| match is_plain_word(name) {
            true => Error::new(format!("the environment variable {name} is not set, or is not text"))
                .help("set it to the password"),
            false => Error::new("password_env does not name an environment variable")
                .help("give the name of the variable that has the password, with no $"),
        })
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

/// Whether the value that goes by this name is a secret.
pub fn names_a_secret(name: &str) -> bool {
    const PARTS: [&str; 10] = [
        "password",
        "passwd",
        "passphrase",
        "pwd",
        "secret",
        "token",
        "credential",
        "accesskey",
        "apikey",
        "privatekey",
    ];
    // These are also parts of ordinary words, as in "passenger", so they count only as whole words.
    const WORDS: [&str; 3] = ["pass", "pw", "psw"];
    let lower = name.to_lowercase();
    let letters = lower.replace(['_', '-'], "");
    PARTS.iter().any(|part| letters.contains(part))
        || lower.split(|c: char| !c.is_alphabetic()).any(|word| WORDS.contains(&word))
        || name.ends_with("Pass")
}

/// Whether the text is nothing but one `${name}`, perhaps in quotes.
fn is_reference(text: &str) -> bool {
    let name = text.trim_matches(['\'', '"']).strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| name.split('.').all(is_plain_word))
}

/// `text` with whatever looks like a password replaced by `cover(password)`. A reference to a parameter stays.
pub fn mask_with(text: &str, cover: impl Fn(&str) -> String) -> Cow<'_, str> {
    let mut passwords = passwords_in(text);
    passwords.retain(|password| !is_reference(&text[password.clone()]));
    if passwords.is_empty() {
        return Cow::Borrowed(text);
    }
    let mut masked = String::new();
    let mut done = 0;
    for password in passwords {
        masked += &text[done..password.start];
        done = password.end;
        masked += &cover(&text[password]);
    }
    Cow::Owned(masked + &text[done..])
}

pub fn mask(text: &str) -> Cow<'_, str> {
    mask_with(text, |_| MASK.to_owned())
}

/// Text that may hold a password, for a message. It is masked first, since a cut or an escape would hide its form.
pub fn quote(text: &str) -> String {
    names::quote_value(&mask(text))
}

/// The end of a text whose start was cut off, without the line that the cut went through: half a secret is not found.
/// Of a single line, only the first word goes.
pub fn after_cut(end: &str) -> &str {
    let rest = end.trim_end().split_once('\n').or_else(|| end.split_once(char::is_whitespace));
    rest.map_or("", |(_, rest)| rest)
}

pub fn holds_password(text: &str) -> bool {
    mask(text) != text
}

#[cfg(test)]
mod tests;
