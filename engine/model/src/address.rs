//! Putting a parameter's value into a URL or an ODBC string, so that it stays one value.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::parameters::{Segment, template_parts};
use crate::secret::{names_a_secret, passwords_in};
use crate::{Error, Result};

const ODBC: &str = "odbc:";
const DATABASES: [&str; 5] = ["postgres", "postgresql", "mysql", "mariadb", "oracle"];
const SERVERS: [&str; 8] = ["ftp", "ftps", "sftp", "s3", "smtp", "smtps", "http", "https"];

/// What is escaped in a user, a password, a database's name and a setting.
const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What is escaped in the path of a file or a webhook. As on this machine, a value may name folders and be a glob.
const PATH: &AsciiSet = &COMPONENT.remove(b'/').remove(b'*').remove(b':').remove(b'@').remove(b'=');

const WHOLE: &str = "give each part a parameter of its own, or make one parameter the whole of it";

/// The ways in which [`embed`] may escape a value in a URL.
pub(crate) fn encodings(value: &str) -> [String; 2] {
    [COMPONENT, PATH].map(|escaped| utf8_percent_encode(value, escaped).to_string())
}

/// The value as it is to follow `before`. `after` has the template's own texts that follow it.
///
/// Where `before` is not yet the start of a URL, the value stays as it is: it may be a path, or the whole URL. No error
/// quotes the value, which may be a secret.
pub(crate) fn embed(before: &str, value: &str, after: &[&str]) -> Result<String> {
    if let Some(attributes) = before.strip_prefix(ODBC) {
        return in_odbc_string(attributes, value, &after.concat());
    }
    match before.split_once("://") {
        Some((scheme, rest)) if DATABASES.contains(&scheme) || SERVERS.contains(&scheme) => {
            in_url(scheme, rest, value, &after.concat())
        }
        _ => Ok(value.to_owned()),
    }
}

/// The passwords in the value of the parameter `name`, if `template` has it right after a URL's `://`.
pub fn login_passwords<'a>(template: &str, name: &str, value: &'a str) -> Vec<&'a str> {
    let mut passwords = Vec::new();
    for parts in template_parts(template).unwrap_or_default().windows(3) {
        let [Segment::Text(before), Segment::Reference(reference), Segment::Text(after)] = parts else { continue };
        if *reference != name || !before.ends_with("://") {
            continue;
        }
        if after.starts_with('@') {
            // Oracle's programs write a login as `user/password`.
            let login = value.split_once(':').or_else(|| value.split_once('/'));
            passwords.extend(login.map(|(_, password)| password));
            continue;
        }
        let start = before.len();
        let found = passwords_in(&format!("{before}{value}")).into_iter().filter(|found| found.start >= start);
        passwords.extend(found.map(|found| &value[found.start - start..found.end - start]));
    }
    passwords
}

fn in_url(scheme: &str, before: &str, value: &str, after: &str) -> Result<String> {
    let [as_component, as_path] = encodings(value);
    if let Some((_, settings)) = before.split_once('?') {
        // Where only whole settings can stand, the job means the parameter to give them.
        let is_alone = (settings.is_empty() || settings.ends_with('&')) && (after.is_empty() || after.starts_with('&'));
        return Ok(if is_alone { value.to_owned() } else { as_component });
    }
    let is_in_path = before.contains('/');
    let is_in_login = !is_in_path && after.split(['/', '?']).next().is_some_and(|authority| authority.contains('@'));
    if is_in_login {
        // Where only the whole login can stand, the job means the parameter to give the user and the password.
        let is_alone = before.is_empty() && after.starts_with('@');
        let login = value.split_once(':').filter(|_| is_alone);
        let escaped = |part| utf8_percent_encode(part, COMPONENT);
        return Ok(login.map_or(as_component, |(user, password)| format!("{}:{}", escaped(user), escaped(password))));
    }
    if scheme == "oracle" {
        // The driver gets the address with its escapes undone, and reads settings and descriptors in it.
        let is_in_descriptor = before.contains('(') && value.contains(['(', ')']);
        if is_in_descriptor || value.contains(['?', '@']) {
            return Err(Error::new("the value would be more than one part of the database's address").help(WHOLE));
        }
        return Ok(value.replace('%', "%25"));
    }
    match (is_in_path, DATABASES.contains(&scheme)) {
        (true, true) => Ok(as_component),
        (true, false) => Ok(as_path),
        (false, _) if value.starts_with('/') => Ok(as_path),
        (false, _) if value.contains(|c: char| c.is_whitespace() || "@/\\?#".contains(c)) => {
            Err(Error::new("the value stands for the URL's host or port, and is more than that").help(WHOLE))
        }
        (false, _) => Ok(value.to_owned()),
    }
}

/// An ODBC value, and what follows it. In braces it may have a semicolon, and `}}` stands for a brace. `None` if its
/// braces are not closed.
pub fn split_odbc_value(text: &str) -> Option<(&str, &str)> {
    let mut end = 0;
    while text.starts_with('{') && (end == 0 || text[end..].starts_with('}')) {
        end += 2 + text[end + 1..].find('}')?;
    }
    Some(text.split_at(text[end..].find(';').map_or(text.len(), |at| end + at)))
}

/// A password as an ODBC value. It is in braces only where it must be, since not every driver knows them. Outside them,
/// psqlODBC decodes `+` and `%`, and MySQL's driver makes `}}` single.
pub fn odbc_password(text: &str) -> String {
    match text.contains([';', '+', '%']) || text.contains("}}") || text.starts_with('{') || text.trim() != text {
        true => format!("{{{}}}", text.replace('}', "}}")),
        false => text.to_owned(),
    }
}

/// The keyword of the attribute in which `attributes` ends, and its value so far. Before the `=` there is no value.
fn last_attribute(mut attributes: &str) -> (&str, Option<&str>) {
    loop {
        attributes = attributes.trim_start_matches([';', ' ']);
        let Some((keyword, value)) = attributes.split_once('=') else { return (attributes, None) };
        match split_odbc_value(value.trim_start()) {
            Some((_, rest)) if !rest.is_empty() => attributes = rest,
            _ => return (keyword, Some(value.trim_start())),
        }
    }
}

fn in_odbc_string(before: &str, value: &str, after: &str) -> Result<String> {
    if value.contains('\0') {
        return Err(Error::new("the value has a NUL, which would end the ODBC string").help("remove it"));
    }
    let ends_attribute = after.trim_start().is_empty() || after.trim_start().starts_with(';');
    let (keyword, start) = last_attribute(before);
    let Some(start) = start else {
        // Where only whole attributes can stand, the job means the parameter to give them.
        if (keyword.is_empty() && ends_attribute) || !value.contains([';', '=']) {
            return Ok(value.to_owned());
        }
        return Err(Error::new("the value stands for a keyword of the ODBC string, and is more than that").help(WHOLE));
    };
    if split_odbc_value(start).is_none() {
        return Ok(value.replace('}', "}}"));
    }
    if names_a_secret(keyword) && start.is_empty() && ends_attribute {
        return Ok(odbc_password(value));
    }
    // Braces are not added here, since a driver that does not know them would still end the value at the semicolon.
    if value.contains(';') || split_odbc_value(format!("{start}{value}").trim_start()).is_none() {
        return Err(Error::new(format!("the value has a ; or an open {{, and so would be more than the {keyword}"))
            .help("if it is right and the driver knows braces, write them in the string, as in Database={${name}}"));
    }
    Ok(value.to_owned())
}

#[cfg(test)]
mod tests {
    use longshore_fuzz::{matching, search};
    use percent_encoding::percent_decode_str;

    use super::*;

    /// The value goes where the template has `^`.
    fn filled(template: &str, value: &str) -> Option<String> {
        let (before, after) = template.split_once('^').unwrap();
        embed(before, value, &[after]).ok().map(|embedded| format!("{before}{embedded}{after}"))
    }

    #[test]
    fn a_value_is_escaped_for_its_place_or_refused() {
        for (template, value, expected) in [
            ("^", "postgres://a:b@db/dw?x=1", Some("postgres://a:b@db/dw?x=1")),
            ("^/a.csv", "sftp://etl@host/in", Some("sftp://etl@host/in/a.csv")),
            ("sqlite:^", "a;b?.db", Some("sqlite:a;b?.db")),
            ("postgres://etl:^@db/dw", "a@b/c%", Some("postgres://etl:a%40b%2Fc%25@db/dw")),
            ("postgres://^@db/dw", "e@l:a:b/c", Some("postgres://e%40l:a%3Ab%2Fc@db/dw")),
            ("postgres://^:pw@db/dw", "a:b", Some("postgres://a%3Ab:pw@db/dw")),
            ("mysql://etl@db/^", "dw?init-command=x", Some("mysql://etl@db/dw%3Finit-command%3Dx")),
            ("postgres://db/^", "dw?host=other", Some("postgres://db/dw%3Fhost%3Dother")),
            ("postgres://db/dw?user=^", "a&host=b", Some("postgres://db/dw?user=a%26host%3Db")),
            ("postgres://db/dw?^", "a=1&b=2", Some("postgres://db/dw?a=1&b=2")),
            ("postgres://etl@^/dw", "db:5433", Some("postgres://etl@db:5433/dw")),
            ("postgres://etl@^/dw", "db/other?x=", None),
            ("oracle://etl@^", "db:1521/sales", Some("oracle://etl@db:1521/sales")),
            ("oracle://etl@db/^", "sales?protocol=tcp", None),
            ("sftp://host/in/^", "1/a 5%*.csv?key=k", Some("sftp://host/in/1/a%205%25*.csv%3Fkey=k")),
            ("sftp://host^", "/in/a.csv", Some("sftp://host/in/a.csv")),
            ("odbc:^", "DSN=a;UID=b", Some("odbc:DSN=a;UID=b")),
            ("odbc:Driver=^;A=1", "{My Driver}", Some("odbc:Driver={My Driver};A=1")),
            ("odbc:Driver={a;b};Database=^", "z;INITSTMT=x", None),
            ("odbc:Database=^;UID=u", "{z", None),
            ("odbc:Database={^}", "z};A=1", Some("odbc:Database={z}};A=1}")),
            ("odbc:PWD=^;UID=u", "a;b}", Some("odbc:PWD={a;b}}};UID=u")),
        ] {
            assert_eq!(filled(template, value).as_deref(), expected, "{template} with {value}");
        }
    }

    #[test]
    fn any_value_stays_one_value() {
        search(2_000, matching("[aé{}=;%@/?&#: ]{0,8}"), |value| {
            for template in ["odbc:A=^;Z=1", "odbc:A=x^;Z=1", "odbc:A={^};Z=1", "odbc:PWD=^;Z=1"] {
                let Some(text) = filled(template, &value) else { continue };
                let attribute = text.split_once('=').unwrap().1;
                assert_eq!(split_odbc_value(attribute.trim_start()).unwrap().1, ";Z=1", "{text}");
            }
            let url = filled("postgres://etl:^@db/dw", &value).unwrap();
            let password = url.split([':', '@', '/', '?']).nth(4).unwrap();
            assert_eq!(percent_decode_str(password).decode_utf8().unwrap(), value);
        });
    }
}
