//! How long to wait for a server.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Error, Result};

/// How long a server may say nothing, where neither an option nor the environment sets that.
pub const DEFAULT_SILENCE: Duration = Duration::from_secs(60);

const SILENCE_VARIABLE: &str = "LONGSHORE_SILENCE_TIMEOUT";

/// A time-out, from one second to a week.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Timeout(pub Duration);

impl TryFrom<String> for Timeout {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        const WEEK: u64 = 7 * 24 * 3600;
        let unit = |(suffix, seconds)| Some((text.trim().strip_suffix(suffix)?, seconds));
        let (count, unit) = [('s', 1), ('m', 60), ('h', 3600)].into_iter().find_map(unit).unwrap_or((&text, 1));
        let seconds = count.trim().parse::<u64>().ok().and_then(|count| count.checked_mul(unit));
        seconds.filter(|seconds| (1..=WEEK).contains(seconds)).map(Duration::from_secs).map(Self).ok_or_else(|| {
            Error::new(format!("{text:?} is not a time-out"))
                .help("write whole seconds, minutes or hours, as in 30s, 5m or 2h, from a second to a week")
        })
    }
}

/// The limit on silence that the environment sets for every server, if it sets one.
pub fn silence_from_environment() -> Result<Option<Duration>> {
    let Some(text) = std::env::var_os(SILENCE_VARIABLE).filter(|text| !text.is_empty()) else { return Ok(None) };
    let timeout = Timeout::try_from(text.to_string_lossy().into_owned());
    timeout.map(|timeout| Some(timeout.0)).map_err(|error| error.context(SILENCE_VARIABLE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_out_has_a_unit_or_is_seconds() {
        let seconds = |text: &str| Timeout::try_from(text.to_owned()).ok().map(|timeout| timeout.0.as_secs());
        assert_eq!(["30", "30s", "5 m", "2h"].map(seconds), [30, 30, 300, 7200].map(Some));
        assert_eq!(["0", "-1", "1.5s", "500ms", "169h", "18446744073709551615h", ""].map(seconds), [None; 7]);
    }
}
