//! Job files as a person would write them.

use serde_json::Value;

/// Maps are written as blocks, and lists on one line.
pub fn to_yaml(map: &Value) -> String {
    let mut text = String::new();
    write_block(map, 0, &mut text);
    text
}

fn write_block(map: &Value, indent: usize, text: &mut String) {
    for (key, value) in map.as_object().into_iter().flatten() {
        *text += &format!("{:indent$}{}:", "", scalar(key));
        match value {
            Value::Object(_) => {
                text.push('\n');
                write_block(value, indent + 2, text);
            }
            _ => *text += &format!(" {}\n", inline(value)),
        }
    }
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        other => other.to_string(),
    }
}

fn scalar(text: &str) -> String {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "_./".contains(c);
    let is_plain = text.starts_with(is_word)
        && text.ends_with(is_word)
        && text.chars().all(|c| is_word(c) || " -@:*()".contains(c))
        && !text.contains(": ")
        && !text.starts_with("...");
    if is_plain { text.to_owned() } else { quoted(text) }
}

/// Any text as a scalar of one line.
pub fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' | '\n' | '\t' => c.escape_default().to_string(),
        _ if c.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c) => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::deserialize::NodeDeserializer;

    #[test]
    fn any_text_reads_back() {
        longshore_fuzz::search(500, longshore_fuzz::matching("[-a.:@*( ]{0,6}|(?s:.){0,12}"), |text| {
            let value = json!({&text: {"one": text, "list": [text, text]}});
            let root = crate::yaml::parse(&to_yaml(&value), 0).unwrap();
            assert_eq!(NodeDeserializer::new(&root, None).read::<Value>().unwrap(), value);
        });
    }
}
