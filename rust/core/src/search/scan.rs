//! One thread's walk through the corpus, choosing for each block between filtering and not.

use std::ops::Range;

use super::queries::MAX_CODED_DIM;
use super::rows::{Candidate, Rows, select};
use super::{Batch, View, bytes, exact, floats, nibbles, single};
use crate::Result;
use crate::simd::Simd;

/// Coding a plain array on the spot pays from this many queries on.
const MIN_QUERIES_TO_CODE: usize = 13;
const MIN_BLOCK: usize = 32;
const MAX_PAUSE: usize = 64;

#[derive(Default)]
pub struct Scanner {
    ids: Vec<u32>,
    /// The rows that this thread has scanned.
    seen: usize,
    /// For each view, the blocks still to score without a filter, and the length of that pause.
    pauses: [(usize, usize); 2],
    candidates: Vec<Candidate>,
    nibbles: [nibbles::Left; nibbles::MAX_QUERIES],
    bytes: bytes::Scratch,
    exact: exact::Scratch,
}

impl Scanner {
    pub fn scan<S: Simd>(&mut self, s: S, batch: &Batch, chunk: Range<usize>) -> Result<()> {
        let mut ids = std::mem::take(&mut self.ids);
        select(chunk, batch.mask, &mut ids);
        let longest = if batch.queries.count <= nibbles::MAX_QUERIES { 1024 } else { 256 };
        for view in 0..batch.views.len() {
            let mut onward = &ids[..];
            while !onward.is_empty() {
                // Floors rise fastest at first, so early blocks are short.
                let len = (self.seen / 4).clamp(MIN_BLOCK, longest).next_multiple_of(MIN_BLOCK);
                let (now, later) = onward.split_at(len.min(onward.len()));
                self.block(s, batch, view, Rows { now, onward })?;
                self.seen += now.len();
                onward = later;
            }
        }
        self.ids = ids;
        Ok(())
    }

    fn block<S: Simd>(&mut self, s: S, batch: &Batch, view: usize, rows: Rows) -> Result<()> {
        let (corpus, queries) = (&batch.views[view], batch.queries.count);
        let (paused, pause) = &mut self.pauses[view];
        if *paused > 0 || self.seen < batch.warm_up || !can_filter(corpus, queries) {
            *paused = paused.saturating_sub(1);
            return self.unfiltered(s, batch, view, rows);
        }
        let candidates = &mut self.candidates;
        candidates.clear();
        match &corpus.codes {
            Some(codes) if queries <= nibbles::MAX_QUERIES => {
                nibbles::filter(s, batch, codes, rows, &mut self.nibbles, candidates);
            }
            None if queries == 1 => floats::filter(s, batch, &corpus.vectors, rows, candidates),
            _ => bytes::filter(s, batch, corpus, rows, &mut self.bytes, candidates)?,
        }
        // A lone pair costs about five pairs of a tile, and either way a row must be read.
        if candidates.len() * 5 > rows.now.len() * (queries + 2) {
            *pause = (*pause * 3 + 1).min(MAX_PAUSE);
            *paused = *pause - 1;
            return self.unfiltered(s, batch, view, rows);
        }
        *pause = 0;
        exact::score_candidates(s, batch, view, candidates, &mut self.exact)
    }

    fn unfiltered<S: Simd>(&mut self, s: S, batch: &Batch, view: usize, rows: Rows) -> Result<()> {
        let score = if batch.queries.count == 1 { single::score } else { exact::score_all };
        score(s, batch, view, rows, &mut self.exact)
    }
}

fn can_filter(view: &View, queries: usize) -> bool {
    view.vectors.dim() <= MAX_CODED_DIM
        && (view.codes.is_some() || queries == 1 || queries >= MIN_QUERIES_TO_CODE)
}
