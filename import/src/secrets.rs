//! Credentials are taken out of an export as soon as it is read, so that nothing can carry them over.

use std::collections::HashSet;

use longshore_model::secret::{names_a_secret, passwords_in};

use crate::draft::sole_reference;
use crate::model::{Export, Job, JobKind, Parameter, ParameterKind};
use crate::properties::Properties;

/// What stands in place of one.
pub const REMOVED: &str = "<credential removed>";

/// What DataStage's own encryption of a value starts with.
const ENCRYPTED: &str = "{iisenc}";

/// Whether what stands in a password's place only refers to one: a parameter, a variable, a placeholder or a column.
fn is_reference(before: &str, password: &str) -> bool {
    let is_quoted = password.starts_with(['\'', '"']);
    let is_column = !is_quoted && (before.ends_with("= ") || (password.contains('.') && names_a_secret(password)));
    let bare = password.trim_start_matches(['\'', '"']);
    is_column || bare.is_empty() || bare.starts_with(['#', '$']) || password.starts_with([':', '?'])
}

fn cover(text: &mut String) {
    while let Some(start) = text.to_ascii_lowercase().find(ENCRYPTED) {
        let end = text[start..].find(char::is_whitespace).map_or(text.len(), |length| start + length);
        text.replace_range(start..end, REMOVED);
    }
    for password in passwords_in(text).into_iter().rev() {
        let is_removed = text[password.start..].starts_with(REMOVED);
        if !is_removed && !is_reference(&text[..password.start], &text[password.clone()]) {
            text.replace_range(password, REMOVED);
        }
    }
}

/// `used` gets the parameters that stand for a credential, whatever they are called. `known` has the names that a
/// sequence can use bare, and is empty for a job.
fn clean_properties(properties: &mut Properties, known: &HashSet<String>, used: &mut HashSet<String>) {
    let is_computed = |value: &str| {
        let mut words = value.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c));
        !value.contains(['"', '\'']) && !value.contains(ENCRYPTED) && words.any(|word| known.contains(word))
    };
    properties.change_each(&mut |name, value| match (names_a_secret(name), sole_reference(value.trim())) {
        (true, Some(parameter)) => _ = used.insert(parameter.to_owned()),
        (true, None) if is_computed(value) => _ = used.insert(value.trim().to_owned()),
        (true, None) if !["", "0", "1"].contains(&value.trim()) => REMOVED.clone_into(value),
        _ => cover(value),
    });
}

fn clean_parameter(parameter: &mut Parameter, is_used_as_one: bool) {
    let given = parameter.default.clone();
    cover(&mut parameter.default);
    let is_secret = is_used_as_one || names_a_secret(&parameter.name) || parameter.default != given;
    if parameter.kind == ParameterKind::Secret || (is_secret && parameter.kind != ParameterKind::Set) {
        (parameter.kind, parameter.default) = (ParameterKind::Secret, String::new());
    }
    cover(&mut parameter.prompt);
}

fn clean_job(job: &mut Job) -> HashSet<String> {
    let names =
        job.parameters.iter().map(|parameter| &parameter.name).chain(job.stages.iter().map(|stage| &stage.name));
    let known: HashSet<_> = names.filter(|_| job.kind == JobKind::Sequence).cloned().collect();
    let mut used = HashSet::new();
    let mut all = vec![&mut job.properties];
    let mut texts = Vec::from_iter(&mut job.remarks);
    let mut fields = Vec::new();
    for stage in &mut job.stages {
        all.push(&mut stage.properties);
        texts.extend([&mut stage.description, &mut stage.loop_condition]);
        fields.extend(stage.variables.iter_mut().chain(&mut stage.loop_variables));
    }
    for link in &mut job.links {
        all.extend([&mut link.from.properties, &mut link.to.properties]);
        texts.extend([&mut link.description, &mut link.constraint]);
        fields.extend(&mut link.columns);
    }
    for field in fields {
        let is_constant = |text: &str| text.len() > 2 && text.starts_with(['"', '\'']) && text.ends_with(['"', '\'']);
        for text in [&mut field.derivation, &mut field.initial, &mut field.key_expression] {
            if names_a_secret(&field.name) && is_constant(text.trim()) {
                *text = format!("'{REMOVED}'");
            }
            texts.push(text);
        }
    }
    all.into_iter().for_each(|properties| clean_properties(properties, &known, &mut used));
    texts.into_iter().for_each(cover);
    job.parameters.iter_mut().for_each(|parameter| clean_parameter(parameter, used.contains(&parameter.name)));
    used
}

/// A sequence may hand a job its password under any name.
fn clean_calls(jobs: &mut [Job], used: &mut HashSet<String>) {
    let secrets_of = |job: &Job| -> Vec<_> {
        let own = job.parameters.iter().filter(|parameter| parameter.kind == ParameterKind::Secret);
        own.map(|own| (job.name.clone(), own.name.clone())).collect()
    };
    let secrets: HashSet<_> = jobs.iter().flat_map(secrets_of).collect();
    for Job { stages, parameters, .. } in jobs {
        for stage in stages {
            let called = stage.properties.iter().find(|property| property.name.eq_ignore_ascii_case("Jobname"));
            let Some(called) = called.map(|own| own.text().to_owned()) else { continue };
            stage.properties.change_each(&mut |name, value| {
                let given = value.trim().to_owned();
                if given.is_empty() || !secrets.contains(&(called.clone(), name.to_owned())) {
                    return;
                }
                // That of `Set.Member` is the set.
                let owner = given.split('.').next().filter(|_| !given.contains(['"', '\'']));
                match parameters.iter_mut().find(|parameter| Some(parameter.name.as_str()) == owner) {
                    Some(parameter) => clean_parameter(parameter, true),
                    None => REMOVED.clone_into(value),
                }
                used.insert(given);
            });
        }
    }
}

pub fn remove(export: &mut Export) {
    let mut used: HashSet<_> = export.jobs.iter_mut().chain(&mut export.containers).flat_map(clean_job).collect();
    clean_calls(&mut export.jobs, &mut used);
    for set in &mut export.parameter_sets {
        set.members
            .iter_mut()
            .for_each(|member| clean_parameter(member, used.contains(&format!("{}.{}", set.name, member.name))));
        for (_, values) in &mut set.value_files {
            let is_plain = |name: &str| {
                set.members.iter().any(|member| member.name == name && member.kind != ParameterKind::Secret)
            };
            values.retain(|(name, _)| is_plain(name));
            values.iter_mut().for_each(|(_, value)| cover(value));
        }
    }
    export.tables.iter_mut().for_each(|table| cover(&mut table.description));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covered(text: &str) -> String {
        let mut text = text.to_owned();
        cover(&mut text);
        text.replace(REMOVED, "*")
    }

    #[test]
    fn a_credential_in_free_text_is_removed() {
        for (text, expected) in [
            ("x {iisenc}AbC+d== y", "x * y"),
            ("jdbc:postgresql://etl:p@ss@db/dw", "jdbc:postgresql://etl:*@db/dw"),
            ("jdbc:db2://db/dw:user=etl;password=hush;x=1", "jdbc:db2://db/dw:user=etl;password=*;x=1"),
            ("sqlplus -s etl/hush@dw @load.sql", "sqlplus -s etl/*@dw @load.sql"),
            ("dsjob -user etl -password hush -run", "dsjob -user etl -password * -run"),
            ("alter user etl identified by hush", "alter user etl identified by *"),
            ("Bearer abcdefghijkl.mnop", "Bearer *"),
        ] {
            assert_eq!(covered(text), expected);
        }
    }

    #[test]
    fn a_reference_or_a_column_is_no_credential() {
        for text in [
            "sqlplus #user#/#pass#@dw",
            "password=#pw#",
            "set password=ORCHESTRATE.password",
            "a/b@c",
            "/connections/in",
        ] {
            assert_eq!(covered(text), text);
        }
    }
}
