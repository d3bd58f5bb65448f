//! Exact top-k and range search.
//!
//! Integer products of codes bound each score from above. Only rows whose bound reaches a query's
//! k-th best score so far are scored in float32, so the result is that of scoring every row.
//! Each filter is named for what it reads of every row: [`nibbles`], [`bytes`] or [`floats`].

mod best;
mod bytes;
mod exact;
mod floats;
mod nibbles;
mod queries;
mod rows;
mod scan;
mod short_sums;
mod single;

use std::ops::Range;

use best::Best;
pub use best::Hit;
use queries::Queries;
use scan::Scanner;

use crate::codes::Codes;
use crate::error::ensure;
use crate::product::nth_run;
use crate::simd::path::dispatch;
use crate::simd::{LANES, Simd};
use crate::{Context, Matrix, Result};

/// The codes of a batch of queries stay in the second-level cache.
const BATCH_BYTES: usize = 192 << 10;
/// Below this many rows, threads split the queries, so that they need not share their hits.
const SMALL_CORPUS: usize = 8192;
const SORTED_PER_TASK: usize = 4096;

/// One vector for each row of a corpus.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    vectors: Matrix<'a>,
    codes: Option<Codes<'a>>,
}

impl<'a> View<'a> {
    /// Vectors of any length.
    pub fn plain(vectors: Matrix<'a>) -> Self {
        Self { vectors, codes: None }
    }

    /// The unit vectors and the codes that [`crate::prepare`] wrote. Neither is read here.
    pub fn prepared(units: Matrix<'a>, codes: &'a [u8]) -> Result<Self> {
        Ok(Self { vectors: units, codes: Some(Codes::new(&units, codes)?) })
    }
}

/// Which rows to return.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted<'a> {
    /// At most this many for each query.
    pub k: Option<usize>,
    /// Only rows that score this or more.
    pub min_score: Option<f32>,
    /// Only rows whose byte is not zero.
    pub mask: Option<&'a [u8]>,
}

/// The best rows for each query, best first. With two views, a row scores the better of its two.
pub fn search(
    context: &Context,
    queries: Matrix,
    views: &[View],
    wanted: Wanted,
) -> Result<Vec<Vec<Hit>>> {
    ensure!(matches!(views.len(), 1 | 2), "corpus must have one or two views.");
    let rows = views[0].vectors.rows();
    for view in views {
        queries.check_same_dim(&view.vectors)?;
        ensure!(view.vectors.rows() == rows, "the views of corpus must have the same rows.");
    }
    ensure!(wanted.mask.is_none_or(|mask| mask.len() == rows), "mask must have {rows} entries.");
    ensure!(wanted.k != Some(0), "k must be at least 1.");
    ensure!(!wanted.min_score.is_some_and(f32::is_nan), "min_score must be a number, not NaN.");

    let kept = wanted.mask.map_or(rows, rows::count_kept);
    let (count, dim) = (queries.rows(), queries.dim());
    let pair_cycles = if views[0].codes.is_some() { dim / 128 + 1 } else { dim / 32 + 1 };
    let threads = context.threads_for((kept * views.len() + 1000) * (count + 16), pair_cycles);
    let split_queries = kept < SMALL_CORPUS && count >= LANES * threads;
    let (outer, inner) = if split_queries { (threads, 1) } else { (1, threads) };
    let batches = count.div_ceil((BATCH_BYTES / dim).clamp(48, 512)).next_multiple_of(outer);
    let batch_len = count.div_ceil(batches.max(1)).next_multiple_of(LANES).max(LANES);

    let job = Job { context, queries, views, wanted, kept, threads: inner };
    let mut hits = vec![Vec::new(); count];
    context.for_each(outer, hits.chunks_mut(batch_len).enumerate(), |(), (index, out)| {
        dispatch!(context.path, s => job.run(s, nth_run(index, batch_len, count), out))
    })?;
    Ok(hits)
}

struct Job<'a> {
    context: &'a Context<'a>,
    queries: Matrix<'a>,
    views: &'a [View<'a>],
    wanted: Wanted<'a>,
    /// The rows that the mask keeps.
    kept: usize,
    /// The threads that share a batch.
    threads: usize,
}

/// Some queries on their way through the corpus.
struct Batch<'a> {
    queries: Queries,
    best: Vec<Best>,
    views: &'a [View<'a>],
    mask: Option<&'a [u8]>,
    /// The rows that each thread scores before the floors are worth filtering with.
    warm_up: usize,
}

impl Job<'_> {
    fn run<S: Simd>(&self, s: S, queries: Range<usize>, out: &mut [Vec<Hit>]) -> Result<()> {
        let Wanted { k, min_score, mask } = self.wanted;
        let k = k.unwrap_or(usize::MAX);
        let batch = Batch {
            best: queries
                .clone()
                .map(|_| Best::new(k, min_score.unwrap_or(f32::NEG_INFINITY)))
                .collect(),
            queries: Queries::new(s, &self.queries, queries)?,
            views: self.views,
            mask,
            warm_up: if min_score.is_some() { 0 } else { k.saturating_mul(12) / self.threads },
        };
        let (rows, chunk) = (self.views[0].vectors.rows(), self.chunk_rows(out.len()));
        let chunks = rows::scattered(if self.kept == 0 { 0 } else { rows.div_ceil(chunk) });
        self.context.for_each(self.threads, chunks, |scanner: &mut Scanner, index| {
            scanner.scan(s, &batch, nth_run(index, chunk, rows))
        })?;
        let threads = self.context.threads_for(out.len(), 30 * k.min(self.kept)).min(self.threads);
        let mut best = batch.best.into_iter();
        let run = (SORTED_PER_TASK / k).max(1);
        let tasks =
            out.chunks_mut(run).map(|out| (out, best.by_ref().take(run).collect::<Vec<_>>()));
        self.context.for_each(threads, tasks, |(), (out, best)| {
            out.iter_mut().zip(best).for_each(|(out, best)| *out = best.into_sorted());
            Ok(())
        })
    }

    /// The rows of a task: enough to stream well, and few enough to share out evenly and to
    /// notice an interrupt.
    fn chunk_rows(&self, queries: usize) -> usize {
        let most = ((1 << 27) / (queries * self.queries.dim())).clamp(64, 8192);
        let share = if self.threads == 1 { self.kept } else { self.kept / (8 * self.threads) };
        let spread = self.views[0].vectors.rows().div_ceil(self.kept.max(1)).clamp(1, 128);
        (share.clamp(64, most) * spread).next_multiple_of(64)
    }
}
