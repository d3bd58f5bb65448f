//! Float32 cosines of many rows with many columns, a cache-sized block at a time.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::aligned::Aligned;
use crate::dot::{inverse_lengths, normalize_extreme, normalize_range, padded};
use crate::simd::lanes::clamp_cosine;
use crate::simd::path::kernel;
use crate::simd::{LANES, Simd};
use crate::tile::{Ahead, MAX_ROWS, PANEL_SUMS, multiply, pack_panel};
use crate::{Matrix, Result};

/// The packed columns of a block stay in the second-level cache.
const BLOCK_BYTES: usize = 480 << 10;

/// How many of `columns` go in a block, so that `threads` threads get equal shares.
pub fn block_columns<S: Simd>(columns: usize, dim: usize, threads: usize) -> usize {
    let tile = S::PANELS * LANES;
    let most = (BLOCK_BYTES / (4 * dim) / tile * tile).clamp(tile, 384);
    let blocks = columns.div_ceil(most).next_multiple_of(threads).max(1);
    columns.div_ceil(blocks).next_multiple_of(LANES).max(LANES)
}

/// The `index`th run of `len` in `0..total`.
pub fn nth_run(index: usize, len: usize, total: usize) -> Range<usize> {
    index * len..((index + 1) * len).min(total)
}

/// The cosines of a few rows with a block of columns.
pub struct Strip<'a> {
    pub rows: Range<usize>,
    sums: &'a [f32],
    inverse_lengths: [f32; MAX_ROWS],
}

impl Strip<'_> {
    /// The cosines of the strip's `row`th row with the sixteen columns of `panel`.
    #[inline(always)]
    pub fn cosines<S: Simd>(&self, s: S, row: usize, panel: usize) -> S::V {
        let sums = s.load(&self.sums[panel * PANEL_SUMS + row * LANES..]);
        clamp_cosine(s, s.mul(sums, s.splat(self.inverse_lengths[row])))
    }
}

/// One thread's packed block of columns, and its scratch.
#[derive(Default)]
pub struct Block {
    panels: Aligned<u32>,
    panel_count: usize,
    units: Aligned<f32>,
    sums: Aligned<f32>,
    ahead: Ahead,
}

impl Block {
    /// Normalises and packs the rows `columns` of `matrix`.
    pub fn pack<S: Simd>(&mut self, s: S, matrix: &Matrix, columns: Range<usize>) -> Result<()> {
        let (stride, panel_len) = (padded(matrix.dim()), matrix.dim() * LANES);
        self.panel_count = columns.len().div_ceil(LANES);
        let panels = self.panels.scratch(self.panel_count * panel_len).chunks_mut(panel_len);
        for (first, panel) in columns.clone().step_by(LANES).zip(panels) {
            let rows = first..(first + LANES).min(columns.end);
            let units = self.units.scratch(rows.len() * stride);
            normalize_range(s, matrix, rows, units)?;
            pack_panel(s, cast_slice(units), stride, panel);
        }
        Ok(())
    }

    /// Passes the cosines of `rows` of `matrix` with the packed columns to `ending`, in strips.
    /// The rows are read where they lie, and their lengths are divided out afterwards.
    /// `touched` gives the addresses that `ending` will use for a row, to be prefetched.
    pub fn sweep<S: Simd>(
        &mut self,
        s: S,
        matrix: &Matrix,
        rows: Range<usize>,
        touched: impl Fn(usize) -> Range<usize>,
        mut ending: impl FnMut(&Strip) -> Result<()>,
    ) -> Result<()> {
        let dim = matrix.dim();
        let sums = self.sums.scratch(self.panel_count * PANEL_SUMS);
        let units = self.units.scratch(MAX_ROWS * dim);
        for first in rows.clone().step_by(S::FLOAT_ROWS) {
            let strip = first..(first + S::FLOAT_ROWS).min(rows.end);
            let id = |i: usize| (first + i).min(strip.end - 1);
            let mut values: [_; MAX_ROWS] = std::array::from_fn(|i| matrix.row(id(i)));
            let mut inverses = [1.0; MAX_ROWS];
            let mut spare = units.chunks_mut(dim);
            for start in (0..S::FLOAT_ROWS).step_by(4) {
                let four = [values[start], values[start + 1], values[start + 2], values[start + 3]];
                for (i, inverse) in (start..).zip(kernel!(s, inverse_lengths(s, four))) {
                    if let Some(inverse) = inverse {
                        inverses[i] = inverse;
                    } else if let Some(unit) = spare.next() {
                        normalize_extreme(matrix, id(i), unit)?;
                        values[i] = unit;
                    }
                }
            }
            self.ahead.clear();
            let next = matrix.span(strip.end..strip.end + S::FLOAT_ROWS).as_ptr_range();
            self.ahead.push_range(next.start.addr()..next.end.addr());
            strip.clone().for_each(|row| self.ahead.push_range(touched(row)));
            let words = values.map(cast_slice);
            multiply::<S, false>(s, &words, &self.panels, &mut self.ahead, cast_slice_mut(sums));
            ending(&Strip { rows: strip, sums, inverse_lengths: inverses })?;
        }
        Ok(())
    }
}
