mod covered;
mod doubts;
mod json;
mod layout;
mod limits;
mod marks;
mod totals;
mod types;
