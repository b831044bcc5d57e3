//! A limit on some of a stage's rows, such as its rejects, as a count or as a share.

use std::fmt::{self, Display};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub enum RowLimit {
    Count(u64),
    Percent(f64),
}

impl RowLimit {
    /// `total` is the stage's count of rows, once that is known.
    pub fn is_passed(self, rows: u64, total: Option<u64>) -> bool {
        match self {
            Self::Count(most) => rows > most,
            // A quotient is rounded as the written limit is, so a share that equals the limit never passes it.
            Self::Percent(most) => total.is_some_and(|total| rows as f64 * 100.0 / total as f64 > most),
        }
    }
}

impl TryFrom<String> for RowLimit {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let limit = match text.trim().strip_suffix('%') {
            Some(share) => {
                f64::from_str(share.trim()).ok().filter(|share| (0.0..=100.0).contains(share)).map(Self::Percent)
            }
            None => text.trim().parse().ok().map(Self::Count),
        };
        limit.ok_or_else(|| Error::new(format!("{text:?} is not a limit")).help("write a count, or a share such as 2%"))
    }
}

impl Display for RowLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(share) => write!(f, "{share}%"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_passed_only_by_more() {
        let limit = |text: &str| RowLimit::try_from(text.to_owned()).unwrap();
        assert!(!limit("2").is_passed(2, None) && limit("2").is_passed(3, None));
        assert!(!limit("0.07%").is_passed(7, Some(10_000)) && limit("0.07%").is_passed(8, Some(10_000)));
        assert!(!limit("1%").is_passed(5, None) && !limit("0%").is_passed(0, Some(0)));
        assert!(["-1", "101%", "few", "nan%"].iter().all(|text| RowLimit::try_from((*text).to_owned()).is_err()));
    }
}
