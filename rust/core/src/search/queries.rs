//! A batch of queries in the forms that the stages read, and the bound on a score.

use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::cast_slice;

use super::short_sums::{self, Runs};
use crate::aligned::Aligned;
use crate::dot::{normalize_range, padded};
use crate::quantize::{ROW_LIMIT, ZERO_CODE, quantize};
use crate::simd::path::kernel;
use crate::simd::{BYTES, LANES, Simd};
use crate::tile::pack_panel;
use crate::{Matrix, Result};

/// Up to this dimension, sums of products of bytes fit an `i32`.
pub const MAX_CODED_DIM: usize = 1 << 16;

/// What the bound needs to know of a vector, or of one in each lane.
#[derive(Clone, Copy)]
pub struct Side<V> {
    pub scale: V,
    pub error: V,
}

/// The most that a query and a row can score, given the dot product of their codes times the row's
/// scale: `q·x <= q̂·x̂ + |x - x̂| (1 + |q - q̂|) + |q - q̂|`.
#[inline(always)]
pub fn upper_bound<S: Simd>(s: S, product: S::V, query: Side<S::V>, row_error: S::V) -> S::V {
    let margin = s.mul_add(row_error, s.add(query.error, s.splat(1.0)), query.error);
    s.mul_add(product, query.scale, margin)
}

/// Covers all rounding in a score, in the lengths of unit vectors, and in the bound. Each of
/// these sums at most `dim / 16 + 5` roundings along any path.
pub fn rounding_slack(dim: usize) -> f32 {
    (dim / LANES + 16) as f32 * 8.0 * f32::EPSILON
}

pub struct Queries {
    pub count: usize,
    pub dim: usize,
    units: Aligned<f32>,
    // Each is made on first use, since a batch reads one at most, and a small corpus none.
    halves: OnceLock<Vec<Halves>>,
    panels: OnceLock<Panels>,
}

/// One query as signed bytes, in the order of a plane's nibbles.
pub struct Halves {
    pub side: Side<f32>,
    /// The sum of its codes, with which the bias of a row's codes is taken out.
    pub sum: i32,
    /// The first half of its codes and then the second, each zero-padded to whole vectors.
    pub codes: Aligned<u8>,
}

/// All the queries as signed bytes, a lane for each. Lists are padded to whole panels.
pub struct Panels {
    pub scales: Vec<f32>,
    pub errors: Vec<f32>,
    /// What turns a `dot_bytes` with whole codes into the product of signed codes.
    pub offsets: Vec<i32>,
    pub words: Aligned<u32>,
    /// With short sums, the product reads these in place of the words.
    pub runs: Runs,
}

impl Queries {
    pub fn new<S: Simd>(s: S, matrix: &Matrix, rows: Range<usize>) -> Result<Self> {
        let (count, dim) = (rows.len(), matrix.dim());
        let mut units = Aligned::zeroed(count * padded(dim));
        normalize_range(s, matrix, rows, &mut units)?;
        Ok(Self { count, dim, units, halves: OnceLock::new(), panels: OnceLock::new() })
    }

    #[inline(always)]
    pub fn unit(&self, query: usize) -> &[f32] {
        &self.units[query * padded(self.dim)..][..self.dim]
    }

    fn padded_unit(&self, query: usize) -> &[f32] {
        &self.units[query * padded(self.dim)..][..padded(self.dim)]
    }

    pub fn halves<S: Simd>(&self, s: S) -> &[Halves] {
        self.halves.get_or_init(|| (0..self.count).map(|i| Halves::new(s, self, i)).collect())
    }

    pub fn panels<S: Simd>(&self, s: S) -> &Panels {
        self.panels.get_or_init(|| Panels::new(s, self))
    }

    /// Writes a query as signed bytes, and returns their sum too. The error includes the slack
    /// for rounding.
    fn code<S: Simd>(&self, s: S, query: usize, limit: f32, codes: &mut [u8]) -> (Side<f32>, i32) {
        let unit = self.padded_unit(query);
        kernel!(s, {
            let facts = quantize::<S, false>(s, unit, self.dim, limit, codes);
            let error = facts.fine_error + rounding_slack(self.dim) * (1.0 + facts.fine_error);
            let codes = &mut codes[..unit.len()];
            codes.iter_mut().for_each(|code| *code ^= ZERO_CODE as u8);
            let sum = codes.iter().map(|&code| i32::from(code as i8)).sum();
            (Side { scale: facts.scale, error }, sum)
        })
    }
}

impl Halves {
    fn new<S: Simd>(s: S, queries: &Queries, query: usize) -> Self {
        let (dim, half) = (queries.dim, queries.dim.div_ceil(2));
        let width = half.next_multiple_of(BYTES);
        let mut codes = Aligned::zeroed(2 * width);
        // Products with nibbles saturate nowhere, so the codes take their whole range.
        let (side, sum) = queries.code(s, query, ROW_LIMIT, &mut codes);
        codes.copy_within(half..dim, width);
        codes[half..width].fill(0);
        Self { side, sum, codes }
    }
}

impl Panels {
    fn new<S: Simd>(s: S, queries: &Queries) -> Self {
        let (dim, lanes) = (queries.dim, queries.count.next_multiple_of(LANES));
        let (mut scales, mut errors, mut offsets) =
            (vec![0.0; lanes], vec![0.0; lanes], vec![0; lanes]);
        let stride = dim.next_multiple_of(BYTES);
        let mut bytes = Aligned::<u8>::zeroed(queries.count * stride);
        for (query, codes) in bytes.chunks_mut(stride).enumerate() {
            let limit = match S::SHORT_SUMS {
                true => short_sums::limit(queries.padded_unit(query), queries.count)
                    .min(S::SIGNED_LIMIT),
                false => S::SIGNED_LIMIT,
            };
            let (side, sum) = queries.code(s, query, limit, codes);
            (scales[query], errors[query]) = (side.scale, side.error);
            offsets[query] = (S::UNSIGNED_BIAS - ZERO_CODE) * sum;
        }
        let mut words = Aligned::zeroed(lanes * dim.div_ceil(4));
        let groups = cast_slice::<u8, u32>(&bytes).chunks(LANES * stride / 4);
        for (rows, panel) in groups.zip(words.chunks_mut(LANES * dim.div_ceil(4))) {
            pack_panel(s, rows, stride / 4, panel);
        }
        let runs = match S::SHORT_SUMS {
            true => Runs::new(&words, dim.div_ceil(4), &mut offsets[..queries.count]),
            false => Runs::default(),
        };
        Self { scales, errors, offsets, words, runs }
    }
}
