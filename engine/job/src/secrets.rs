//! Which parameters of a job or a sequence are secrets, and the values that a run of it must not show.

use std::path::PathBuf;

use chrono_tz::Tz;
use longshore_model::DataType;
use longshore_model::address::login_passwords;
use longshore_model::parameters::{Parameter, ParameterType, Parameters, Segment, template_parts};
use longshore_model::secret::{Secrets, command_passwords, names_a_secret, passwords_in, statement_passwords};

use crate::parameters::{bind, declarations};
use crate::yaml::{Entry, Node, Value};
use crate::{Arguments, Document};

/// Sequences that run each other are refused later. Until then, the search must end.
const MOST_FILES: usize = 10_000;

fn scalar(node: &Node) -> Option<&str> {
    if let Value::Scalar(scalar) = &node.value { Some(&scalar.text) } else { None }
}

/// Adds the parameters that stand where a password does, as `login` in `postgres://etl:${login}@db/dw`.
pub(crate) fn find_password_references(node: &Node, found: &mut Vec<String>) {
    let text = match &node.value {
        Value::Empty => return,
        Value::Scalar(scalar) => scalar.text.clone(),
        // A list may be a command, whose flag and value are two items.
        Value::List(items) if items.iter().all(|item| scalar(item).is_some()) => node.texts().join("\0"),
        Value::List(items) => return items.iter().for_each(|item| find_password_references(item, found)),
        Value::Map(entries) => return entries.iter().for_each(|entry| find_password_references(&entry.node, found)),
    };
    if !text.contains("${") {
        return;
    }
    for password in passwords_in(&text) {
        add_references(&text[password], found);
    }
}

/// The passwords in a parameter's value where it gives a URL's login, as `etl:X` does in `postgres://${login}@db/dw`.
pub(crate) fn passwords_of_logins<'a>(root: &Node, name: &str, value: &'a str) -> Vec<&'a str> {
    let urls = root.texts().into_iter().filter(|text| text.contains("://${"));
    urls.flat_map(|url| login_passwords(url, name, value)).collect()
}

fn add_references(template: &str, found: &mut Vec<String>) {
    for part in template_parts(template).unwrap_or_default() {
        if let Segment::Reference(name) = part {
            found.push(name.to_owned());
        }
    }
}

/// The values of a sequence's steps, each as `STEP.NAME`, that it uses as secrets.
pub(crate) fn secret_step_values(document: &Document, root: &Node, parameters: &Parameters) -> Vec<String> {
    let mut found = Vec::new();
    find_password_references(root, &mut found);
    let mut holders = vec![root];
    while let Some(holder) = holders.pop() {
        for Entry { key: step_name, node: step, .. } in holder.entries_of("steps").unwrap_or_default() {
            holders.push(step);
            let under = |key: &str| step.entries_of(key).unwrap_or_default();
            let declared_by_job = || {
                let path = document.folder().join(parameters.substitute(scalar(&step.entry("path")?.node)?).ok()?);
                declarations(&Document::read(&path).ok()?.parse().ok()?).ok()
            };
            let declared = (!under("params").is_empty()).then(declared_by_job).flatten().unwrap_or_default();
            for Entry { key, node, .. } in under("params").iter().chain(under("env")).chain(under("set")) {
                if declared.get(key).map_or_else(|| names_a_secret(key), |declaration| declaration.is_secret()) {
                    add_references(scalar(node).unwrap_or_default(), &mut found);
                    found.push(format!("{step_name}.{key}"));
                }
            }
        }
    }
    found
}

impl Document {
    /// The secrets of a run with these arguments. It finds what it can in a file that has mistakes.
    ///
    /// Those of a sequence include what it hands to its jobs and commands as a secret, under whatever name.
    pub fn secrets(&self, arguments: &Arguments) -> Secrets {
        let mut search = Search { secrets: Secrets::default(), callers: Vec::new(), files_left: MOST_FILES };
        search.file(self, arguments);
        search.secrets
    }

    /// The parameters that are known not to be secrets. Of any other name, the value is not to be shown.
    pub fn plain_parameters(&self) -> Vec<String> {
        let declared = self.parse().and_then(|root| declarations(&root)).unwrap_or_default();
        declared.into_iter().filter(|(_, declaration)| !declaration.is_secret()).map(|(name, _)| name).collect()
    }
}

struct Search {
    secrets: Secrets,
    /// The files of the sequences that lead to the one being searched.
    callers: Vec<PathBuf>,
    files_left: usize,
}

impl Search {
    fn file(&mut self, document: &Document, arguments: &Arguments) {
        let root = document.parse().unwrap_or(Node { span: (0, 0), value: Value::Empty });
        let declared = declarations(&root).unwrap_or_default();
        let defaults = declared.iter().filter_map(|(name, declaration)| Some((name, declaration.default.as_ref()?)));
        let mut as_given = Parameters::default();
        for (name, value) in defaults.chain(arguments) {
            if declared.get(name).map_or_else(|| names_a_secret(name), |declaration| declaration.is_secret()) {
                self.secrets.add(value);
            }
            for password in passwords_of_logins(&root, name, value) {
                // The password alone may be too short to be masked.
                self.secrets.add(value);
                self.secrets.add(password);
            }
            self.add_written(statement_passwords(value));
            let parameter = Parameter::new(name, ParameterType::Value(DataType::Text), value, Tz::UTC);
            as_given.0.extend(parameter.ok().map(|parameter| (name.clone(), parameter)));
        }
        for text in root.texts() {
            self.add_written(statement_passwords(text));
        }
        // A number or a date shows in its standard format, which need not be the one that was given.
        let bound = bind(&root, arguments, Tz::UTC).ok();
        self.secrets.extend(bound.as_ref().map(Parameters::secrets).unwrap_or_default());
        self.steps(document, &root, &bound.unwrap_or(as_given));
    }

    /// What starts with `$` is a parameter or a shell's variable, and not the password itself.
    fn add_written(&mut self, passwords: Vec<String>) {
        for password in passwords.iter().filter(|password| !password.starts_with('$')) {
            self.secrets.add(password);
        }
    }

    fn steps(&mut self, document: &Document, holder: &Node, parameters: &Parameters) {
        // An option that uses the value of an earlier step is not known yet.
        let known = |node: &Node| parameters.substitute(scalar(node)?).ok();
        for Entry { node: step, .. } in holder.entries_of("steps").unwrap_or_default() {
            let known_under = |key| -> Arguments {
                let entries = step.entries_of(key).unwrap_or_default();
                entries.iter().filter_map(|entry| Some((entry.key.clone(), known(&entry.node)?))).collect()
            };
            for (_, value) in known_under("env").iter().filter(|(name, _)| names_a_secret(name)) {
                self.secrets.add(value);
            }
            if let Some(command) = step.entry("run") {
                let argument = |text: &str| parameters.substitute(text).unwrap_or_else(|_| text.to_owned());
                self.add_written(command_passwords(&Vec::from_iter(command.node.texts().into_iter().map(argument))));
            }
            let is_job = step.entry("type").and_then(|entry| scalar(&entry.node)) == Some("job");
            if is_job {
                let path = step.entry("path").and_then(|entry| known(&entry.node)).unwrap_or_default();
                self.called(document.folder().join(path), &known_under("params"));
            }
            self.steps(document, step, parameters);
        }
    }

    fn called(&mut self, path: PathBuf, arguments: &Arguments) {
        let path = path.canonicalize().unwrap_or(path);
        let is_searched = self.files_left > 0 && !self.callers.contains(&path) && path.is_file();
        self.files_left = self.files_left.saturating_sub(1);
        // Without the job's file, the names of its arguments still tell.
        let document = is_searched.then(|| Document::read(&path).ok()).flatten();
        self.callers.push(path);
        self.file(&document.unwrap_or_else(|| Document::new("", "")), arguments);
        self.callers.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_is_secret_by_its_name_its_declaration_or_its_place() {
        let document = Document::new(
            "job.yaml",
            "params: {api_key: a, pin: {secret: true}, first_pass: {secret: false}, login: b, word: c, host: d}
stages:
  read: {db: 'postgres://etl:${login}@${host}/dw', run: [tool, --password, '${word}', '${host}']}",
        );
        assert_eq!(document.plain_parameters(), ["first_pass", "host"]);
    }
}
