//! The product's own image, built from `docker/longshore/Dockerfile` around the binary under test.

use std::process::{self, Command};
use std::{env, fs};

use crate::harness::exceptions::Exception;
use crate::harness::{Sandbox, need, repository, trials};

trials! { Postgres: [loads_as_an_ordinary_user], OdbcMariadb: [loads_through_a_driver_added_to_it] }

pub fn exceptions() -> Option<Exception> {
    env::var("LONGSHORE_TEST_SERVERS").is_ok_and(|servers| servers == "local").then(|| Exception {
        reason: "The image needs a Docker engine, and tests/run with LONGSHORE_TEST_SERVERS=docker.".to_owned(),
        tests: trials()
            .iter()
            .chain(&crate::cluster::containers::trials())
            .map(|trial| trial.name().to_owned())
            .collect(),
        applies: true,
    })
}

fn loads_as_an_ordinary_user(sandbox: &Sandbox) {
    let image = Image::build(sandbox, "plain", "");
    assert_eq!(docker(&["run", "--rm", "--entrypoint", "id", &image.0, "--user"]).trim(), "10001");
    image.load(sandbox);
}

fn loads_through_a_driver_added_to_it(sandbox: &Sandbox) {
    Image::build(sandbox, "odbc", "odbc-mariadb").load(sandbox);
}

/// Its tag. Dropping it removes the image.
pub struct Image(String);

impl Image {
    pub fn tag(&self) -> &str {
        &self.0
    }

    /// `name` tells it from those of other tests.
    pub fn build(sandbox: &Sandbox, name: &str, packages: &str) -> Self {
        let base = need("docker").expect("tests/install names the base image");
        let tag = format!("longshore-test-image:{}-{name}", process::id());
        let context = sandbox.path("context");
        let dockerfile = repository("docker/longshore/Dockerfile");
        fs::create_dir(&context).unwrap();
        fs::copy(env!("CARGO_BIN_EXE_longshore"), context.join("longshore")).unwrap();
        let choices = [format!("BASE={base}"), format!("BUILDER={base}"), format!("PACKAGES={packages}")];
        let mut arguments = vec!["build", "--network", "host", "--tag", &tag, "--file", dockerfile.to_str().unwrap()];
        arguments.extend(choices.iter().flat_map(|choice| ["--build-arg", choice]));
        arguments.push(context.to_str().unwrap());
        docker(&arguments);
        Self(tag)
    }

    /// The rejects and the report show that it can write in its own folder.
    fn load(&self, sandbox: &Sandbox) {
        sandbox.write("in.csv", "id,name\n1,Åsa\nshort\n2,Bo\n");
        let mut command = Command::new("docker");
        // The host's network, on whose loopback address the test's server listens.
        command.args(["run", "--rm", "--interactive", "--network", "host", &self.0]);
        let arguments = "copy - $DB --table t --rejects bad.csv --report run.json < in.csv";
        sandbox.spawn(command, arguments).wait().succeeds();
        assert_eq!(sandbox.db().query("select id, name from t order by id"), ["1|Åsa", "2|Bo"]);
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        let _ = Command::new("docker").args(["image", "rm", &self.0]).output();
    }
}

#[track_caller]
pub fn docker(arguments: &[&str]) -> String {
    let done = Command::new("docker").args(arguments).output().unwrap();
    let [stdout, stderr] = [done.stdout, done.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(done.status.success(), "docker {arguments:?}\n{stdout}{stderr}");
    stdout
}
