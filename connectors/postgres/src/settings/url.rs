//! `postgres://user:password@host:port,host:port/database?keyword=value`, of which every part is optional.

use longshore_model::{Error, Result};
use percent_encoding::percent_decode_str;

use super::keywords::Values;

pub fn parse(url: &str) -> Result<Values> {
    let rest = url.split_once("://").map_or("", |(_, rest)| rest);
    let (place, parameters) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = place.split_once('/').unwrap_or((place, ""));
    let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    if database.contains('@') {
        return Err(malformed("an @ after a /"));
    }

    let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(split_port).collect::<Result<_>>()?;
    let hosts = hosts.join(",");
    let ports = ports.join(",");
    let parts = [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)];
    let mut values = Values::default();
    for (keyword, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
        values.set(keyword, decode(keyword, value)?)?;
    }
    for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=').ok_or_else(|| malformed("a parameter without a value"))? {
            // JDBC's spelling, which libpq takes too.
            ("ssl", "true") => values.set("sslmode", "require")?,
            (keyword, value) => values.set(keyword, decode(keyword, value)?)?,
        }
    }
    Ok(values)
}

fn split_port(address: &str) -> Result<(&str, &str)> {
    let (host, port) = match address.strip_prefix('[') {
        Some(bracketed) => {
            let (host, after) = bracketed.split_once(']').ok_or_else(|| malformed("a [ that is not closed"))?;
            (host, after.strip_prefix(':').unwrap_or(after))
        }
        None => address.split_once(':').unwrap_or((address, "")),
    };
    if port.is_empty() || port.parse::<u16>().is_ok() {
        Ok((host, port))
    } else {
        Err(malformed("a port that is not a number from 1 to 65535"))
    }
}

fn decode(keyword: &str, value: &str) -> Result<String> {
    let value = percent_decode_str(value).decode_utf8().map_err(|_| malformed("an escape that is not UTF-8"))?;
    // Other values show in messages, the server's too.
    if keyword != "password" && ["password=", "pwd="].iter().any(|sign| value.to_lowercase().contains(sign)) {
        return Err(malformed("a password inside another part"));
    }
    Ok(value.into_owned())
}

fn malformed(what: &str) -> Error {
    Error::new(format!("the PostgreSQL URL has {what}")).help(
        "it takes the user and password, host, port, database and parameters in that order; \
         inside a part, write @ as %40, / as %2F, ? as %3F, & as %26 and % as %25",
    )
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn each_part_is_found_and_decoded() {
        for (url, expected) in [
            ("postgres://", ["", "", "", "", ""]),
            ("postgresql://etl:a%40%2Fb@db:6543/d%20w", ["etl", "a@/b", "db", "6543", "d w"]),
            ("postgres://etl:a@:#b@db", ["etl", "a@:#b", "db", "", ""]),
            ("postgres://[::1]:1,two,three:3/dw", ["", "", "::1,two,three", "1,,3", "dw"]),
            ("postgres://%2Frun%2Fpg/dw", ["", "", "/run/pg", "", "dw"]),
            ("postgres://a@db/dw?user=me@corp&password=x=y&host=/run/pg", ["me@corp", "x=y", "/run/pg", "", "dw"]),
        ] {
            let values = parse(url).unwrap();
            let found = ["user", "password", "host", "port", "dbname"].map(|key| values.get(key).unwrap_or_default());
            assert_eq!(found, expected, "{url}");
        }
    }

    #[test]
    fn a_badly_written_url_is_refused_without_its_password() {
        for url in [
            "postgres://etl:hush/hush@db/dw",
            "postgres://etl:12/hush@db/dw",
            "postgres://etl:a@hush/hush@db/dw",
            "postgres://etl:a@hush?hush@db/dw",
            "postgres://etl:12?hush=hush@db/dw",
            "postgres://etl:hush",
            "postgres:///etl:hush@db",
            "postgres://db/dw?password=a&hush=hush",
            "postgres://db/dw&password=hush",
            "postgres://db/dw?user=etl;Password=hush",
            "postgres://etl:hush%ff@db",
        ] {
            assert!(!parse(url).err().expect(url).to_string().contains("hush"), "{url}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_url_is_read_or_refused_without_its_password(
            password in "[a1é:@/?&=%,\\[\\]]{0,8}",
            rest in "[a1é:@/?&=%,\\[\\]]{0,12}",
        ) {
            if let Err(error) = parse(&format!("postgres://u:{password}hush@{rest}")) {
                prop_assert!(!error.to_string().contains("hush"));
            }
        }

        #[test]
        fn any_escaped_part_comes_back(parts in prop::array::uniform4("[a1é:@/?&=%,# \\[]{1,8}")) {
            let [user, password, database, options] =
                parts.each_ref().map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
            let values = parse(&format!("postgres://{user}:{password}@h:1/{database}?options={options}")).unwrap();
            let found = ["user", "password", "dbname", "options"].map(|key| values.get(key).unwrap().to_owned());
            prop_assert_eq!(found, parts);
        }
    }
}
