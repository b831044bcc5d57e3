//! A YAML file's text, and errors shown in it.

use std::cell::RefCell;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use longshore_model::secret::{MASK, Secrets};
use longshore_model::{Error, Result, names};
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource};
use serde::de::DeserializeOwned;

use crate::covering::covered;
use crate::deserialize::NodeDeserializer;
use crate::yaml::{self, MAX_BYTES, Node, Span};

pub struct Document {
    name: String,
    text: String,
    folder: PathBuf,
    /// The files that have been read for it: those that it includes, and Orchestrate schemas.
    other_files: RefCell<Vec<PathBuf>>,
    /// Places in each of these count on from the end of the one before.
    included: RefCell<Vec<Document>>,
}

impl Document {
    pub fn new(name: impl Into<String>, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').to_owned();
        Self {
            name: name.into(),
            text,
            folder: PathBuf::new(),
            other_files: RefCell::default(),
            included: RefCell::default(),
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::new(format!("cannot read {name}: {error}")))?;
        if bytes.len() > MAX_BYTES {
            return Err(Error::new(format!("{name} is larger than the limit of {} MiB for YAML", MAX_BYTES >> 20)));
        }
        let text =
            str::from_utf8(&bytes).map_err(|_| Error::new(format!("{name} is not UTF-8")).help("save it as UTF-8"))?;
        Ok(Self::standing_at(path, text))
    }

    /// Text that is taken for that of a file.
    pub fn standing_at(path: &Path, text: &str) -> Self {
        Self {
            folder: path.parent().map(Path::to_owned).unwrap_or_default(),
            ..Self::new(path.display().to_string(), text)
        }
    }

    /// A file of settings, in which `${` is plain text.
    pub fn read_as<T: DeserializeOwned>(path: &Path) -> Result<T> {
        Self::read_with(path, |root| NodeDeserializer::new(root, None).read())
    }

    /// The same, but a mistake in one of its entries leaves the others whole.
    pub fn read_each<T: DeserializeOwned>(path: &Path) -> Result<Vec<(String, Result<T>)>> {
        let document = Self::read(path)?;
        let placed = |error| document.for_elsewhere(&error);
        let root = document.parse().map_err(placed)?;
        let entries = root.entries("the file").map_err(placed)?.iter();
        Ok(entries
            .map(|own| (own.key.clone(), NodeDeserializer::new(&own.node, None).read().map_err(placed)))
            .collect())
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// With `***` for each password, and for the value of each secret parameter or variable.
    pub fn text_without_secrets(&self) -> String {
        covered(&self.text, |_| MASK.to_owned())
    }

    pub(crate) fn parse(&self) -> Result<Node> {
        yaml::parse(&self.text, 0)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Reads another file, in which errors can then be shown too.
    pub(crate) fn include(&self, path: &Path) -> Result<Node> {
        let document = Self::read(path)?;
        let mut included = self.included.borrow_mut();
        let base = included.iter().chain([self]).map(|earlier| earlier.text.len() + 1).sum();
        let root = yaml::parse(&document.text, base);
        included.push(document);
        self.note_file(path.to_owned());
        root
    }

    pub(crate) fn note_file(&self, path: PathBuf) {
        self.other_files.borrow_mut().push(path);
    }

    /// The files that the job or the sequence has needed so far, beside its own.
    pub fn other_files(&self) -> Vec<PathBuf> {
        self.other_files.borrow().clone()
    }

    /// Gives `show` the file that the error points into, and its range there.
    fn at<T>(&self, error: &Error, show: impl FnOnce(&Self, Span) -> Option<T>) -> Option<T> {
        let (mut start, mut end) = error.span()?;
        for document in [self].into_iter().chain(self.included.borrow().iter()) {
            let length = document.text.len();
            if start <= length {
                return show(
                    document,
                    (document.text.floor_char_boundary(start), document.text.ceil_char_boundary(end)),
                );
            }
            (start, end) = (start - length - 1, end.saturating_sub(length + 1));
        }
        None
    }

    /// Reads a file beside the job. Its errors name their line and quote nothing, since it may hold passwords.
    pub(crate) fn read_with<T>(path: &Path, read: impl FnOnce(&Node) -> Result<T>) -> Result<T> {
        let document = Self::read(path)?;
        document.parse().and_then(|root| read(&root)).map_err(|error| document.for_elsewhere(&error))
    }

    /// The error with its place in words, so that it can be shown as another file's.
    pub fn for_elsewhere(&self, error: &Error) -> Error {
        let staged = error.stage().into_iter().fold(Error::new(error.message()), Error::context);
        let placed = staged.context(self.place(error).unwrap_or_else(|| self.name.clone()));
        error.help_text().into_iter().fold(placed, Error::help)
    }

    /// The bytes that the error points at, unless they are in an included file.
    pub fn range(&self, error: &Error) -> Option<Span> {
        self.at(error, |document, span| std::ptr::eq(document, self).then_some(span))
    }

    /// Where the error points, as in `job.yaml:7`.
    pub fn place(&self, error: &Error) -> Option<String> {
        self.at(error, |Self { name, text, .. }, (start, _)| {
            Some(format!("{name}:{}", text.get(..start)?.matches('\n').count() + 1))
        })
    }

    /// The lines around the error, with its place marked and passwords covered.
    pub fn excerpt(&self, error: &Error, secrets: &Secrets, in_color: bool) -> Option<String> {
        self.at(error, |document, span| document.lines_around(span, secrets, in_color))
    }

    fn lines_around(&self, (start, end): Span, secrets: &Secrets, in_color: bool) -> Option<String> {
        const LONGEST_LINE: usize = 400;
        let line = self.text.get(..start)?.matches('\n').count();
        if self.text.lines().skip(line.saturating_sub(1)).take(3).any(|line| line.len() > LONGEST_LINE) {
            return None;
        }
        let end = start + self.text.get(start..end)?.lines().next().map_or(0, str::len);
        // The text keeps its length, so that the mark stays under the mistake.
        let stars = |secret: &str| secret.split('\n').map(|line| "*".repeat(line.len())).collect::<Vec<_>>().join("\n");
        let covered = secrets.mask_values(&covered(&self.text, stars), stars).replace("\r\n", " \n");
        let harmless = |c: char| if names::steers_terminal(c) { "?".repeat(c.len_utf8()) } else { c.to_string() };
        let covered: String = covered.chars().map(harmless).collect();
        let report = miette::Report::new(MietteDiagnostic::new("").with_label(LabeledSpan::underline(start..end)))
            .with_source_code(NamedSource::new(names::printable(&secrets.mask(&self.name)), covered));
        let theme = if in_color { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
        let mut text = String::new();
        GraphicalReportHandler::new_themed(theme).render_report(&mut text, report.as_ref()).ok()?;
        // The first line has the empty message.
        Some(text.trim_start_matches('\n').split_once('\n')?.1.trim_end().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_has_the_line_and_no_password() {
        let document = Document::new("job.yaml", "a: 1\ndb: postgres://etl:s3cret@db/dw\ndb: again\n");
        let error = document.parse().unwrap_err();
        let excerpt = document.excerpt(&error, &Secrets::default(), false).unwrap();
        assert_eq!(document.place(&error).unwrap(), "job.yaml:3");
        assert!(excerpt.contains("db: again") && excerpt.contains("etl:******@db"), "{excerpt}");
    }
}
