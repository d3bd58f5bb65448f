//! Plain Rust, for any CPU. The compiler vectorises what the target's baseline allows.

use std::array::from_fn;

use bytemuck::cast;

use super::{LANES, Simd, per_register};

#[derive(Clone, Copy, Debug)]
pub struct Scalar;

/// Four lanes, which most targets hold in one register.
type Quad = [f32; 4];

#[inline(always)]
fn zip<T: Copy>(a: [T; 4], b: [T; 4], op: impl Fn(T, T) -> T) -> [T; 4] {
    [op(a[0], b[0]), op(a[1], b[1]), op(a[2], b[2]), op(a[3], b[3])]
}

#[inline(always)]
fn truth<T: Copy>(a: [T; LANES], b: [T; LANES], test: impl Fn(T, T) -> bool) -> u16 {
    (0..LANES).fold(0, |bits, lane| bits | u16::from(test(a[lane], b[lane])) << lane)
}

/// Adding this leaves a small float's nearest integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;

impl Simd for Scalar {
    type V = [Quad; 4];

    const FLOAT_ROWS: usize = 2;
    const BYTE_ROWS: usize = 2;
    const PANELS: usize = 1;

    #[inline(always)]
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    per_register! { [0 1 2 3]
        fn add(a, b) { zip::<f32>(a, b, |a, b| a + b) }
        fn sub(a, b) { zip::<f32>(a, b, |a, b| a - b) }
        fn mul(a, b) { zip::<f32>(a, b, |a, b| a * b) }
        fn div(a, b) { zip::<f32>(a, b, |a, b| a / b) }
        fn max(a, b) { zip::<f32>(a, b, |a, b| if a > b { a } else { b }) }
        fn min(a, b) { zip::<f32>(a, b, |a, b| if a < b { a } else { b }) }
        fn round_to_i32(a) {
            Quad::map(a, |a| (a + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()))
        }
        fn i32_to_f32(a) { <[i32; 4]>::map(a, |a| a as f32) }
        fn add_i32(a, b) { zip(a, b, i32::wrapping_add) }
        fn and(a, b) { zip::<u32>(a, b, |a, b| a & b) }
        fn or(a, b) { zip::<u32>(a, b, |a, b| a | b) }
        fn xor(a, b) { zip::<u32>(a, b, |a, b| a ^ b) }
        fn shift_left(a; bits) { <[u32; 4]>::map(a, |a| a << bits) }
        fn shift_right(a; bits) { <[u32; 4]>::map(a, |a| a >> bits) }
    }

    /// Not fused: without the instruction, fusing is a slow library call.
    #[inline(always)]
    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V {
        self.add(self.mul(a, b), c)
    }

    #[inline(always)]
    fn dot_bytes(self, sum: Self::V, unsigned: Self::V, signed: Self::V) -> Self::V {
        let (unsigned, signed): ([u16; 32], [i16; 32]) = (cast(unsigned), cast(signed));
        let even: [i16; 32] = from_fn(|i| (unsigned[i] & 255) as i16 * (signed[i] << 8 >> 8));
        let odd: [i16; 32] = from_fn(|i| (unsigned[i] >> 8) as i16 * (signed[i] >> 8));
        let (even, odd): ([i32; LANES], [i32; LANES]) = (cast(even), cast(odd));
        let halves = |pair: i32| (pair << 16 >> 16) + (pair >> 16);
        self.add_i32(sum, cast::<[i32; LANES], _>(from_fn(|i| halves(even[i]) + halves(odd[i]))))
    }

    #[inline(always)]
    fn splat_i32(self, value: i32) -> Self::V {
        cast([value; LANES])
    }

    #[inline(always)]
    fn less(self, a: Self::V, b: Self::V) -> u16 {
        truth::<f32>(cast(a), cast(b), |a, b| a < b)
    }

    #[inline(always)]
    fn equal_i32(self, a: Self::V, b: Self::V) -> u16 {
        truth::<i32>(cast(a), cast(b), |a, b| a == b)
    }

    #[inline(always)]
    fn select(self, which: u16, set: Self::V, clear: Self::V) -> Self::V {
        let (set, clear): ([u32; LANES], [u32; LANES]) = (cast(set), cast(clear));
        cast::<[u32; LANES], _>(from_fn(|i| if which >> i & 1 == 1 { set[i] } else { clear[i] }))
    }

    #[inline(always)]
    fn to_bytes(self, a: Self::V) -> [u8; LANES] {
        cast::<_, [i32; LANES]>(a).map(|lane| lane as u8)
    }

    #[inline(always)]
    fn unzip(self, a: Self::V, b: Self::V) -> (Self::V, Self::V) {
        let both: [u32; 2 * LANES] = cast([a, b]);
        let even: [u32; LANES] = from_fn(|i| both[2 * i]);
        let odd: [u32; LANES] = from_fn(|i| both[2 * i + 1]);
        (cast(even), cast(odd))
    }
}
