//! The client's side of the protocol.

mod exchange;
mod login;
mod wire;

pub use exchange::{Answer, Exchange, Link, Prepared};
pub use login::log_in;
use longshore_model::Error;
pub use wire::Patience;

/// The error for a message that is not what the protocol has at that point.
pub fn garbled() -> Error {
    Error::new("the server has sent a message that is not of MySQL's protocol")
        .help("check the port, and any proxy on the way")
        .unanswered()
}
