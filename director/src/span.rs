//! Lengths of time, as people write them.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use longshore_model::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Such as `90s`, `1h 30m` or `30d`. A number alone is seconds.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // The library panics where a sum overflows by its fraction of a second, which none of these can.
        let is_modest = text.len() <= 100 && text.split(|c: char| !c.is_ascii_digit()).all(|number| number.len() <= 9);
        let with_units = || is_modest.then(|| humantime::parse_duration(text).ok())?;
        text.parse().ok().map(Duration::from_secs).or_else(with_units).map(Self).ok_or_else(|| {
            Error::new(format!("{text:?} is not a length of time")).help("write one such as 90s, 1h 30m or 7d")
        })
    }
}

impl TryFrom<String> for Span {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A [`Span`] that must have its unit, since by a number alone most people would mean days.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Age(pub Duration);

impl FromStr for Age {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse::<u64>() {
            Ok(number @ 1..) => Err(Error::new(format!("{number} has no unit"))
                .help(format!("write {number}d for days, {number}h for hours or {number}s for seconds"))),
            _ => text.parse().map(|Span(length)| Self(length)),
        }
    }
}

impl TryFrom<String> for Age {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Age> for String {
    fn from(age: Age) -> Self {
        Span(age.0).to_string()
    }
}
