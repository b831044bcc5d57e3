//! A file's text without its secrets. It goes line by line, because the YAML may be faulty.

use std::collections::HashMap;

use longshore_model::secret::{mask_with, names_a_secret};

/// Under these keys, a value whose name marks it as a secret is one.
const HOLDERS: [&str; 2] = ["params:", "env:"];
const SECRET: &str = "secret:";

pub fn covered(text: &str, cover: impl Fn(&str) -> String) -> String {
    let declared = declared_secrets(text);
    let is_secret = |name: &str| declared.get(name).copied().unwrap_or_else(|| names_a_secret(name));
    // The indentation of the holder, and of the secret's name, that a line is below.
    let mut holder = None;
    let mut secret = None;
    let mut result = String::new();
    for whole in text.split_inclusive('\n') {
        let line = whole.trim_end();
        let content = line.trim_start();
        let mut start = None;
        let indent = line.len() - content.len();
        if !content.is_empty() && !content.starts_with('#') {
            (holder, secret) = (holder.filter(|own| indent > *own), secret.filter(|own| indent > *own));
            holder = holder.or(HOLDERS.iter().any(|key| content.contains(key)).then_some(indent));
            if secret.is_none() {
                let after_name = after_secret_name(line, holder.is_some(), is_secret);
                secret = after_name
                    .filter(|at| ["", "|", "|-", ">", ">-", "{"].contains(&line[*at..].trim()))
                    .map(|_| indent);
                start = after_name.filter(|_| secret.is_none());
            } else if !content.starts_with("type:") && !content.starts_with(SECRET) {
                start = Some(indent + if content.starts_with("default:") { "default:".len() } else { 0 });
            }
        }
        let value = start.map_or("", |at| line[at..].trim_start());
        result += &line[..line.len() - value.len()];
        result.extend((!value.is_empty()).then(|| cover(value)));
        result += &whole[line.len()..];
    }
    mask_with(&result, cover).into_owned()
}

fn last_word(text: &str) -> &str {
    text.trim_end_matches(['"', '\'']).rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// The `true` or `false` that the text starts with.
fn switch(text: &str) -> Option<bool> {
    text.trim_start().split([' ', ',', '}', '\r', '\n']).next()?.to_lowercase().parse().ok()
}

/// The parameters that say themselves whether they are secret.
fn declared_secrets(text: &str) -> HashMap<&str, bool> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let declared = |(at, _): (usize, &str)| {
        let is_secret = switch(&text[at + SECRET.len()..])?;
        let (above, start) = text[..at].rsplit_once('\n').unwrap_or(("", &text[..at]));
        // The name stands before the brace that opens its declaration, or on the nearest line that is indented less.
        let is_owner =
            |line: &&str| indent(line) < indent(start) && line.contains(':') && !line.trim().starts_with('#');
        let owner = start.rsplit_once('{').map(|(owner, _)| owner).or_else(|| above.lines().rfind(is_owner))?;
        let (name, _) = owner.split(" #").next()?.rsplit_once(':')?;
        Some((last_word(name), is_secret))
    };
    text.match_indices(SECRET).filter_map(declared).collect()
}

/// Where the first secret of a line starts, unless it only refers to a parameter or declares one without a default.
fn after_secret_name(line: &str, is_held: bool, is_secret: impl Fn(&str) -> bool) -> Option<usize> {
    let mut ends = line.match_indices(':').map(|(at, _)| at + 1);
    ends.find_map(|end| {
        let name = last_word(&line[..end - 1]);
        let is_secret = if is_held { is_secret(name) && name != "password_env" } else { name == "password" };
        match line[end..].trim_start() {
            value if !is_secret || value.trim_start_matches(['"', '\'']).starts_with("${") => None,
            value if name == "secret" && switch(value).is_some() => None,
            value if value.starts_with('{') && value != "{" => {
                let (declaration, _) = value.split_once('}').unwrap_or((value, ""));
                Some(line.len() - value.len() + declaration.find("default:")? + "default:".len())
            }
            _ => Some(end),
        }
    })
}
