//! Choosing rows by their numbers, for `head`, `sample` and `peek`.

use std::num::NonZeroU64;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use longshore_model::Result;
use longshore_model::connector::Discards;

use super::{Design, IN_ORDER, Operator, OrderNeed, Outputs, Placement, Port, Projection, StageRun, only, union};
use crate::flow::Flow;

#[derive(Clone, Copy)]
pub struct Selection {
    pub skip: u64,
    pub period: Option<NonZeroU64>,
    pub count: u64,
}

impl Selection {
    /// `number` counts from 0.
    pub fn has(self, number: u64) -> bool {
        let period = self.period.map_or(1, NonZeroU64::get);
        number.checked_sub(self.skip).is_some_and(|place| place.is_multiple_of(period) && place / period < self.count)
    }

    /// How many rows from the start have all that it takes.
    fn span(self) -> u64 {
        self.count.saturating_mul(self.period.map_or(1, NonZeroU64::get)).saturating_add(self.skip)
    }
}

/// The numbers of one partition's rows.
#[derive(Default)]
pub struct Numbering(u64);

impl Numbering {
    /// Which of the next `rows` are chosen.
    pub fn choose(&mut self, rows: &RecordBatch, is_chosen: impl Fn(u64) -> bool) -> BooleanBuffer {
        let first = self.0;
        self.0 += rows.num_rows() as u64;
        BooleanBuffer::collect_bool(rows.num_rows(), |row| is_chosen(first + row as u64))
    }
}

impl Design {
    /// For a stage that counts rows: all of them in their order, or else those of each partition.
    pub fn counting(self, per_partition: bool) -> Self {
        match per_partition {
            true => Self { placement: Placement::Seen, ..self },
            false => {
                Self { placement: Placement::Own(Vec::new()), max_partitions: Some(1), distribution: IN_ORDER, ..self }
            }
        }
    }
}

/// The rows that are not chosen go to the second port, if there is one.
pub fn choosing(ports: Vec<Port>, is_chosen: impl Fn(u64) -> bool + Clone + Send + 'static) -> Design {
    Design::new(ports, SelectionOperator { is_chosen, need: OrderNeed::All })
}

/// For a stage with one port, which passes on a selection of all rows.
pub fn first_rows(port: Port, selection: Selection) -> Design {
    let need = usize::try_from(selection.span()).map_or(OrderNeed::All, OrderNeed::First);
    Design::new(vec![port], SelectionOperator { is_chosen: move |number| selection.has(number), need })
}

struct SelectionOperator<F> {
    is_chosen: F,
    need: OrderNeed,
}

impl<F: Fn(u64) -> bool + Clone + Send + 'static> Operator for SelectionOperator<F> {
    fn wants(&mut self, of_ports: &[Projection]) -> Option<Vec<Projection>> {
        Some(vec![union(of_ports[0].len(), of_ports, [])])
    }

    fn need_order(&mut self, _of_ports: &[OrderNeed]) -> Vec<OrderNeed> {
        vec![self.need]
    }

    fn start(self: Box<Self>, inputs: Vec<Flow>, run: StageRun) -> Result<Vec<Flow>> {
        let has_rest = run.ports.len() > 1;
        run.each_partition(only(inputs)?, |_| {
            let mut numbering = Numbering::default();
            let is_chosen = self.is_chosen.clone();
            move |rows: RecordBatch, outputs: &mut Outputs| {
                let chosen = numbering.choose(&rows, &is_chosen);
                let rest = !&chosen;
                outputs.chosen(0, &rows, chosen)?;
                if has_rest {
                    outputs.chosen(1, &rows, rest)
                } else {
                    outputs.filtered(rest.count_set_bits() as u64);
                    Ok(())
                }
            }
        })
    }
}
