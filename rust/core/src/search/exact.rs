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
    pub other_units: Aligned<f32>,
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
    let Scratch { units, other_units } = scratch;
    let units = units.scratch(4 * corpus.scratch_len());
    // These first queries go one by one, and the rest in fours.
    let singles = if S::MANY_REGISTERS { queries.count % 4 } else { queries.count };
    kernel!(s, {
        for (index, ids) in rows.now.chunks(LANES).enumerate() {
            let mut quarters = [[&[][..]; 4]; 4];
            let mut spare = &mut *units;
            let mut sums = [s.zero(); 4];
            for i in 0..4 {
                let (part, rest) = spare.split_at_mut(corpus.scratch_len());
                (quarters[i], spare) = (corpus.units(s, four_from(ids, 4 * i), part)?, rest);
                let next = four_from(rows.after(index * LANES + 4 * i + AHEAD_ROWS), 0);
                let next = corpus.vectors.four_rows(next);
                if singles == 0 {
                    next.into_iter().for_each(prefetch);
                } else {
                    // The first query is scored as rows arrive, so memory is never left idle.
                    let first = [queries.unit(0); 4];
                    sums[i] = Fold::Sum.four(s, fetching_lane_sums(s, quarters[i], first, next));
                }
            }
            let scored = Scored { batch, view, ids };
            for query in 0..singles {
                if query > 0 {
                    let unit = [queries.unit(query); 4];
                    for i in 0..4 {
                        sums[i] = Fold::Sum.four(s, lane_sums(s, quarters[i], unit));
                    }
                }
                scored.keep(s, query, Fold::Sum.four(s, sums), other_units)?;
            }
            for first in (singles..queries.count).step_by(4) {
                let four = std::array::from_fn(|i| queries.unit(first + i));
                let sums = sixteen_by_four(s, &quarters, four);
                for i in 0..4 {
                    scored.keep(s, first + i, Fold::Sum.four(s, sums[i]), other_units)?;
                }
            }
        }
        Ok(())
    })
}

/// For each of four queries, the sums of each quarter of the rows, folded once.
#[inline(always)]
fn sixteen_by_four<S: Simd>(
    s: S,
    quarters: &[[&[f32]; 4]; 4],
    [p, q, r, t]: [&[f32]; 4],
) -> [[S::V; 4]; 4] {
    let mut folded = [[s.zero(); 4]; 4];
    for (quarter, &[a, b, c, d]) in quarters.iter().enumerate() {
        let rows = [a, b, c, d, a, b, c, d, a, b, c, d, a, b, c, d];
        let sums = lane_sums(s, rows, [p, p, p, p, q, q, q, q, r, r, r, r, t, t, t, t]);
        for query in 0..4 {
            folded[query][quarter] = Fold::Sum.four(s, sums.as_chunks().0[query]);
        }
    }
    folded
}

/// Up to sixteen rows of a view that are being scored.
pub struct Scored<'a> {
    pub batch: &'a Batch<'a>,
    pub view: usize,
    pub ids: &'a [u32],
}

impl Scored<'_> {
    /// Offers the rows whose dot products with `query` reach its floor.
    #[inline(always)]
    pub fn keep<S: Simd>(
        &self,
        s: S,
        query: usize,
        dots: S::V,
        scratch: &mut Aligned<f32>,
    ) -> Result<()> {
        let scores = clamp_cosine(s, dots);
        let floor = s.splat(self.batch.best[query].floor(self.ids[0]));
        let open = !s.less(scores, floor) & first_lanes(self.ids.len());
        if open == 0 {
            return Ok(());
        }
        let (scores, mut hits) = (s.to_array(scores), [Hit::new(0.0, 0, 0); LANES]);
        for (hit, lane) in hits.iter_mut().zip(set_bits(open)) {
            *hit = Hit::new(scores[lane], self.ids[lane], self.view);
        }
        offer(s, self.batch, query, &mut hits[..open.count_ones() as usize], scratch)
    }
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
