//! A batch of queries in the forms that the stages read, and the bound on a score.

use std::ops::Range;
use std::sync::OnceLock;

use bytemuck::cast_slice;

use crate::aligned::Aligned;
use crate::dot::{normalize_range, padded};
use crate::quantize::{ZERO_CODE, quantize};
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

/// The most that a query and a row can score, given the dot product of their codes:
/// `q·x <= q̂·x̂ + |x - x̂| (1 + |q - q̂|) + |q - q̂|`.
#[inline(always)]
pub fn upper_bound<S: Simd>(s: S, product: S::V, query: Side<S::V>, row: Side<S::V>) -> S::V {
    let margin = s.mul_add(row.error, s.add(query.error, s.splat(1.0)), query.error);
    s.mul_add(s.mul(s.i32_to_f32(product), row.scale), query.scale, margin)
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
    coded: OnceLock<Coded>,
}

/// The queries as signed bytes. Lists are padded to whole panels.
pub struct Coded {
    pub scales: Vec<f32>,
    /// Includes the slack for rounding.
    pub errors: Vec<f32>,
    /// The sum of each query's codes, with which the bias of a row's codes is taken out.
    pub sums: Vec<i32>,
    /// What turns a `dot_bytes` with whole codes into the product of signed codes.
    pub offsets: Vec<i32>,
    /// For the coarse stage, each query's two halves, zero-padded to whole vectors. For the fine
    /// stage, panels.
    pub words: Aligned<u32>,
}

impl Queries {
    pub fn new<S: Simd>(s: S, matrix: &Matrix, rows: Range<usize>) -> Result<Self> {
        let (count, dim) = (rows.len(), matrix.dim());
        let mut units = Aligned::zeroed(count * padded(dim));
        normalize_range(s, matrix, rows, &mut units)?;
        Ok(Self { count, dim, units, coded: OnceLock::new() })
    }

    #[inline(always)]
    pub fn unit(&self, query: usize) -> &[f32] {
        &self.units[query * padded(self.dim)..][..self.dim]
    }

    /// The codes, made on first use since a small corpus needs none. A batch keeps to one value
    /// of `in_halves`.
    pub fn coded<S: Simd>(&self, s: S, in_halves: bool) -> &Coded {
        self.coded.get_or_init(|| self.code(s, in_halves))
    }

    fn code<S: Simd>(&self, s: S, in_halves: bool) -> Coded {
        let (dim, lanes) = (self.dim, self.count.next_multiple_of(LANES));
        let (mut scales, mut errors, mut sums) =
            (vec![0.0; lanes], vec![0.0; lanes], vec![0; lanes]);
        let stride = dim.next_multiple_of(BYTES);
        let mut bytes = Aligned::<u8>::zeroed(self.count * stride);
        kernel!(s, {
            let rows = self.units.chunks(padded(dim)).zip(bytes.chunks_mut(stride));
            for (query, (unit, codes)) in rows.enumerate() {
                let facts = quantize::<S, false>(s, unit, dim, S::SIGNED_LIMIT, codes);
                scales[query] = facts.scale;
                errors[query] = facts.fine_error + rounding_slack(dim) * (1.0 + facts.fine_error);
                let codes = &mut codes[..unit.len()];
                codes.iter_mut().for_each(|code| *code ^= ZERO_CODE as u8);
                sums[query] = codes.iter().map(|&code| i32::from(code as i8)).sum();
            }
        });
        let words = if in_halves { halves(&bytes, dim) } else { panels(s, &bytes, dim) };
        let offsets = sums.iter().map(|sum| (S::UNSIGNED_BIAS - ZERO_CODE) * sum).collect();
        Coded { scales, errors, sums, offsets, words }
    }
}

fn halves(bytes: &[u8], dim: usize) -> Aligned<u32> {
    let (half, queries) = (dim.div_ceil(2), bytes.chunks(dim.next_multiple_of(BYTES)));
    let width = half.next_multiple_of(BYTES);
    let mut words = Aligned::zeroed(queries.len() * 2 * width / 4);
    let outs = bytemuck::cast_slice_mut::<u32, u8>(&mut words).chunks_mut(2 * width);
    for (codes, out) in queries.zip(outs) {
        out[..half].copy_from_slice(&codes[..half]);
        out[width..][..dim - half].copy_from_slice(&codes[half..dim]);
    }
    words
}

fn panels<S: Simd>(s: S, bytes: &[u8], dim: usize) -> Aligned<u32> {
    let (stride, panel_len) = (dim.next_multiple_of(BYTES) / 4, dim.div_ceil(4) * LANES);
    let groups = cast_slice::<u8, u32>(bytes).chunks(LANES * stride);
    let mut words = Aligned::zeroed(groups.len() * panel_len);
    for (rows, panel) in groups.zip(words.chunks_mut(panel_len)) {
        pack_panel(s, rows, stride, panel);
    }
    words
}
