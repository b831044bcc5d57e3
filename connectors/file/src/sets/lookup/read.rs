//! A lookup file set as a lookup's reference, and as a source of all its rows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use longshore_model::connector::{Fact, Progress, Source, SourceOutput, Split, Splits, Stage};
use longshore_model::context::Context;
use longshore_model::distributed::Distribution;
use longshore_model::reference::{Finder, Reference, ReferenceKey};
use longshore_model::{Error, Result, SchemaRef, names};

use super::{Set, damaged, hashes};
use crate::format::Format;
use crate::read::{Input, changed, reject_schema};
use crate::sets::{not_a_file, shared_shape};

pub fn reference(path: &str, keys: &[ReferenceKey], stage: &Stage) -> Result<Box<dyn Reference>> {
    let set = Set::open(&stage.context.path(path)).map_err(|error| error.at("file"))?;
    let given = set.schema.positions(keys.iter().map(|key| &key.column)).map_err(|error| error.at("keys"))?;
    let find = |own: usize| match given.iter().position(|given| *given == own) {
        Some(at) if !keys[at].caseless => Ok((at, own)),
        Some(_) => Err(Error::new(format!("the index of {path} tells capitals from small letters"))
            .help("store the key in one letter case, and look it up in that")
            .at("caseless")),
        None => Err(Error::new(format!("{path} is searched by {}", names::list(&set.about.keys)))
            .help("give `keys` all of these")
            .at("keys")),
    };
    let keys = set.schema.positions(&set.about.keys)?.into_iter().map(find).collect::<Result<_>>()?;
    Ok(Box::new(Search { set, keys, context: stage.context.clone() }))
}

/// The file stays open from planning on, so a job that replaces it meanwhile changes nothing here.
struct Search {
    set: Set,
    /// For each key of the index, its place among those of the lookup, and its column.
    keys: Vec<(usize, usize)>,
    context: Arc<Context>,
}

impl Reference for Search {
    fn schema(&self) -> SchemaRef {
        self.set.schema.clone()
    }

    fn explain(&self) -> Vec<Fact> {
        let path = self.set.path.display();
        let keys = names::list(&self.set.about.keys);
        vec![("path", format!("{path} is searched in its index on {keys}, for each key that is new"))]
    }

    fn open(self: Box<Self>) -> Result<Box<dyn Finder>> {
        let cache = -((self.context.limits.buffer_bytes() >> 10) as i64);
        self.set.connection.pragma_update(None, "cache_size", cache).map_err(|error| damaged(&self.set.path, error))?;
        Ok(self)
    }
}

impl Finder for Search {
    fn find(&mut self, keys: &[ArrayRef], found: &mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let own = self.keys.iter().map(|(given, column)| (&keys[*given], &self.set.schema.columns()[*column]));
        let mut hashes = hashes(own, keys.first().map_or(0, |first| first.len()))?;
        hashes.sort_unstable();
        hashes.dedup();
        self.set
            .select("select json, checksum from rows where hash = ? order by rowid", &hashes, &self.context, found)
            .map(drop)
    }

    fn most_keys(&self) -> usize {
        self.context.limits.batch_rows
    }
}

pub fn source(inputs: Vec<Input>, stage: &Stage) -> Result<Box<dyn Source>> {
    let paths = inputs
        .iter()
        .map(|input| input.path().ok_or_else(|| not_a_file(Format::Lookup)))
        .collect::<Result<Vec<_>>>()?;
    let shapes = paths.iter().map(|path| Ok((*path, Set::open(path)?.about.shape))).collect::<Result<_>>();
    let schema = shared_shape(shapes.map_err(|error| error.at("path"))?)?.schema()?;
    let paths = paths.into_iter().map(Path::to_owned).collect();
    Ok(Box::new(Whole { inputs, paths, schema, rejects: reject_schema()?, context: stage.context.clone() }))
}

struct Whole {
    inputs: Vec<Input>,
    paths: Vec<PathBuf>,
    schema: SchemaRef,
    rejects: SchemaRef,
    context: Arc<Context>,
}

impl Source for Whole {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn reject_schema(&self) -> SchemaRef {
        self.rejects.clone()
    }

    fn is_ordered(&self) -> bool {
        true
    }

    fn max_partitions(&self) -> Option<usize> {
        Some(1)
    }

    fn explain(&self) -> Vec<Fact> {
        vec![
            ("path", names::list(self.paths.iter().map(|path| path.display().to_string()))),
            ("format", Format::Lookup.to_string()),
        ]
    }

    fn distribution(&self) -> Distribution {
        Distribution::Coordinator("a lookup file set is a SQLite file, which does not bear sharing")
    }

    fn open(self: Box<Self>, _progress: Progress) -> Result<Splits> {
        Ok(Box::new([Ok(self as _)].into_iter()))
    }
}

impl Split for Whole {
    fn read(self: Box<Self>, output: &mut dyn SourceOutput) -> Result<()> {
        for (input, path) in self.inputs.iter().zip(&self.paths) {
            input.check_unchanged()?;
            let set = Some(Set::open(path)?)
                .filter(|set| set.schema == self.schema)
                .ok_or_else(|| changed(path.display()))?;
            let count = set.select(
                "select json, checksum from rows where rowid > ? order by rowid",
                &[0],
                &self.context,
                &mut |rows| output.rows(rows),
            )?;
            if count != set.about.rows {
                return Err(damaged(path, format!("it has {count} of its {} rows", set.about.rows)));
            }
        }
        Ok(())
    }
}
