//! A vector of sixteen 32-bit lanes on every instruction set, so each kernel is written once.
//!
//! Narrower hardware holds a vector in two or four registers. Sums therefore run in the same
//! order everywhere.

#[cfg(target_arch = "x86_64")]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
pub mod avx512;
pub mod lanes;
#[cfg(target_arch = "aarch64")]
pub mod neon;
pub mod path;
pub mod scalar;

use bytemuck::Pod;
use lanes::{Fold, unzip_all};

pub const LANES: usize = 16;
pub const BYTES: usize = 64;

/// Proof that the CPU has an instruction set, and that set's operations.
///
/// Lanes are `f32` unless a name says otherwise. A `u16` holds one truth value per lane.
pub trait Simd: Copy + Send + Sync {
    type V: Pod;

    /// The shape of a register tile: rows of floats or bytes, by panels of sixteen columns.
    const FLOAT_ROWS: usize;
    const BYTE_ROWS: usize;
    const PANELS: usize;
    /// Whether there are registers for sixteen running sums.
    const MANY_REGISTERS: bool = false;
    /// Whether a tile of floats is so small that its loop's own instructions slow it.
    const UNROLLS_FLOATS: bool = false;
    /// The largest signed byte for which `dot_bytes` cannot saturate.
    const SIGNED_LIMIT: f32 = 127.0;
    /// Whether `dot_short` keeps sums of 16 bits, and is quicker than `dot_bytes` for it.
    const SHORT_SUMS: bool = false;
    /// What `dot_bytes` subtracts from each unsigned byte.
    const UNSIGNED_BIAS: i32 = 0;

    /// Runs `kernel` with the instruction set enabled. All that it calls with vectors must be
    /// `#[inline(always)]`, or each operation becomes a function call.
    fn enter<R>(self, kernel: impl FnOnce() -> R) -> R;

    fn splat_i32(self, value: i32) -> Self::V;
    fn add(self, a: Self::V, b: Self::V) -> Self::V;
    fn sub(self, a: Self::V, b: Self::V) -> Self::V;
    fn mul(self, a: Self::V, b: Self::V) -> Self::V;
    fn div(self, a: Self::V, b: Self::V) -> Self::V;
    /// `a * b + c`.
    fn mul_add(self, a: Self::V, b: Self::V, c: Self::V) -> Self::V;
    /// Gives `b` where `a` is NaN.
    fn max(self, a: Self::V, b: Self::V) -> Self::V;
    fn min(self, a: Self::V, b: Self::V) -> Self::V;
    fn round_to_i32(self, a: Self::V) -> Self::V;
    fn i32_to_f32(self, a: Self::V) -> Self::V;
    fn add_i32(self, a: Self::V, b: Self::V) -> Self::V;
    fn and(self, a: Self::V, b: Self::V) -> Self::V;
    fn or(self, a: Self::V, b: Self::V) -> Self::V;
    fn xor(self, a: Self::V, b: Self::V) -> Self::V;
    fn shift_left(self, a: Self::V, bits: i32) -> Self::V;
    /// Shifts zeros in.
    fn shift_right(self, a: Self::V, bits: i32) -> Self::V;
    /// Adds to each `i32` of `sum` the four products of its lane's bytes.
    fn dot_bytes(self, sum: Self::V, unsigned: Self::V, signed: Self::V) -> Self::V;
    /// False where either is NaN.
    fn less(self, a: Self::V, b: Self::V) -> u16;
    fn equal_i32(self, a: Self::V, b: Self::V) -> u16;
    fn select(self, which: u16, set: Self::V, clear: Self::V) -> Self::V;
    /// Narrows `i32` lanes that lie in `0..=255`.
    fn to_bytes(self, a: Self::V) -> [u8; LANES];
    /// The even lanes of `a` then `b`, and their odd lanes.
    fn unzip(self, a: Self::V, b: Self::V) -> (Self::V, Self::V);

    /// As `dot_bytes`. With `SHORT_SUMS`, a lane is two wrapping `i16`, of two products each.
    #[inline(always)]
    fn dot_short(self, sum: Self::V, unsigned: Self::V, signed: Self::V) -> Self::V {
        self.dot_bytes(sum, unsigned, signed)
    }

    /// Turns what `dot_short` summed into `i32` lanes.
    #[inline(always)]
    fn widen(self, sum: Self::V) -> Self::V {
        sum
    }

    /// The first half of adding up the lanes of what `dot_short` summed, for four vectors.
    #[inline(always)]
    fn gather_short(self, sums: [Self::V; 4]) -> Self::V {
        Fold::SumI32.four(self, sums)
    }

    /// The second half: a lane for each of the sixteen vectors.
    #[inline(always)]
    fn total_short(self, gathered: [Self::V; 4]) -> Self::V {
        Fold::SumI32.four(self, gathered)
    }

    #[inline(always)]
    fn transpose(self, rows: [Self::V; LANES]) -> [Self::V; LANES] {
        unzip_all(self, unzip_all(self, unzip_all(self, unzip_all(self, rows))))
    }

    /// Loads up to sixteen floats, and fills the other lanes with zero.
    #[inline(always)]
    fn load_partial(self, values: &[f32]) -> Self::V {
        let mut padded = [0.0; LANES];
        for lane in 0..LANES {
            padded[lane] = values.get(lane).copied().unwrap_or(0.0);
        }
        self.load(&padded)
    }

    /// Loads the first 64 bytes of `values`.
    #[inline(always)]
    fn load<T: Pod>(self, values: &[T]) -> Self::V {
        bytemuck::pod_read_unaligned(&bytemuck::cast_slice::<T, u8>(values)[..BYTES])
    }

    /// Loads the 64 bytes from `values[start]` on.
    ///
    /// # Safety
    /// They must lie within `values`.
    #[inline(always)]
    unsafe fn load_unchecked<T: Pod>(self, values: &[T], start: usize) -> Self::V {
        debug_assert!(size_of_val(&values[start..]) >= BYTES);
        // SAFETY: the caller keeps the read in bounds, and any bytes are a valid `Pod`.
        unsafe { values.as_ptr().add(start).cast::<Self::V>().read_unaligned() }
    }

    /// Overwrites the first 64 bytes of `out`.
    #[inline(always)]
    fn store<T: Pod>(self, a: Self::V, out: &mut [T]) {
        bytemuck::cast_slice_mut::<T, u8>(out)[..BYTES].copy_from_slice(bytemuck::bytes_of(&a));
    }

    /// Overwrites the 64 bytes from `out[start]` on.
    ///
    /// # Safety
    /// They must lie within `out`.
    #[inline(always)]
    unsafe fn store_unchecked(self, a: Self::V, out: &mut [u8], start: usize) {
        debug_assert!(start + BYTES <= out.len());
        // SAFETY: the caller keeps the write in bounds.
        unsafe { out.as_mut_ptr().add(start).cast::<Self::V>().write_unaligned(a) }
    }

    #[inline(always)]
    fn to_array(self, a: Self::V) -> [f32; LANES] {
        bytemuck::cast(a)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::V {
        self.splat_i32(value.to_bits() as i32)
    }

    #[inline(always)]
    fn zero(self) -> Self::V {
        self.splat_i32(0)
    }
}

/// Defines operations that treat each register of a vector alike. A vector is an array of
/// registers, and `[0 1]` lists its indices.
macro_rules! per_register {
    ($registers:tt $(fn $name:ident($($vector:ident),+ $(; $count:ident)?) $body:block)+) => {
        $(per_register!(@one $registers $name [$($vector),+] [$($count)?] $body);)+
    };
    (@one [$($register:tt)+] $name:ident $vectors:tt [$($count:ident)?] $body:block) => {
        per_register!(@fn $name $vectors [$($count)?]
            [$(per_register!(@lane $register $vectors $body)),+]);
    };
    (@fn $name:ident [$($vector:ident),+] [$($count:ident)?] $result:expr) => {
        #[inline(always)]
        #[allow(unused_unsafe)]
        fn $name(self, $($vector: Self::V),+ $(, $count: i32)?) -> Self::V {
            // SAFETY: `self` exists only where the CPU has these instructions.
            unsafe { $result }
        }
    };
    (@lane $register:tt [$($vector:ident),+] $body:block) => {{
        $(let $vector = bytemuck::cast($vector[$register]);)+
        bytemuck::cast($body)
    }};
}
use per_register;

/// Asks for the cache lines of `values`, without waiting for them.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    let range = values.as_ptr_range();
    let mut line = range.start.cast::<u8>().map_addr(|address| address & !(BYTES - 1));
    while line < range.end.cast() {
        prefetch_line(line);
        line = line.wrapping_add(BYTES);
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
#[allow(unused_variables)]
pub fn prefetch_line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has this hint, and it never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: every AArch64 has this hint, and it never faults.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
