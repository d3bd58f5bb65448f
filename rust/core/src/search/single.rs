//! Exact scores of every row for one query. Memory limits this, so rows are read strictly in
//! order, and those of a plain array are scaled on the way instead of being normalised first.

use super::Batch;
use super::exact::{Scored, Scratch, score_all};
use super::rows::Rows;
use crate::Result;
use crate::dot::{AHEAD_BYTES, SAFE_SQUARES, fetching_lane_sums, scaled_lane_sums};
use crate::simd::lanes::{Fold, first_lanes};
use crate::simd::path::kernel;
use crate::simd::{LANES, Simd};

/// Scores `rows` of `view` for the batch's only query, and keeps the best.
#[inline(never)]
pub fn score<S: Simd>(
    s: S,
    batch: &Batch,
    view: usize,
    rows: Rows,
    scratch: &mut Scratch,
) -> Result<()> {
    let (query, vectors) = (batch.queries.unit(0), batch.views[view].vectors);
    let is_unit = batch.views[view].codes.is_some();
    let ahead = AHEAD_BYTES.div_ceil(size_of_val(query));
    let row = |position: usize| vectors.row(rows.after(position)[0] as usize);
    kernel!(s, {
        // Each group's lengths are measured while the group before it is scored.
        let mut squares = [s.zero(); LANES];
        if !is_unit {
            for i in 0..LANES {
                [squares[i]] = fetching_lane_sums(s, [row(i)], [row(i)], [row(i + ahead)]);
            }
        }
        for (first, ids) in (0..).step_by(LANES).zip(rows.now.chunks(LANES)) {
            let mut sums = [s.zero(); LANES];
            if is_unit {
                for (i, at) in (first..first + ids.len()).enumerate() {
                    [sums[i]] = fetching_lane_sums(s, [row(at)], [query], [row(at + ahead)]);
                }
            } else {
                let square = Fold::Sum.sixteen(s, &squares);
                let inverses = s.to_array(square).map(|square| 1.0 / square.sqrt());
                for (i, at) in (first..first + ids.len()).enumerate() {
                    let (later, next) = (row(at + LANES), row(at + LANES + ahead));
                    [sums[i], squares[i]] = scaled_lane_sums(
                        s,
                        [row(at), later],
                        [inverses[i]],
                        [query, later],
                        [next],
                    );
                }
                let (least, most) = (s.splat(SAFE_SQUARES.start), s.splat(SAFE_SQUARES.end));
                if !(s.less(least, square) & s.less(square, most)) & first_lanes(ids.len()) != 0 {
                    score_all(
                        s,
                        batch,
                        view,
                        Rows { now: ids, onward: rows.after(first) },
                        scratch,
                    )?;
                    continue;
                }
            }
            let dots = Fold::Sum.sixteen(s, &sums);
            Scored { batch, view, ids }.keep(s, 0, dots, &mut scratch.other_units)?;
        }
        Ok(())
    })
}
