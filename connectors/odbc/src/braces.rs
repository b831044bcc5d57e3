//! Whether a value in braces stays one value. Each driver parses the connection string by itself, and not all know braces.

use longshore_model::{Error, Result};
use odbc_api::Environment;

/// MariaDB's driver heeds braces only after a keyword that it knows. These are the ones whose values may need them.
const KNOWN_TO_MARIADB: [&str; 7] = ["pwd", "password", "uid", "user", "database", "db", "initstmt"];

/// Whether a driver that ignores braces would find a further setting in it.
pub fn hides_a_setting(text: &str) -> bool {
    text.split_once(';').is_some_and(|(_, rest)| rest.contains('='))
}

/// For a value that [hides a setting](hides_a_setting). `library` is the driver's file.
pub fn check_driver(keyword: &str, value: &str, library: &str) -> Result<()> {
    let file = library.rsplit('/').next().unwrap_or(library).to_lowercase();
    let keeps_it = ["myodbc", "psqlodbc", "msodbcsql"].iter().any(|name| file.contains(name))
        || (file.contains("maodbc") && KNOWN_TO_MARIADB.contains(&keyword.to_lowercase().as_str()))
        // Before its version 1.4, FreeTDS ends a value at any brace that a semicolon follows.
        || (file.contains("tdsodbc") && !value.contains("};"));
    if keeps_it {
        return Ok(());
    }
    Err(Error::new(format!(
        "the value of {keyword} has a ; and then a =, which this ODBC driver may read as a further setting"
    ))
    .help("change the value, or put it in the DSN in odbc.ini"))
}

/// The file of the driver that a connection string names, by itself or through its DSN. It is empty if there is none.
pub fn library_of(environment: &Environment, driver: Option<&str>, dsn: Option<&str>) -> String {
    let of_dsn = || {
        let sources = environment.data_sources().ok()?;
        let source =
            sources.into_iter().find(|source| dsn.is_some_and(|dsn| source.server_name.eq_ignore_ascii_case(dsn)))?;
        Some(source.driver)
    };
    let named = driver.map(str::to_owned).or_else(of_dsn).unwrap_or_default();
    let drivers = environment.drivers().unwrap_or_default();
    let installed = drivers.into_iter().find(|driver| driver.description.eq_ignore_ascii_case(&named));
    installed.and_then(|mut driver| driver.attributes.remove("Driver")).unwrap_or(named)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_driver_that_knows_braces_gets_a_hidden_setting() {
        assert_eq!(["a;b", "a=b;c", "a;b=c"].map(hides_a_setting), [false, false, true]);
        let takes = |keyword, value| {
            let files = ["/opt/libmsodbcsql-18.4.so", "libmaodbc.so", "libtdsodbc.so", "libsqlite3odbc.so"];
            files.map(|file| check_driver(keyword, value, file).is_ok())
        };
        assert_eq!(takes("PWD", "{a;b=c}"), [true, true, true, false]);
        assert_eq!(takes("APP", "{a}};b=c}"), [true, false, false, false]);
    }
}
