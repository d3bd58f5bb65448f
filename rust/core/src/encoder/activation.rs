//! The non-linear functions, from polynomials that round alike on every CPU with FMA.

use std::f32::consts::LOG2_E;

use crate::simd::Simd;
use crate::simd::lanes::exp2;

/// What follows the first layer of a feed-forward network.
#[derive(Clone, Copy, Debug)]
pub enum Activation {
    /// x·Φ(x).
    Gelu,
    /// GELU's usual approximation by tanh.
    GeluTanh,
    /// max(x, 0).
    Relu,
    /// The hyperbolic tangent.
    Tanh,
}

// GELU is max(x, 0) − t·Φ(−t), where t = |x|. These are minimax fits, highest power first.
/// log2 Φ(−t) on [0, 6], which leaves GELU within 2e-7.
const LOG_TAIL: [f32; 7] = [
    2.503_276_3e-5,
    -6.991_545e-4,
    7.853_778e-3,
    -0.053_070_292,
    -0.459_014_06,
    -1.151_128_9,
    -0.999_999_5,
];
/// The same for the approximation by tanh, within 6e-7.
const LOG_TANH_TAIL: [f32; 8] = [
    1.192_357_45e-4,
    -8.899_161_5e-4,
    -2.421_051_8e-5,
    8.811_463e-3,
    -0.052_834_28,
    -0.458_644_7,
    -1.151_185_5,
    -0.999_998_3,
];
/// −Φ(−t) on [0, 4], which leaves GELU within 2.1e-4: far less than a step of a byte.
const ROUGH_TAIL: [f32; 7] = [
    6.375_049_7e-4,
    -9.851_067e-3,
    0.057_203_11,
    -0.139_048_81,
    0.041_619_53,
    0.391_531_35,
    -0.500_637_4,
];

impl Activation {
    /// `rough` says that the result will be rounded to a byte.
    #[inline(always)]
    pub(super) fn of<S: Simd>(self, s: S, x: S::V, rough: bool) -> S::V {
        match self {
            Self::Gelu if rough => {
                let t = size(s, x, 4.0);
                s.mul_add(polynomial(s, &ROUGH_TAIL, t), t, s.max(x, s.zero()))
            }
            Self::Gelu => gelu(s, &LOG_TAIL, x),
            Self::GeluTanh => gelu(s, &LOG_TANH_TAIL, x),
            Self::Relu => s.max(x, s.zero()),
            Self::Tanh => s.mul_add(sigmoid(s, s.add(x, x)), s.splat(2.0), s.splat(-1.0)),
        }
    }
}

#[inline(always)]
fn size<S: Simd>(s: S, x: S::V, most: f32) -> S::V {
    s.min(s.and(x, s.splat_i32(i32::MAX)), s.splat(most))
}

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(s: S, terms: &[f32; N], t: S::V) -> S::V {
    let mut sum = s.splat(terms[0]);
    for n in 1..N {
        sum = s.mul_add(sum, t, s.splat(terms[n]));
    }
    sum
}

#[inline(always)]
fn gelu<S: Simd, const N: usize>(s: S, log_tail: &[f32; N], x: S::V) -> S::V {
    let t = size(s, x, 6.0);
    s.sub(s.max(x, s.zero()), s.mul(t, exp2(s, polynomial(s, log_tail, t))))
}

#[inline(always)]
pub fn sigmoid<S: Simd>(s: S, x: S::V) -> S::V {
    let (one, small) = (s.splat(1.0), exp2(s, s.mul(size(s, x, 40.0), s.splat(-LOG2_E))));
    s.div(s.select(s.less(x, s.zero()), small, one), s.add(one, small))
}
