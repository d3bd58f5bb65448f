//! The float32 dot product that defines every search score, and unit vectors.

use std::ops::Range;

use crate::simd::lanes::Fold;
use crate::simd::path::kernel;
use crate::simd::{LANES, Simd, prefetch_line};
use crate::{Matrix, Result};

/// Squared lengths in this range come from squares that neither overflowed nor lost digits.
pub const SAFE_SQUARES: Range<f32> = 1e-24..1e30;
/// How far ahead a scan that memory limits prefetches.
pub const AHEAD_BYTES: usize = 6144;

/// The products of each pair, summed by lane: lane `l` takes dimensions `l`, `l + 16` and so on.
/// [`Fold::Sum`] then completes the dot product. The order never depends on `N`.
#[inline(always)]
pub fn lane_sums<S: Simd, const N: usize>(s: S, a: [&[f32]; N], b: [&[f32]; N]) -> [S::V; N] {
    fetching_lane_sums(s, a, b, [])
}

/// As [`lane_sums`], while prefetching the rows `next` at an even pace.
#[inline(always)]
pub fn fetching_lane_sums<S: Simd, const N: usize, const M: usize>(
    s: S,
    a: [&[f32]; N],
    b: [&[f32]; N],
    next: [&[f32]; M],
) -> [S::V; N] {
    scaled_lane_sums(s, a, [], b, next)
}

/// As [`fetching_lane_sums`], with the first `K` of `a` first multiplied by `scales`, just as
/// [`normalize`] would.
#[inline(always)]
pub fn scaled_lane_sums<S: Simd, const N: usize, const K: usize, const M: usize>(
    s: S,
    a: [&[f32]; N],
    scales: [f32; K],
    b: [&[f32]; N],
    next: [&[f32]; M],
) -> [S::V; N] {
    let dim = a[0].len();
    for i in 0..N {
        assert!(a[i].len() == dim && b[i].len() == dim);
    }
    let mut sums = [s.zero(); N];
    let whole = dim / LANES * LANES;
    for step in 0..dim / LANES {
        let start = step * LANES;
        for row in next {
            prefetch_line(row.as_ptr().wrapping_add(start));
        }
        for i in 0..N {
            // SAFETY: `start + LANES <= dim`, which is the length of every slice.
            let (a, b) = unsafe { (s.load_unchecked(a[i], start), s.load_unchecked(b[i], start)) };
            sums[i] = s.mul_add(
                if K > 0 && i < K { s.mul(a, s.splat(scales[i])) } else { a },
                b,
                sums[i],
            );
        }
    }
    if whole < dim {
        for row in next {
            prefetch_line(row.as_ptr().wrapping_add(whole));
        }
        for i in 0..N {
            let (a, b) = (s.load_partial(&a[i][whole..dim]), s.load_partial(&b[i][whole..dim]));
            sums[i] = s.mul_add(
                if K > 0 && i < K { s.mul(a, s.splat(scales[i])) } else { a },
                b,
                sums[i],
            );
        }
    }
    sums
}

/// Four dot products, which take little longer than one.
#[inline(always)]
pub fn dots<S: Simd>(s: S, a: [&[f32]; 4], b: [&[f32]; 4]) -> [f32; 4] {
    Fold::Sum.totals(s, lane_sums(s, a, b))
}

/// The cosines of four pairs of unit vectors. NaN, which only damaged data gives, becomes -1.
#[inline(always)]
#[allow(clippy::manual_clamp)]
pub fn cosines<S: Simd>(s: S, a: [&[f32]; 4], b: [&[f32]; 4]) -> [f32; 4] {
    dots(s, a, b).map(|dot| dot.max(-1.0).min(1.0))
}

/// One over the length of each row, or `None` for a row that needs [`normalize_extreme`].
#[inline(always)]
pub fn inverse_lengths<S: Simd>(s: S, rows: [&[f32]; 4]) -> [Option<f32>; 4] {
    let squares = dots(s, rows, rows);
    let mut inverses = [None; 4];
    for i in 0..4 {
        inverses[i] = SAFE_SQUARES.contains(&squares[i]).then_some(1.0 / squares[i].sqrt());
    }
    inverses
}

/// Normalises a zero, tiny or huge row, in float64. Refuses NaN and infinity.
#[cold]
pub fn normalize_extreme(matrix: &Matrix, row: usize, out: &mut [f32]) -> Result<()> {
    let values = matrix.row(row);
    if values.iter().fold(true, |zero, &value| zero & (value == 0.0)) {
        out.fill(0.0);
        return Ok(());
    }
    let length = values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    if !length.is_finite() {
        return Err(matrix.not_finite(row));
    }
    for (out, &value) in out.iter_mut().zip(values) {
        *out = (f64::from(value) / length) as f32;
    }
    Ok(())
}

/// The distance between rows of scratch, so that each starts on a cache line.
#[inline(always)]
pub fn padded(dim: usize) -> usize {
    dim.next_multiple_of(LANES)
}

/// The four items from `start` on. The last item stands in for any past the end.
#[inline(always)]
pub fn four_from<T: Copy>(items: &[T], start: usize) -> [T; 4] {
    let last = items.len() - 1;
    [
        items[start.min(last)],
        items[(start + 1).min(last)],
        items[(start + 2).min(last)],
        items[(start + 3).min(last)],
    ]
}

/// Writes `rows` of `matrix` at unit length to `out`, [`padded`] with zeros. Zero stays zero.
#[inline(never)]
pub fn normalize<S: Simd>(s: S, matrix: &Matrix, rows: &[u32], out: &mut [f32]) -> Result<()> {
    let (dim, stride) = (matrix.dim(), padded(matrix.dim()));
    kernel!(s, {
        for first in (0..rows.len()).step_by(4) {
            let ids = four_from(rows, first);
            let values = matrix.four_rows(ids);
            let inverses = inverse_lengths(s, values);
            for i in 0..(rows.len() - first).min(4) {
                let out = &mut out[(first + i) * stride..][..stride];
                let Some(inverse) = inverses[i] else {
                    out[dim..].fill(0.0);
                    normalize_extreme(matrix, ids[i] as usize, out)?;
                    continue;
                };
                let inverse = s.splat(inverse);
                let (whole, tail) = values[i].as_chunks::<LANES>();
                for (values, out) in whole.iter().zip(out.as_chunks_mut::<LANES>().0) {
                    s.store(s.mul(s.load(values), inverse), out);
                }
                if !tail.is_empty() {
                    s.store(s.mul(s.load_partial(tail), inverse), &mut out[stride - LANES..]);
                }
            }
        }
        Ok(())
    })
}

/// As [`normalize`], for consecutive rows.
pub fn normalize_range<S: Simd>(
    s: S,
    matrix: &Matrix,
    rows: Range<usize>,
    out: &mut [f32],
) -> Result<()> {
    for (first, out) in
        rows.clone().step_by(LANES).zip(out.chunks_mut(LANES * padded(matrix.dim())))
    {
        let ids: [u32; LANES] = std::array::from_fn(|i| (first + i) as u32);
        normalize(s, matrix, &ids[..(rows.end - first).min(LANES)], out)?;
    }
    Ok(())
}
