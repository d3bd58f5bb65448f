//! Exact scores: of the pairs that a filter left, or of every pair.

use super::best::Hit;
use super::rows::{Candidate, Rows};
use super::{Batch, View};
use crate::Result;
use crate::aligned::Aligned;
use crate::dot::{cosines, fetching_lane_sums, four_from, lane_sums, normalize, padded};
use crate::simd::lanes::{Fold, clamp_cosine, first_lanes, set_bits};
use crate::simd::path::kernel;
use crate::simd::{LANES, Simd, prefetch};

const AHEAD_ROWS: usize = 4;

#[derive(Default)]
pub struct Scratch {
    units: Aligned<f32>,
    other_units: Aligned<f32>,
}

impl View<'_> {
    /// Four rows at unit length: in place if prepared, or else written to `scratch`.
    #[inline(always)]
    fn units<'a, S: Simd>(
        &'a self,
        s: S,
        rows: [u32; 4],
        scratch: &'a mut [f32],
    ) -> Result<[&'a [f32]; 4]> {
        if self.codes.is_some() {
            return Ok(self.vectors.four_rows(rows));
        }
        normalize(s, &self.vectors, &rows, scratch)?;
        let (dim, stride) = (self.vectors.dim(), padded(self.vectors.dim()));
        Ok([
            &scratch[..dim],
            &scratch[stride..][..dim],
            &scratch[2 * stride..][..dim],
            &scratch[3 * stride..][..dim],
        ])
    }

    /// The scratch that [`Self::units`] needs.
    #[inline(always)]
    fn scratch_len(&self) -> usize {
        if self.codes.is_some() { 0 } else { 4 * padded(self.vectors.dim()) }
    }
}

/// Scores `candidates` in `view`, and keeps the best.
#[inline(never)]
pub fn score_candidates<S: Simd>(
    s: S,
    batch: &Batch,
    view: usize,
    candidates: &[Candidate],
    scratch: &mut Scratch,
) -> Result<()> {
    let corpus = &batch.views[view];
    let units = scratch.units.scratch(corpus.scratch_len());
    kernel!(s, {
        for first in (0..candidates.len()).step_by(4) {
            let four = four_from(candidates, first);
            let rows = corpus.units(s, four.map(|pair| pair.row), units)?;
            let scores = cosines(s, rows, four.map(|pair| batch.queries.unit(pair.query as usize)));
            for i in 0..(candidates.len() - first).min(4) {
                let (query, hit) = (four[i].query as usize, Hit::new(scores[i], four[i].row, view));
                if batch.best[query].admits(hit) {
                    offer(s, batch, query, &mut [hit], &mut scratch.other_units)?;
                }
            }
        }
        Ok(())
    })
}

/// Scores `rows` of `view` for every query, and keeps the best.
#[inline(never)]
pub fn score_all<S: Simd>(
    s: S,
    batch: &Batch,
    view: usize,
    rows: Rows,
    scratch: &mut Scratch,
) -> Result<()> {
    let (corpus, queries) = (&batch.views[view], &batch.queries);
    let len = corpus.scratch_len();
    let units = scratch.units.scratch(4 * len);
    kernel!(s, {
        for (index, group) in rows.now.chunks(LANES).enumerate() {
            let mut quarters = [[&[][..]; 4]; 4];
            let mut spare = &mut *units;
            // The first query is scored as rows arrive, so that memory is never left idle.
            let mut first_sums = [s.zero(); 4];
            for quarter in 0..4 {
                let next = rows.after(index * LANES + 4 * quarter + AHEAD_ROWS);
                let next = corpus.vectors.four_rows(four_from(next, 0));
                let (part, rest) = spare.split_at_mut(len);
                spare = rest;
                quarters[quarter] = corpus.units(s, four_from(group, 4 * quarter), part)?;
                if queries.count % 4 == 0 {
                    next.into_iter().for_each(prefetch);
                } else {
                    let sums = fetching_lane_sums(s, quarters[quarter], [queries.unit(0); 4], next);
                    first_sums[quarter] = Fold::Sum.four(s, sums);
                }
            }
            let mut query = 0;
            while query < queries.count {
                let mut sums = [first_sums; 4];
                let mut width = 1;
                if S::MANY_REGISTERS && (queries.count - query) % 4 == 0 {
                    width = 4;
                    let four = [
                        queries.unit(query),
                        queries.unit(query + 1),
                        queries.unit(query + 2),
                        queries.unit(query + 3),
                    ];
                    for quarter in 0..4 {
                        let tile = four_by_four(s, quarters[quarter], four);
                        for i in 0..4 {
                            sums[i][quarter] = tile[i];
                        }
                    }
                } else if query > 0 || queries.count % 4 == 0 {
                    for quarter in 0..4 {
                        sums[0][quarter] = Fold::Sum
                            .four(s, lane_sums(s, quarters[quarter], [queries.unit(query); 4]));
                    }
                }
                for i in 0..width {
                    let scores = clamp_cosine(s, Fold::Sum.four(s, sums[i]));
                    let floor = s.splat(batch.best[query + i].floor(group[0]));
                    let open = !s.less(scores, floor) & first_lanes(group.len());
                    if open != 0 {
                        let (scores, mut hits) = (s.to_array(scores), [Hit::new(0.0, 0, 0); LANES]);
                        for (hit, lane) in hits.iter_mut().zip(set_bits(open)) {
                            *hit = Hit::new(scores[lane], group[lane], view);
                        }
                        let hits = &mut hits[..open.count_ones() as usize];
                        offer(s, batch, query + i, hits, &mut scratch.other_units)?;
                    }
                }
                query += width;
            }
        }
        Ok(())
    })
}

/// For each query, the sums of the four rows, folded once.
#[inline(always)]
fn four_by_four<S: Simd>(s: S, [a, b, c, d]: [&[f32]; 4], [p, q, r, t]: [&[f32]; 4]) -> [S::V; 4] {
    let rows = [a, b, c, d, a, b, c, d, a, b, c, d, a, b, c, d];
    let sums = lane_sums(s, rows, [p, p, p, p, q, q, q, q, r, r, r, r, t, t, t, t]);
    let mut folded = [s.zero(); 4];
    for i in 0..4 {
        folded[i] =
            Fold::Sum.four(s, [sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]]);
    }
    folded
}

/// Offers hits of one view. With two views, a row is offered only by the scan of its better one,
/// so it appears once though the scans know nothing of each other.
#[inline(never)]
fn offer<S: Simd>(
    s: S,
    batch: &Batch,
    query: usize,
    hits: &mut [Hit],
    scratch: &mut Aligned<f32>,
) -> Result<()> {
    let mut kept = hits.len();
    if batch.views.len() == 2 {
        let view = 1 - hits[0].view();
        let (other, unit) = (&batch.views[view], batch.queries.unit(query));
        kept = 0;
        for first in (0..hits.len()).step_by(4) {
            let four = four_from(hits, first);
            let rows = other.units(s, four.map(Hit::row), scratch.scratch(other.scratch_len()))?;
            let scores = kernel!(s, cosines(s, rows, [unit; 4]));
            for i in 0..(hits.len() - first).min(4) {
                if four[i] > Hit::new(scores[i], four[i].row(), view) {
                    hits[kept] = four[i];
                    kept += 1;
                }
            }
        }
    }
    batch.best[query].offer(&hits[..kept]);
    Ok(())
}
