//! From a connector's login to an entry of `connections.yaml`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::connections::{Connection, TO_FILL_IN};
use crate::draft::sole_reference;
use crate::secrets::REMOVED;
use crate::stages::site::Site;

const IN_A_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

fn odbc_value(text: &str) -> String {
    if text.contains([';', '{', '}', '=']) { format!("{{{}}}", text.replace('}', "}}")) } else { text.to_owned() }
}

/// `None` for an address that has no plain counterpart.
fn url(kind: &str, place: &str, user: &str) -> Option<String> {
    let login = if user.is_empty() { String::new() } else { format!("{}@", utf8_percent_encode(user, IN_A_URL)) };
    let uid = if user.is_empty() { String::new() } else { format!(";UID={}", odbc_value(user)) };
    let plain = |place: &str| {
        let place = place.trim_start_matches('/');
        (!place.is_empty() && place.chars().all(|c| c.is_alphanumeric() || "_-.:/".contains(c)))
            .then(|| place.to_owned())
    };
    match (kind, place.split_once(':').and_then(|(_, rest)| rest.split_once(':'))) {
        _ if place.is_empty() || place.contains(REMOVED) => None,
        ("OracleConnectorPX", _) if user.is_empty() => Some(format!("oracle://{}?driver=oci", plain(place)?)),
        ("OracleConnectorPX", _) => Some(format!("oracle://{login}{}", plain(place)?)),
        ("JDBCConnectorPX", Some(("postgresql", rest))) => Some(format!("postgres://{login}{}", plain(rest)?)),
        ("JDBCConnectorPX", Some(("sqlite", file))) => Some(format!("sqlite:{file}")),
        ("JDBCConnectorPX", Some(("oracle", rest))) => {
            let place = plain(rest.strip_prefix("thin:@")?).filter(|own| own.matches(':').count() < 2)?;
            Some(format!("oracle://{login}{place}"))
        }
        ("JDBCConnectorPX", _) => None,
        _ => Some(format!("odbc:DSN={}{uid}", odbc_value(place))),
    }
}

/// Gives its name.
pub fn connection(site: &mut Site) -> String {
    let given = site.options();
    let kind = site.stage.kind.as_str();
    let option = |name: &str| given.text(&format!("Connection/{name}"));
    let place = ["Server", "DataSource", "Database", "URL"]
        .map(option)
        .into_iter()
        .find(|own| !own.is_empty())
        .unwrap_or_default();
    let is_external = site.draft.with_defaults(option("OSLevelAuthentication")).as_deref() == Some("1");
    let user = if is_external { "" } else { option("Username") };
    // This only tells a parameter that it has no other use.
    site.draft.with_defaults(option("Password"));
    let known_place = site.draft.with_defaults(place);
    let known_user = site.draft.with_defaults(user);
    let known = known_place.as_ref().zip(known_user.as_ref());
    let url = known.and_then(|(place, user)| url(kind, place.trim(), user.trim()));
    let set = sole_reference(place).and_then(|own| own.split_once('.')).map(|(set, _)| set.to_owned());
    let last_part = |place: &str| place.rsplit(['/', ':', '@']).next().unwrap_or_default().replace('#', "");
    let wanted = set.or(given.filled("DataConnection").map(str::to_owned)).unwrap_or_else(|| match known {
        Some((place, user)) if url.is_some() => format!("{}_{user}", last_part(place)).trim_end_matches('_').to_owned(),
        _ => sole_reference(place).unwrap_or(&site.name).to_owned(),
    });
    let origin = match (&url, kind) {
        (None, _) => {
            format!("{kind}: {} as {}", known_place.as_deref().unwrap_or(place), known_user.as_deref().unwrap_or(user))
        }
        (_, "DB2ConnectorPX") => "Db2: the data source must be in odbc.ini.".to_owned(),
        _ => String::new(),
    };
    let is_known = url.is_some();
    let has_password = !option("Password").is_empty() && !is_external;
    let connection = Connection { url: url.unwrap_or(TO_FILL_IN.to_owned()), has_password, origin };
    let name = site.draft.connections.name(connection, &wanted.to_lowercase());
    if !is_known {
        site.draft.note(format!(
            "The export has no address for {name} that Longshore can use. Put its URL into connections.yaml."
        ));
    }
    name
}
