//! Whole jobs against a connection that records, for the statements that the emulator cannot run.

mod catalog;
mod failures;
mod reads;
mod recorder;
mod switches;

use std::sync::Arc;

use longshore_database::{Databases, Recovery};
use longshore_file::Files;
use longshore_job::{Arguments, Document, Job};
use longshore_model::context::{Context, Limits};
use longshore_runtime::{Failure, Plan, Registry};
use recorder::Recorder;
use tempfile::TempDir;

const URL: &str = "oracle://etl@recorder/dw";

/// A server with the table `ETL.T (ID NUMBER(9))`, and a folder for jobs and their journals.
struct Site {
    server: Recorder,
    folder: TempDir,
}

impl Site {
    fn new() -> Self {
        let server = Recorder::default();
        let folder = TempDir::new().unwrap();
        server.answer("nls_database_parameters", &["ETL|AL32UTF8|AL16UTF16"]);
        server.answer("FROM all_tables", &["T|TABLE"]);
        server.answer("hidden_column", &["ID|NUMBER|9|0|0|Y||NO|NO|NO"]);
        std::fs::write(folder.path().join("in.csv"), "id\n1\n2\n3\n").unwrap();
        Self { server, folder }
    }

    fn context(&self) -> Arc<Context> {
        let folder = self.folder.path().to_owned();
        let home = Some(self.folder.path().to_owned());
        Arc::new(Context { folder, home, ..Context::new(Limits::new(1 << 28, 3, 2, None)) })
    }

    fn databases(&self) -> Databases {
        Databases::new(vec![Box::new(self.server.clone())])
    }

    fn plan(&self, source: &str, target: &str, context: &Arc<Context>) -> Result<Plan, String> {
        let text = format!("stages:\n  source: {{{source}}}\n  target: {{input: source, {target}}}\n");
        let job = Job::read(&Document::new("job.yaml", &text), "job", &Arguments::new()).unwrap();
        let registry = Registry::default().with_connector("read_file", "write_file", Files::default());
        let registry = registry.with_connector("read_db", "write_db", self.databases());
        longshore_runtime::plan(&job, registry, context).map_err(|refusal| format!("{refusal:?}"))
    }

    /// Returns the warnings.
    fn run(&self, source: &str, target: &str) -> Result<Vec<String>, Failure> {
        let context = self.context();
        self.plan(source, target, &context)
            .unwrap()
            .run(&mut Default::default(), || Ok(()))
            .map(|()| context.warnings.all())
    }

    /// Why a load with these options is refused when it is planned.
    fn refusal_of_load(&self, options: &str) -> String {
        let target = format!("type: write_db, db: '{URL}', table: t, {options}");
        self.plan("type: read_file, path: in.csv", &target, &self.context()).err().expect("the load was planned")
    }

    fn refusal_of_extract(&self) -> String {
        let source = format!("type: read_db, db: '{URL}', table: t");
        self.plan(&source, "type: write_file, path: out.csv", &self.context()).err().expect("the read was planned")
    }

    fn set_input(&self, text: &str) {
        std::fs::write(self.folder.path().join("in.csv"), text).unwrap();
    }

    fn load(&self, options: &str) -> Result<Vec<String>, Failure> {
        self.run("type: read_file, path: in.csv", &format!("type: write_db, db: '{URL}', table: t, {options}"))
    }

    fn extract(&self, options: &str) -> Result<Vec<String>, Failure> {
        self.run(&format!("type: read_db, db: '{URL}', table: t, {options}"), "type: write_file, path: out.csv")
    }

    fn recover(&self) -> Recovery {
        self.databases().recover(URL, &self.context()).unwrap()
    }

    fn journals(&self) -> usize {
        longshore_database::journalled(&self.context()).unwrap().len()
    }
}
