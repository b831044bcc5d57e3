//! Jobs and sequences with seeded damage are read, or give an error that can be shown at its place.

use longshore_fuzz::{damaged_text, search};
use longshore_model::Result;
use proptest::sample::Index;

use crate::{Arguments, Document, Excerpt, Job, Outline, Sequence};

const JOB: &str = r#"# größe €
time_zone: ${zone}
params: {zone: Asia/Tokyo, day: {type: date, default: 2026-01-31}}
functions:
  Twice: {params: {n: any}, value: "n * 2 : '\té'"}
  Long:
    value: >-
      If ü Then 1
      Else 2
column_lists: {sale: &sale {id: bigint}}
stages:
  first: {type: t, path: 'a_${day:%yyyy}', columns: *sale, max_rejects: 2%}
  "é 2":
    type: t
    inputs:
      - first.rejects
    partition: {method: hash, keys: [id desc]}
    query: |
      select 1
"#;

const SEQUENCE: &str = "params: {día: ü}
max_parallel: 2
steps:
  each:
    type: loop
    over: [a, '${día}']
    steps:
      load: {type: job, params: {x: '${each.item:%dd}'}}
  tell:
    text: |
      ${load.status}
";

fn damaging(whole: &str, read: impl Fn(&Document) -> Result<()>) {
    read(&Document::new("job.yaml", whole)).unwrap();
    search(1_000, (damaged_text(whole), proptest::arbitrary::any::<Index>()), |(text, place)| {
        let document = Document::new("job.yaml", &text);
        if let Err(error) = read(&document) {
            assert!(document.place(&error).is_some() && !error.message().contains("internal"), "{error}");
            assert!(
                document.excerpt(&error, &Default::default(), false).is_none_or(|excerpt| excerpt.contains("job.yaml"))
            );
        }
        let outline = Outline::of(&document);
        let offset = place.index(document.text().len() + 1);
        if let Some(cursor) = outline.iter().find_map(|outline| outline.cursor(document.text(), offset)) {
            assert!(document.text()[..offset].ends_with(cursor.before));
        }
    });
}

#[test]
fn a_damaged_job_is_refused_or_reaches_a_worker_whole() {
    damaging(JOB, |document| {
        let job = Job::read(document, "job", &Arguments::new())?;
        let sent = serde_json::to_string(&Excerpt::of(&job, &Vec::from_iter(&job.stages))).unwrap();
        let arrived = serde_json::from_str::<Excerpt>(&sent).unwrap().into_job().unwrap();
        let options = |job: &Job| -> Result<Vec<serde_json::Value>> {
            job.stages.iter().map(|spec| spec.options(&job.parameters).read()).collect()
        };
        assert_eq!(options(&job)?, options(&arrived).unwrap());
        Ok(())
    });
}

#[test]
fn a_damaged_sequence_is_refused_or_has_its_references() {
    damaging(SEQUENCE, |document| {
        let sequence = Sequence::read(document, "sequence", &Arguments::new())?;
        let steps = sequence.steps.iter().flat_map(|step| step.steps.iter().chain([step]));
        assert!(steps.flat_map(|step| step.references()).all(|(_, name)| name.contains('.')));
        Ok(())
    });
}
