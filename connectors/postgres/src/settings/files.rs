//! libpq's service file and password file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use longshore_model::{Error, Result};

use super::keywords::Values;

/// The settings of a service, from the first of `files` that has it.
pub fn service(name: &str, files: &[PathBuf]) -> Result<Values> {
    for path in files.iter().filter(|path| path.exists()) {
        let text = read(path)?;
        let mut lines = (1..).zip(text.lines().map(str::trim));
        if !lines.any(|(_, line)| line == format!("[{name}]")) {
            continue;
        }
        let mut values = Values::default();
        let section = lines.take_while(|(_, line)| !line.starts_with('['));
        for (number, line) in section.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            (line.split_once('=').ok_or_else(|| Error::new("the line is not keyword=value")))
                .and_then(|(keyword, value)| values.set(keyword.trim(), value))
                .map_err(|error| error.context(format!("{}:{number}", path.display())))?;
        }
        return Ok(values);
    }
    Err(Error::new(format!("the PostgreSQL service {name:?} is not defined"))
        .help("add it to ~/.pg_service.conf, or to the file that PGSERVICEFILE names"))
}

#[derive(Default)]
pub struct PasswordFile(String);

impl PasswordFile {
    /// A missing file is an empty one. The error says why a file that exists is of no use.
    pub fn read(path: &Path) -> Result<Self> {
        match fs::metadata(path) {
            Ok(file) if file.is_file() && file.mode() & 0o077 != 0 => {
                Err(Error::new(format!("the password file {} is ignored, because others have access", path.display()))
                    .help("run chmod 600 on it"))
            }
            Ok(file) if file.is_file() => read(path).map(Self),
            _ => Ok(Self::default()),
        }
    }

    /// From the first line that matches the host, port, database and user.
    pub fn find(&self, wanted: [&str; 4]) -> Option<String> {
        self.0.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
            let mut rest = line;
            for wanted in wanted {
                let (field, after) = split_field(rest);
                if !rest.starts_with("*:") && field != wanted {
                    return None;
                }
                rest = after?;
            }
            Some(split_field(rest).0)
        })
    }
}

/// A field without its backslashes, and what follows its colon.
fn split_field(text: &str) -> (String, Option<&str>) {
    let mut field = String::new();
    let mut rest = text.chars();
    while let Some(character) = rest.next() {
        match character {
            ':' => return (field, Some(rest.as_str())),
            '\\' => field.push(rest.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    (field, None)
}

fn read(path: &Path) -> Result<String> {
    let text =
        fs::read_to_string(path).map_err(|error| Error::new(format!("cannot read {}: {error}", path.display())))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn the_first_matching_line_gives_the_password() {
        let file =
            PasswordFile("#*:*:*:*:no\ndb:1:dw:etl\n\\*:*:*:*:star\r\n\\:\\:1:*:dw:*:a\\:b\\\\:c\n*:2:*:*:any".into());
        assert_eq!(file.find(["db", "1", "dw", "etl"]), None);
        assert_eq!(file.find(["*", "1", "dw", "etl"]).unwrap(), "star");
        assert_eq!(file.find(["::1", "2", "dw", "etl"]).unwrap(), "a:b\\");
        assert_eq!(file.find(["db", "2", "dw", "etl"]).unwrap(), "any");
    }

    #[test]
    fn a_password_file_that_others_can_read_is_not_used() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "*:*:*:*:secret").unwrap();
        assert_eq!(PasswordFile::read(file.path()).unwrap().find([""; 4]).unwrap(), "secret");
        fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
        assert!(PasswordFile::read(file.path()).err().unwrap().to_string().contains("chmod 600"));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_escaped_password_is_found(
            fields in prop::array::uniform5("[aé:*\\\\ ]{1,5}"),
            noise in "[bé:#\\\\\r\n]{0,20}",
        ) {
            let escaped =
                fields.each_ref().map(|field| field.replace('\\', "\\\\").replace(':', "\\:").replace('*', "\\*"));
            let [host, port, database, user, password] = fields.each_ref().map(String::as_str);
            let file = PasswordFile(format!("{}\r\nb{noise}", escaped.join(":")));
            prop_assert_eq!(file.find([host, port, database, user]), Some(password.to_owned()));
            prop_assert_eq!(file.find(["c", port, database, user]), None);
        }

        #[test]
        fn a_service_takes_nothing_from_its_neighbours(
            start in "\u{feff}?(\\[x\\]\n[aé=#\\[\n]{0,20}\n)?",
            value in "[aé=#\\[\\]]{1,8}",
            end in "(\\[y\\]\nport=1\n[aé=#\\[\n]{0,20})?",
        ) {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, format!("{start}[dw]\r\n# host=no\r\nuser={value}\r\n{end}")).unwrap();
            let values = service("dw", &[file.path().to_owned()]).unwrap();
            prop_assert_eq!(["user", "host", "port"].map(|key| values.get(key)), [Some(value.as_str()), None, None]);
            let other = service("x", &[file.path().to_owned()]).ok();
            prop_assert!(other.is_none_or(|values| values.get("user").is_none()));
        }
    }
}
