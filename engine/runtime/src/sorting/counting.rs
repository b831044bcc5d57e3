//! The counting sort, for rows that already have the number of their group.

/// Gives the numbers of the rows, with those of one group together and in their order. The second list has where each
/// group starts in the first, and then where the last ends.
pub fn rows_by_group(group_of_row: &[u32], group_count: usize) -> (Vec<u32>, Vec<u32>) {
    let mut starts = vec![0; group_count + 1];
    group_of_row.iter().for_each(|group| starts[*group as usize] += 1);
    let mut end = 0;
    for count in &mut starts {
        end += *count;
        *count = end;
    }
    // Each group's place goes down from its end to its start.
    let mut rows = vec![0; group_of_row.len()];
    for (row, group) in group_of_row.iter().enumerate().rev() {
        starts[*group as usize] -= 1;
        rows[starts[*group as usize] as usize] = row as u32;
    }
    (rows, starts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_keep_their_order_and_empty_groups_have_a_start() {
        assert_eq!(rows_by_group(&[2, 0, 2, 0, 2], 4), (vec![1, 3, 0, 2, 4], vec![0, 2, 2, 5, 5]));
        assert_eq!(rows_by_group(&[], 0), (vec![], vec![0]));
    }
}
