//! The settings of a stage or a link. Each remembers whether a translator has asked for it, so that none is lost unseen.

use std::cell::Cell;

use longshore_model::Result;

use crate::read::xml::{self, Element};

#[derive(Clone, Default)]
pub struct Properties(Vec<Property>);

#[derive(Clone)]
pub struct Property {
    pub name: String,
    pub value: String,
    pub children: Properties,
    /// Otherwise it is a detail, such as a place on the canvas.
    pub is_option: bool,
    is_taken: Cell<bool>,
}

const MAX_DEPTH: usize = 16;

impl Property {
    fn new(name: &str, value: &str) -> Self {
        // The same name with blanks or a plus after it belongs to the other side of a stage.
        let name = name.trim_end_matches([' ', '+']).to_owned();
        Self { name, value: value.to_owned(), children: Properties::default(), is_option: true, is_taken: false.into() }
    }

    fn of_element(element: &Element) -> Self {
        let children = Properties(element.children.iter().map(Self::of_element).collect());
        Self { children, ..Self::new(&element.name, &element.text) }
    }

    pub fn text(&self) -> &str {
        self.value.trim()
    }

    pub fn is_on(&self) -> bool {
        !["", "0", "false"].contains(&self.text())
    }

    /// Whether it is an option that nothing has asked for.
    pub fn is_left(&self) -> bool {
        self.is_option && !self.is_taken.get()
    }

    pub fn take(&self) -> &Self {
        self.is_taken.set(true);
        self
    }
}

impl Properties {
    /// Adds an option, which must be translated if it is set. A tree in its value becomes as many as it has branches.
    pub fn add(&mut self, name: &str, value: &str) -> Result<()> {
        if name == "XMLProperties" && !value.trim().is_empty() {
            let root = xml::parse(value).map_err(|error| error.context("the properties of a connector"))?;
            self.0.extend(root.children.iter().map(Property::of_element));
        } else if value.trim_start_matches('/').starts_with("Connection/") {
            // It only says where the connector's XML has the value.
        } else if value.starts_with('\u{2}') {
            value.split('\u{1}').skip(1).for_each(|item| self.add_branch(item));
        } else {
            self.0.push(Property::new(name, value));
        }
        Ok(())
    }

    fn add_branch(&mut self, item: &str) {
        let rest = item.trim_start_matches('\u{3}');
        let mut parts = rest.split('\u{2}');
        let mut level = self;
        for _ in 1..(item.len() - rest.len()).min(MAX_DEPTH) {
            let Some(last) = level.0.len().checked_sub(1) else { break };
            level = &mut level.0[last].children;
        }
        level.0.push(Property::new(parts.next().unwrap_or_default(), parts.next().unwrap_or_default()));
    }

    /// Adds a detail that a translator may pass over.
    pub fn add_detail(&mut self, name: &str, value: &str) {
        self.0.push(Property { is_option: false, ..Property::new(name, value) });
    }

    /// They do not count as taken.
    pub fn iter(&self) -> impl Iterator<Item = &Property> {
        self.0.iter()
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Property> {
        self.0.iter().filter(move |own| own.name.eq_ignore_ascii_case(name)).map(Property::take)
    }

    /// By its name, or by a path such as `Usage/TableName`.
    pub fn get(&self, path: &str) -> Option<&Property> {
        match path.split_once('/').filter(|_| !path.starts_with("Part/")) {
            Some((first, rest)) => self.all(first).find_map(|own| own.children.get(rest)),
            None => self.all(path).reduce(|first, next| if first.text().is_empty() { next } else { first }),
        }
    }

    /// Empty if it is not there.
    pub fn text(&self, path: &str) -> &str {
        self.get(path).map_or("", Property::text)
    }

    pub fn filled(&self, path: &str) -> Option<&str> {
        Some(self.text(path)).filter(|text| !text.is_empty())
    }

    pub fn is_on(&self, path: &str) -> bool {
        self.get(path).is_some_and(Property::is_on)
    }

    /// Whether a choice such as `asc\desc` or `ci-cs` is set to this word.
    pub fn chooses(&self, word: &str) -> bool {
        let offers = |own: &&Property| own.name.split(['\\', '-']).any(|choice| choice.eq_ignore_ascii_case(word));
        self.0.iter().filter(offers).map(Property::take).any(|own| own.text().eq_ignore_ascii_case(word))
    }

    /// The first whose name has one of these parts and that has a value.
    pub fn resembling(&self, parts: &[&str]) -> Option<&str> {
        let resembles = |own: &&Property| parts.iter().any(|part| own.name.to_ascii_lowercase().contains(part));
        self.0.iter().filter(|own| !own.text().is_empty()).find(resembles).map(|own| own.take().text())
    }

    pub fn ignore_resembling(&self, parts: &[&str]) {
        self.resembling(parts);
    }

    /// These, separated by blanks, do not bear on the rows, and nor does anything below them.
    pub fn ignore(&self, names: &str) {
        self.ignore_each(&Vec::from_iter(names.split_ascii_whitespace()));
    }

    fn ignore_each(&self, names: &[&str]) {
        for own in &self.0 {
            if names.iter().any(|name| name.eq_ignore_ascii_case(&own.name)) {
                own.take().children.ignore_all();
            } else {
                own.children.ignore_each(names);
            }
        }
    }

    pub fn ignore_all(&self) {
        self.0.iter().for_each(|own| own.take().children.ignore_all());
    }

    /// Each with its path.
    pub fn flat(&self) -> Vec<(String, &Property)> {
        let mut all = Vec::new();
        for own in &self.0 {
            all.push((own.name.clone(), own));
            all.extend(own.children.flat().into_iter().map(|(path, child)| (format!("{}/{path}", own.name), child)));
        }
        all
    }

    /// Those that are set, and that nothing has asked for.
    pub fn untaken(&self) -> Vec<(String, &Property)> {
        self.flat().into_iter().filter(|(_, own)| own.is_left() && own.is_on()).collect()
    }

    pub fn change_each(&mut self, change: &mut impl FnMut(&str, &mut String)) {
        for own in &mut self.0 {
            change(&own.name, &mut own.value);
            own.children.change_each(change);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_set_and_not_asked_for_is_left() {
        let mut all = Properties::default();
        let tree = "<2><2>0<1><3>key<2>id<2>0<1><3><3>asc\\desc<2>desc<2>0<1><3><3>odd<2>1<2>0";
        all.add("key", &tree.replace("<1>", "\u{1}").replace("<2>", "\u{2}").replace("<3>", "\u{3}")).unwrap();
        all.add("unique", " ").unwrap();
        all.add("Server", "/Connection/Server").unwrap();
        all.add("XMLProperties", "<P><Usage><Mode>1<Size><![CDATA[9]]></Size></Mode></Usage></P>").unwrap();
        assert!(all.get("key").unwrap().children.chooses("desc"));
        assert_eq!(all.text("Usage/Mode"), "1");
        assert_eq!(all.untaken().into_iter().map(|(path, _)| path).collect::<Vec<_>>(), ["key/odd", "Usage/Mode/Size"]);
    }
}
