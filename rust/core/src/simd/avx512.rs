//! AVX-512 with VNNI: one register a vector.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::lanes::first_lanes;
use super::{LANES, Simd, per_register};

#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let present = super::avx2::Avx2::<false>::detect().is_some()
            && is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vnni");
        present.then_some(Self(()))
    }
}

impl Simd for Avx512 {
    type V = [__m512; 1];

    const FLOAT_ROWS: usize = 8;
    const BYTE_ROWS: usize = 8;
    const PANELS: usize = 3;
    const MANY_REGISTERS: bool = true;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `detect` found these features.
        unsafe { enabled(kernel) }
    }

    per_register! { [0]
        fn add(a, b) { _mm512_add_ps(a, b) }
        fn sub(a, b) { _mm512_sub_ps(a, b) }
        fn mul(a, b) { _mm512_mul_ps(a, b) }
        fn div(a, b) { _mm512_div_ps(a, b) }
        fn mul_add(a, b, c) { _mm512_fmadd_ps(a, b, c) }
        fn max(a, b) { _mm512_max_ps(a, b) }
        fn min(a, b) { _mm512_min_ps(a, b) }
        fn round_to_i32(a) { _mm512_cvtps_epi32(a) }
        fn i32_to_f32(a) { _mm512_cvtepi32_ps(a) }
        fn add_i32(a, b) { _mm512_add_epi32(a, b) }
        fn and(a, b) { _mm512_and_si512(a, b) }
        fn or(a, b) { _mm512_or_si512(a, b) }
        fn xor(a, b) { _mm512_xor_si512(a, b) }
        fn shift_left(a; bits) { _mm512_sllv_epi32(a, _mm512_set1_epi32(bits)) }
        fn shift_right(a; bits) { _mm512_srlv_epi32(a, _mm512_set1_epi32(bits)) }
        fn dot_bytes(sum, unsigned, signed) { _mm512_dpbusd_epi32(sum, unsigned, signed) }
    }

    #[inline(always)]
    fn splat_i32(self, value: i32) -> Self::V {
        // SAFETY: `self` proves AVX-512.
        cast(unsafe { _mm512_set1_epi32(value) })
    }

    #[inline(always)]
    fn less(self, [a]: Self::V, [b]: Self::V) -> u16 {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b) }
    }

    #[inline(always)]
    fn equal_i32(self, a: Self::V, b: Self::V) -> u16 {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_cmpeq_epi32_mask(cast(a), cast(b)) }
    }

    #[inline(always)]
    fn select(self, which: u16, [set]: Self::V, [clear]: Self::V) -> Self::V {
        // SAFETY: `self` proves AVX-512.
        [unsafe { _mm512_mask_blend_ps(which, clear, set) }]
    }

    #[inline(always)]
    fn to_bytes(self, a: Self::V) -> [u8; LANES] {
        // SAFETY: `self` proves AVX-512.
        cast(unsafe { _mm512_cvtepi32_epi8(cast(a)) })
    }

    #[inline(always)]
    fn unzip(self, [a]: Self::V, [b]: Self::V) -> (Self::V, Self::V) {
        let even = cast([0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]);
        let odd = cast([1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31]);
        // SAFETY: `self` proves AVX-512.
        unsafe { ([_mm512_permutex2var_ps(a, even, b)], [_mm512_permutex2var_ps(a, odd, b)]) }
    }

    #[inline(always)]
    fn load_partial(self, values: &[f32]) -> Self::V {
        // SAFETY: `self` proves AVX-512, and lanes past the slice are masked, so never read.
        [unsafe { _mm512_maskz_loadu_ps(first_lanes(values.len()), values.as_ptr()) }]
    }
}
