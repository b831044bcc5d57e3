//! Seeded searches for the tests of parsers. `LONGSHORE_TEST_FUZZ=100` makes each a hundred times as long.

use std::io::Write;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::string::string_regex;
use proptest::test_runner::{Config, RngSeed, TestRunner};

const SETTING: &str = "LONGSHORE_TEST_FUZZ";
/// An input that takes this long is taken to hang.
const PATIENCE: Duration = Duration::from_secs(180);

/// The count of inputs for a search that usually has `usual`.
pub fn inputs(usual: u32) -> u32 {
    let times = std::env::var(SETTING).map_or(1, |times| times.parse().unwrap_or(0));
    assert!(times > 0, "{SETTING} must be a whole number above 0");
    usual.saturating_mul(times)
}

/// Gives `test` the same inputs in every run, and fails with the simplest that makes it panic.
#[track_caller]
pub fn search<S: Strategy>(usual: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = Config {
        cases: inputs(usual),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 2_000,
        ..Config::default()
    };
    let (started, starts) = mpsc::channel();
    std::thread::spawn(move || watch(&starts));
    let outcome = TestRunner::new(config).run(&strategy, |input| {
        started.send(format!("{input:?}"))?;
        test(input);
        Ok(())
    });
    assert_eq!(outcome.map_err(|failure| failure.to_string()), Ok(()));
}

/// A thread that hangs cannot be stopped, so the process ends.
fn watch(starts: &Receiver<String>) {
    let mut input = String::new();
    loop {
        match starts.recv_timeout(PATIENCE) {
            Ok(next) => input = next,
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                let _ = writeln!(std::io::stderr(), "a parser hangs on {input}");
                std::process::abort();
            }
        }
    }
}

/// Texts that match. A bare `&str` does the same, but compiles its regex again for each input.
#[expect(clippy::expect_used, reason = "only tests call it")]
pub fn matching(regex: &str) -> SBoxedStrategy<String> {
    string_regex(regex).expect("the regex is faulty").sboxed()
}

/// `whole` with up to three places cut, dropped, doubled or overwritten.
pub fn damaged(whole: &[u8]) -> impl Strategy<Value = Vec<u8>> + use<> {
    // Most of some formats is padding.
    let is_used = |at: &usize| whole[at.saturating_sub(4)..=*at].iter().any(|byte| *byte != 0);
    let (places, whole): (Vec<_>, _) = ((0..whole.len()).filter(is_used).collect(), whole.to_vec());
    vec((0..8, any::<Index>(), any::<Index>(), any::<u8>()), 1..4).prop_map(move |edits| {
        let mut bytes = whole.clone();
        for (kind, at, from, byte) in edits {
            let at = *at.get(&places);
            let from = *from.get(&places);
            match kind {
                _ if at >= bytes.len() => {}
                0 => bytes.truncate(at),
                1 => _ = bytes.remove(at),
                2 => _ = bytes.splice(at..at, whole[from..].iter().take(usize::from(byte % 32)).copied()),
                3 | 4 => bytes[at] = whole[from],
                5 => bytes[at] ^= 1 << (byte % 8),
                _ => bytes[at] = byte,
            }
        }
        bytes
    })
}

/// The same for a parser that takes only UTF-8.
pub fn damaged_text(whole: &str) -> impl Strategy<Value = String> + use<> {
    damaged(whole.as_bytes()).prop_map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
