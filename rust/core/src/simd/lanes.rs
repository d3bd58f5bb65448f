//! Operations built from the vector trait: sums across lanes, transposing and `exp`.

use super::{LANES, Simd};

/// The truth values that select the first `count` lanes.
#[inline(always)]
pub fn first_lanes(count: usize) -> u16 {
    ((1_u32 << count.min(LANES)) - 1) as u16
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub fn set_bits(bits: impl Into<u64>) -> impl Iterator<Item = usize> {
    let mut bits = bits.into();
    std::iter::from_fn(move || {
        let position = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        position
    })
}

/// How lanes combine.
#[derive(Clone, Copy)]
pub enum Fold {
    Sum,
    SumI32,
    Max,
}

impl Fold {
    /// Combines neighbouring lanes: `a` fills the low half of the result, and `b` the high.
    #[inline(always)]
    pub fn two<S: Simd>(self, s: S, a: S::V, b: S::V) -> S::V {
        let (even, odd) = s.unzip(a, b);
        match self {
            Self::Sum => s.add(even, odd),
            Self::SumI32 => s.add_i32(even, odd),
            Self::Max => s.max(even, odd),
        }
    }

    /// Two rounds of [`Self::two`]. Applied twice over, it leaves one lane for each of sixteen
    /// vectors.
    #[inline(always)]
    pub fn four<S: Simd>(self, s: S, [a, b, c, d]: [S::V; 4]) -> S::V {
        self.two(s, self.two(s, a, b), self.two(s, c, d))
    }

    /// Combines all lanes of each vector into one lane of the result.
    #[inline(always)]
    pub fn sixteen<S: Simd>(self, s: S, vectors: &[S::V; LANES]) -> S::V {
        let mut quarters = [s.zero(); 4];
        for i in 0..4 {
            quarters[i] = self.four(s, vectors.as_chunks().0[i]);
        }
        self.four(s, quarters)
    }

    /// Combines all lanes of each vector, in the same order as [`Self::sixteen`].
    #[inline(always)]
    pub fn totals<S: Simd>(self, s: S, vectors: [S::V; 4]) -> [f32; 4] {
        let lanes = s.to_array(self.four(s, [self.four(s, vectors); 4]));
        [lanes[0], lanes[1], lanes[2], lanes[3]]
    }
}

#[inline(always)]
pub fn transpose<S: Simd>(s: S, rows: [S::V; LANES]) -> [S::V; LANES] {
    s.transpose(rows)
}

/// A quarter of a transposition.
#[inline(always)]
pub(super) fn unzip_all<S: Simd>(s: S, rows: [S::V; LANES]) -> [S::V; LANES] {
    let mut out = rows;
    for i in 0..LANES / 2 {
        (out[i], out[i + LANES / 2]) = s.unzip(rows[2 * i], rows[2 * i + 1]);
    }
    out
}

/// Keeps rounded cosines within [-1, 1].
#[inline(always)]
pub fn clamp_cosine<S: Simd>(s: S, cosine: S::V) -> S::V {
    s.min(s.max(cosine, s.splat(-1.0)), s.splat(1.0))
}

/// Two to the power `x`, for `x <= 0`. It is exact at 0, and never less than 2^-100, which keeps
/// slow subnormal numbers out of the sums.
#[inline(always)]
pub fn exp2<S: Simd>(s: S, x: S::V) -> S::V {
    // The series of 2^f: ln(2)^n / n!, from n = 7 down.
    const SERIES: [f32; 8] = {
        let mut terms = [1.0; 8];
        let mut n = 1;
        while n < 8 {
            terms[7 - n] = terms[8 - n] * std::f32::consts::LN_2 / n as f32;
            n += 1;
        }
        terms
    };
    let x = s.max(x, s.splat(-100.0));
    let whole = s.round_to_i32(x);
    let fraction = s.sub(x, s.i32_to_f32(whole));
    let mut power = s.splat(SERIES[0]);
    for n in 1..SERIES.len() {
        power = s.mul_add(power, fraction, s.splat(SERIES[n]));
    }
    s.add_i32(power, s.shift_left(whole, 23))
}
