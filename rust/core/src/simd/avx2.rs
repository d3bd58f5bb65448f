//! AVX2 with FMA, with or without AVX-VNNI: two registers a vector.
//!
//! `--cfg evex_vnni` is for tests on a CPU that has VNNI only with AVX-512. It swaps in that
//! encoding of the same instruction, and hides the AVX-512 path.

use std::arch::asm;
#[cfg(not(evex_vnni))]
use std::arch::x86_64::_mm256_dpbusd_avx_epi32 as dpbusd;
#[cfg(evex_vnni)]
use std::arch::x86_64::_mm256_dpbusd_epi32 as dpbusd;
use std::arch::x86_64::*;

use bytemuck::cast;

use super::lanes::first_lanes;
use super::{LANES, Simd, per_register};

#[derive(Clone, Copy, Debug)]
pub struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub fn detect() -> Option<Self> {
        let vnni = match cfg!(evex_vnni) {
            false => is_x86_feature_detected!("avxvnni"),
            true => is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512vl"),
        };
        let present = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        (present && (vnni || !VNNI)).then_some(Self(()))
    }

    /// Moves each lane's truth value to its sign bit.
    #[inline(always)]
    fn signs(self, which: u16) -> [__m256i; 2] {
        let shifts: [__m256i; 2] =
            cast([31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19, 18, 17, 16]);
        // SAFETY: `self` proves AVX2.
        unsafe {
            let which = _mm256_set1_epi32(which.into());
            [_mm256_sllv_epi32(which, shifts[0]), _mm256_sllv_epi32(which, shifts[1])]
        }
    }

    #[inline(always)]
    fn truth(self, low: __m256, high: __m256) -> u16 {
        // SAFETY: `self` proves AVX2.
        unsafe { (_mm256_movemask_ps(low) | _mm256_movemask_ps(high) << 8) as u16 }
    }

    /// The even or the odd lanes of a vector, as `PICK` chooses within each 128 bits.
    #[inline(always)]
    fn alternate<const PICK: i32>(self, [low, high]: [__m256; 2]) -> __m256 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let picked = _mm256_shuffle_ps::<PICK>(low, high);
            cast(_mm256_permute4x64_pd::<0b11_01_10_00>(cast(picked)))
        }
    }
}

/// Returns `sum`. Without it, the compiler reorders a chain of additions, and runs out of registers.
#[inline]
#[target_feature(enable = "avx2")]
fn in_order(mut sum: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(ymm_reg) sum, options(nomem, nostack, preserves_flags)) };
    sum
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    type V = [__m256; 2];

    const FLOAT_ROWS: usize = 6;
    // `dpbusd` takes five cycles, so it needs more sums in flight than an addition does.
    const BYTE_ROWS: usize = if VNNI { 6 } else { 4 };
    const PANELS: usize = 1;
    const UNROLLS_FLOATS: bool = true;
    // `maddubs` adds two products in 16 bits, and 2 * 255 * 64 still fits.
    const SIGNED_LIMIT: f32 = if VNNI { 127.0 } else { 64.0 };
    const SHORT_SUMS: bool = !VNNI;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma")]
        fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        #[cfg_attr(not(evex_vnni), target_feature(enable = "avx2,fma,avxvnni"))]
        #[cfg_attr(evex_vnni, target_feature(enable = "avx2,fma,avx512vnni,avx512vl"))]
        fn with_vnni<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `detect` found these features.
        unsafe { if VNNI { with_vnni(kernel) } else { enabled(kernel) } }
    }

    per_register! { [0 1]
        fn add(a, b) { _mm256_add_ps(a, b) }
        fn sub(a, b) { _mm256_sub_ps(a, b) }
        fn mul(a, b) { _mm256_mul_ps(a, b) }
        fn div(a, b) { _mm256_div_ps(a, b) }
        fn mul_add(a, b, c) { _mm256_fmadd_ps(a, b, c) }
        fn max(a, b) { _mm256_max_ps(a, b) }
        fn min(a, b) { _mm256_min_ps(a, b) }
        fn round_to_i32(a) { _mm256_cvtps_epi32(a) }
        fn i32_to_f32(a) { _mm256_cvtepi32_ps(a) }
        fn add_i32(a, b) { _mm256_add_epi32(a, b) }
        fn and(a, b) { _mm256_and_si256(a, b) }
        fn or(a, b) { _mm256_or_si256(a, b) }
        fn xor(a, b) { _mm256_xor_si256(a, b) }
        fn shift_left(a; bits) { _mm256_sllv_epi32(a, _mm256_set1_epi32(bits)) }
        fn shift_right(a; bits) { _mm256_srlv_epi32(a, _mm256_set1_epi32(bits)) }
        fn dot_bytes(sum, unsigned, signed) {
            if VNNI {
                dpbusd(sum, unsigned, signed)
            } else {
                let pairs = _mm256_maddubs_epi16(unsigned, signed);
                _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
            }
        }
        fn dot_short(sum, unsigned, signed) {
            if VNNI {
                dpbusd(sum, unsigned, signed)
            } else {
                in_order(_mm256_add_epi16(sum, _mm256_maddubs_epi16(unsigned, signed)))
            }
        }
        fn widen(sum) { if VNNI { sum } else { _mm256_madd_epi16(sum, _mm256_set1_epi16(1)) } }
    }

    #[inline(always)]
    fn splat_i32(self, value: i32) -> Self::V {
        // SAFETY: `self` proves AVX2.
        [cast(unsafe { _mm256_set1_epi32(value) }); 2]
    }

    #[inline(always)]
    fn less(self, a: Self::V, b: Self::V) -> u16 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let low = _mm256_cmp_ps::<_CMP_LT_OQ>(a[0], b[0]);
            self.truth(low, _mm256_cmp_ps::<_CMP_LT_OQ>(a[1], b[1]))
        }
    }

    #[inline(always)]
    fn equal_i32(self, a: Self::V, b: Self::V) -> u16 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let low = _mm256_cmpeq_epi32(cast(a[0]), cast(b[0]));
            self.truth(cast(low), cast(_mm256_cmpeq_epi32(cast(a[1]), cast(b[1]))))
        }
    }

    #[inline(always)]
    fn select(self, which: u16, set: Self::V, clear: Self::V) -> Self::V {
        let [low, high] = self.signs(which);
        // SAFETY: `self` proves AVX2.
        unsafe {
            let low = _mm256_blendv_ps(clear[0], set[0], cast(low));
            [low, _mm256_blendv_ps(clear[1], set[1], cast(high))]
        }
    }

    #[inline(always)]
    fn to_bytes(self, a: Self::V) -> [u8; LANES] {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let words = _mm256_packs_epi32(cast(a[0]), cast(a[1]));
            let [low, high]: [__m128i; 2] = cast(_mm256_permute4x64_epi64::<0b11_01_10_00>(words));
            cast(_mm_packus_epi16(low, high))
        }
    }

    #[inline(always)]
    fn unzip(self, a: Self::V, b: Self::V) -> (Self::V, Self::V) {
        const EVEN: i32 = 0b10_00_10_00;
        const ODD: i32 = 0b11_01_11_01;
        (
            [self.alternate::<EVEN>(a), self.alternate::<EVEN>(b)],
            [self.alternate::<ODD>(a), self.alternate::<ODD>(b)],
        )
    }

    /// Only the first register counts. Each of its halves has a part of the four totals.
    #[inline(always)]
    fn gather_short(self, sums: [Self::V; 4]) -> Self::V {
        let mut wide = [cast(self.zero()[0]); 4];
        // SAFETY: `self` proves AVX2.
        unsafe {
            for i in 0..4 {
                let [low, high] = cast(self.widen(sums[i]));
                wide[i] = _mm256_add_epi32(low, high);
            }
            let [a, b, c, d] = wide;
            [cast(_mm256_hadd_epi32(_mm256_hadd_epi32(a, b), _mm256_hadd_epi32(c, d))); 2]
        }
    }

    #[inline(always)]
    fn total_short(self, [[a, _], [b, _], [c, _], [d, _]]: [Self::V; 4]) -> Self::V {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let kept = [_mm256_blend_ps::<0xf0>(a, b), _mm256_blend_ps::<0xf0>(c, d)];
            self.add_i32(
                kept,
                [_mm256_permute2f128_ps::<0x21>(a, b), _mm256_permute2f128_ps::<0x21>(c, d)],
            )
        }
    }

    /// Four squares of eight, in three rounds of shuffles each.
    #[inline(always)]
    fn transpose(self, rows: [Self::V; LANES]) -> [Self::V; LANES] {
        let mut out = rows;
        for (down, across) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            let mut square = [rows[0][0]; 8];
            // SAFETY: `self` proves AVX2.
            unsafe {
                for i in 0..4 {
                    let (a, b) = (rows[8 * down + i][across], rows[8 * down + i + 4][across]);
                    square[i] = _mm256_permute2f128_ps::<0x20>(a, b);
                    square[i + 4] = _mm256_permute2f128_ps::<0x31>(a, b);
                }
                for first in [0, 4] {
                    let [mut a, mut b, mut c, mut d] = square.as_chunks().0[first / 4];
                    for _ in 0..2 {
                        (a, b, c, d) = (
                            _mm256_unpacklo_ps(a, c),
                            _mm256_unpackhi_ps(a, c),
                            _mm256_unpacklo_ps(b, d),
                            _mm256_unpackhi_ps(b, d),
                        );
                    }
                    for (i, column) in [a, b, c, d].into_iter().enumerate() {
                        out[8 * across + first + i][down] = column;
                    }
                }
            }
        }
        out
    }

    #[inline(always)]
    fn load_partial(self, values: &[f32]) -> Self::V {
        let [low, high] = self.signs(first_lanes(values.len()));
        let start = values.as_ptr();
        // SAFETY: `self` proves AVX2, and lanes past the slice are masked, so never read.
        unsafe { [_mm256_maskload_ps(start, low), _mm256_maskload_ps(start.wrapping_add(8), high)] }
    }
}
