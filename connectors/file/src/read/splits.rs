//! The splits of a source that has several files. Each file is opened only when its turn comes.

use std::iter;
use std::sync::Arc;

use longshore_model::Result;
use longshore_model::connector::{SourceOutput, Split, Splits};

/// The splits that `open` gives for each file.
pub fn in_turn<F: Send + 'static>(files: Vec<F>, open: impl Fn(F) -> Result<Splits> + Send + 'static) -> Splits {
    let splits = move |file| open(file).unwrap_or_else(|error| Box::new(iter::once(Err(error))));
    Box::new(files.into_iter().flat_map(splits))
}

/// One split for each file, for `keep_partitions`.
pub fn whole<F: Send + 'static>(files: Vec<F>, open: impl Fn(F) -> Result<Splits> + Send + Sync + 'static) -> Splits {
    let open = Arc::new(open);
    Box::new(files.into_iter().map(move |file| Ok(Box::new(WholeFile { file, open: open.clone() }) as Box<dyn Split>)))
}

struct WholeFile<F> {
    file: F,
    open: Arc<dyn Fn(F) -> Result<Splits> + Send + Sync>,
}

impl<F: Send> Split for WholeFile<F> {
    fn read(self: Box<Self>, output: &mut dyn SourceOutput) -> Result<()> {
        let Self { file, open } = *self;
        open(file)?.try_for_each(|part| part?.read(output))
    }
}
