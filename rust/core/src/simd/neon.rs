//! NEON with the dot-product extension: four registers a vector.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use bytemuck::cast;

use super::{LANES, Simd, per_register};

#[derive(Clone, Copy, Debug)]
pub struct Neon(());

const LANE_BITS: [[u32; 4]; 4] =
    [[1, 2, 4, 8], [16, 32, 64, 128], [256, 512, 1024, 2048], [4096, 8192, 16384, 32768]];

impl Neon {
    pub fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }

    #[inline(always)]
    fn truth(self, lanes: [uint32x4_t; 4]) -> u16 {
        let bits: [uint32x4_t; 4] = cast(self.and(cast(lanes), cast(LANE_BITS)));
        // SAFETY: `self` proves NEON.
        unsafe {
            vaddvq_u32(vorrq_u32(vorrq_u32(bits[0], bits[1]), vorrq_u32(bits[2], bits[3]))) as u16
        }
    }
}

/// The intrinsic for `sdot` is not in stable Rust.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sum: int32x4_t, a: uint8x16_t, b: uint8x16_t) -> int32x4_t {
    // SAFETY: the instruction is enabled here, and touches only these registers.
    unsafe {
        asm!(
            "sdot {sum:v}.4s, {a:v}.16b, {b:v}.16b",
            sum = inout(vreg) sum, a = in(vreg) a, b = in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}

impl Simd for Neon {
    type V = [float32x4_t; 4];

    const FLOAT_ROWS: usize = 5;
    const BYTE_ROWS: usize = 4;
    const PANELS: usize = 1;
    // `sdot` takes signed bytes on both sides.
    const UNSIGNED_BIAS: i32 = 128;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "dotprod")]
        fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `detect` found this feature.
        unsafe { enabled(kernel) }
    }

    per_register! { [0 1 2 3]
        fn add(a, b) { vaddq_f32(a, b) }
        fn sub(a, b) { vsubq_f32(a, b) }
        fn mul(a, b) { vmulq_f32(a, b) }
        fn div(a, b) { vdivq_f32(a, b) }
        fn mul_add(a, b, c) { vfmaq_f32(c, a, b) }
        fn max(a, b) { vmaxnmq_f32(a, b) }
        fn min(a, b) { vminnmq_f32(a, b) }
        fn round_to_i32(a) { vcvtnq_s32_f32(a) }
        fn i32_to_f32(a) { vcvtq_f32_s32(a) }
        fn add_i32(a, b) { vaddq_s32(a, b) }
        fn and(a, b) { vandq_u32(a, b) }
        fn or(a, b) { vorrq_u32(a, b) }
        fn xor(a, b) { veorq_u32(a, b) }
        fn shift_left(a; bits) { vshlq_u32(a, vdupq_n_s32(bits)) }
        fn shift_right(a; bits) { vshlq_u32(a, vdupq_n_s32(-bits)) }
        fn dot_bytes(sum, unsigned, signed) { sdot(sum, veorq_u8(unsigned, vdupq_n_u8(128)), signed) }
    }

    #[inline(always)]
    fn splat_i32(self, value: i32) -> Self::V {
        // SAFETY: `self` proves NEON.
        [cast(unsafe { vdupq_n_s32(value) }); 4]
    }

    #[inline(always)]
    fn less(self, a: Self::V, b: Self::V) -> u16 {
        let mut lanes: [uint32x4_t; 4] = cast(self.zero());
        for i in 0..4 {
            // SAFETY: `self` proves NEON.
            lanes[i] = unsafe { vcltq_f32(a[i], b[i]) };
        }
        self.truth(lanes)
    }

    #[inline(always)]
    fn equal_i32(self, a: Self::V, b: Self::V) -> u16 {
        let mut lanes: [uint32x4_t; 4] = cast(self.zero());
        for i in 0..4 {
            // SAFETY: `self` proves NEON.
            lanes[i] = unsafe { vceqq_u32(cast(a[i]), cast(b[i])) };
        }
        self.truth(lanes)
    }

    #[inline(always)]
    fn select(self, which: u16, set: Self::V, mut clear: Self::V) -> Self::V {
        for i in 0..4 {
            // SAFETY: `self` proves NEON.
            clear[i] = unsafe {
                let lanes = vtstq_u32(vdupq_n_u32(which.into()), cast(LANE_BITS[i]));
                vbslq_f32(lanes, set[i], clear[i])
            };
        }
        clear
    }

    #[inline(always)]
    fn to_bytes(self, a: Self::V) -> [u8; LANES] {
        let [a, b, c, d]: [uint16x8_t; 4] = cast(a);
        // SAFETY: `self` proves NEON.
        cast(unsafe { vuzp1q_u8(cast(vuzp1q_u16(a, b)), cast(vuzp1q_u16(c, d))) })
    }

    #[inline(always)]
    fn unzip(self, a: Self::V, b: Self::V) -> (Self::V, Self::V) {
        let pairs = [(a[0], a[1]), (a[2], a[3]), (b[0], b[1]), (b[2], b[3])];
        let (mut even, mut odd) = (a, a);
        for i in 0..4 {
            let (low, high) = pairs[i];
            // SAFETY: `self` proves NEON.
            (even[i], odd[i]) = unsafe { (vuzp1q_f32(low, high), vuzp2q_f32(low, high)) };
        }
        (even, odd)
    }
}
