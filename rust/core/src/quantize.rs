//! One byte for each dimension of a unit vector, and how far that lies from the vector.

use crate::simd::lanes::{Fold, first_lanes};
use crate::simd::{LANES, Simd};

/// The byte that stands for zero.
pub const ZERO_CODE: i32 = 128;
/// What stands in for the low four bits of a code when only the high four are read.
pub const MIDDLE: i32 = 8;
pub const ROW_LIMIT: f32 = 127.0;

/// A vector is close to `scale * (code - ZERO_CODE)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantized {
    pub scale: f32,
    /// The length of what the codes miss.
    pub fine_error: f32,
    /// The length of what their high four bits miss.
    pub coarse_error: f32,
}

/// Writes codes within `ZERO_CODE ± limit` for `unit`, which is padded with zeros from `dim` to
/// whole vectors. The coarse error is computed only if `COARSE`.
#[inline(always)]
pub fn quantize<S: Simd, const COARSE: bool>(
    s: S,
    unit: &[f32],
    dim: usize,
    limit: f32,
    codes: &mut [u8],
) -> Quantized {
    let vectors = unit.as_chunks::<LANES>().0;
    let mut peak = s.zero();
    for values in vectors {
        peak = s.max(s.and(s.load(values), s.splat_i32(i32::MAX)), peak);
    }
    let peak = Fold::Max.totals(s, [peak; 4])[0];
    let scale = peak / limit;
    let per_step = s.splat(if peak > 0.0 { limit / peak } else { 0.0 });
    let (mut fine, mut coarse) = (s.zero(), s.zero());
    let codes = &mut codes.as_chunks_mut::<LANES>().0[..vectors.len()];
    for i in 0..vectors.len() {
        let steps = s.mul(s.load(&vectors[i]), per_step);
        let code = s.round_to_i32(steps);
        codes[i] = s.to_bytes(s.add_i32(code, s.splat_i32(ZERO_CODE)));
        let missed = s.sub(steps, s.i32_to_f32(code));
        fine = s.mul_add(missed, missed, fine);
        if COARSE {
            let high = s.or(s.and(code, s.splat_i32(!15)), s.splat_i32(MIDDLE));
            let missed = s.sub(steps, s.i32_to_f32(high));
            let missed = s.select(first_lanes(dim - i * LANES), missed, s.zero());
            coarse = s.mul_add(missed, missed, coarse);
        }
    }
    let [fine, coarse, ..] = Fold::Sum.totals(s, [fine, coarse, fine, coarse]);
    Quantized { scale, fine_error: scale * fine.sqrt(), coarse_error: scale * coarse.sqrt() }
}
