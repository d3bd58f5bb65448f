//! The filter for one query and a plain array: one pass over each row, for its length and its
//! product at once. That keeps up with memory, which normalising first does not.

use super::Batch;
use super::queries::rounding_slack;
use super::rows::{Candidate, Rows};
use crate::Matrix;
use crate::dot::{AHEAD_BYTES, SAFE_SQUARES, fetching_lane_sums};
use crate::simd::lanes::{Fold, first_lanes, set_bits};
use crate::simd::path::kernel;
use crate::simd::{LANES, Simd};

/// Adds to `out` every row that rounding alone cannot keep below the floor.
#[inline(never)]
pub fn filter<S: Simd>(
    s: S,
    batch: &Batch,
    vectors: &Matrix,
    rows: Rows,
    out: &mut Vec<Candidate>,
) {
    let query = batch.queries.unit(0);
    let ahead = AHEAD_BYTES.div_ceil(size_of_val(query));
    kernel!(s, {
        for (index, ids) in rows.now.chunks(LANES).enumerate() {
            let (mut squares, mut products) = ([s.zero(); LANES], [s.zero(); LANES]);
            for (i, &id) in ids.iter().enumerate() {
                let row = vectors.row(id as usize);
                let next = vectors.row(rows.after(index * LANES + i + ahead)[0] as usize);
                [squares[i], products[i]] = fetching_lane_sums(s, [row; 2], [row, query], [next]);
            }
            let squares = Fold::Sum.sixteen(s, &squares);
            let lengths = s.load(&s.to_array(squares).map(f32::sqrt));
            let floor = s.splat(batch.best[0].floor(ids[0]) - rounding_slack(query.len()));
            let below = s.less(Fold::Sum.sixteen(s, &products), s.mul(floor, lengths));
            let safe = s.less(s.splat(SAFE_SQUARES.start), squares)
                & s.less(squares, s.splat(SAFE_SQUARES.end));
            let open = set_bits(!(below & safe) & first_lanes(ids.len()));
            out.extend(open.map(|lane| Candidate { row: ids[lane], query: 0 }));
        }
    })
}
