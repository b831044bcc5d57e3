//! What MariaDB and MySQL do that their drivers do not tell.

mod columns;
mod cutover;
mod design;
mod grants;
mod moment;
mod pages;
mod rollback;
mod values;

pub use columns::{INSTANT, complete_table};
pub use cutover::RenameTables;
pub use design::check_design;
pub use grants::Grants;
pub use moment::{lock_stops_all_writers, take_snapshots_together};
pub use pages::{PagedReaders, Pages};
pub use rollback::{is_transactional, last_rollback_was_partial, under_view};
pub use values::Limit;

/// The name in backticks at the start of `text`, as it is written, and the rest.
pub fn split_name(text: &str) -> Option<(&str, &str)> {
    let mut end = 0;
    while text[end..].starts_with('`') {
        end += 2 + text[end + 1..].find('`')?;
    }
    (end > 0).then(|| text.split_at(end))
}

/// A name that [`split_name`] gave, without its backticks.
pub fn unquoted(name: &str) -> String {
    name[1..name.len() - 1].replace("``", "`")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_name_in_backticks_is_found_whole(name in "[aé` (]{1,8}", rest in "( [aé`(]{0,8})?") {
            let quoted = format!("`{}`", name.replace('`', "``"));
            let line = format!("{quoted}{rest}");
            prop_assert_eq!(split_name(&line), Some((quoted.as_str(), rest.as_str())));
            prop_assert_eq!(&unquoted(&quoted), &name);
            prop_assert!(split_name(&name).is_none_or(|(start, end)| [start, end].concat() == name));
        }
    }
}
