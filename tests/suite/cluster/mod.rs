//! Jobs on workers. The cases of stages, dimensions and loads run on two of them as well.

mod access;
mod answers;
pub mod containers;
mod failures;
mod reads;
mod writes;

pub fn trials() -> Vec<libtest_mimic::Trial> {
    [access::trials, answers::trials, containers::trials, failures::trials, reads::trials, writes::trials]
        .iter()
        .flat_map(|trials| trials())
        .collect()
}
