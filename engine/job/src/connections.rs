//! `connections.yaml`: names for databases.

use std::path::Path;

use indexmap::IndexMap;
use longshore_model::Result;
use longshore_model::context::NamedConnection;
use longshore_model::secret::Secret;
use serde::Deserialize;

use crate::Document;
use crate::deserialize::NodeDeserializer;
use crate::yaml::Value;

pub const CONNECTIONS_FILE: &str = "connections.yaml";
const FORMS: &str = "each entry is NAME: URL, or NAME: {url: URL, password_env: VARIABLE}";

#[derive(Deserialize)]
struct Connection {
    url: String,
    password_env: Option<String>,
}

/// The connections that `folders` name. The first folder to have a name gives its meaning.
pub fn read_connections<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Result<IndexMap<String, NamedConnection>> {
    let mut connections = IndexMap::new();
    for folder in folders {
        let path = folder.join(CONNECTIONS_FILE);
        if !path.exists() {
            continue;
        }
        Document::read_with(&path, |root| {
            for entry in root.entries("the file")? {
                let reading = NodeDeserializer::new(&entry.node, None);
                let Connection { url, password_env } = match entry.node.value {
                    Value::Map(_) => reading.read().map_err(|error| error.help(FORMS))?,
                    _ => Connection { url: reading.read()?, password_env: None },
                };
                let connection = NamedConnection { url: Secret::new(url), password_env, folder: folder.to_owned() };
                connections.entry(entry.key.clone()).or_insert(connection);
            }
            Ok(())
        })?;
    }
    Ok(connections)
}
