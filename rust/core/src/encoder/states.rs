//! The token states of a block of texts, and the layer norm over them.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::aligned::Aligned;
use crate::simd::lanes::transpose;
use crate::simd::path::kernel;
use crate::simd::{LANES, Simd};

pub type Lanes = [f32; LANES];

/// Kernels work on up to this many channels or keys at once, and may run past the last.
pub const TILE: usize = 12;

/// Runs `$body` as a kernel for each group of `$panels` panels, with `$first` its first panel and
/// the constant `$P` its size. With registers for `$most` panels, one broadcast serves them all.
macro_rules! in_groups {
    ($s:ident: $S:ty, $panels:expr, $most:expr, |$first:ident, $P:ident| $body:expr) => {{
        let (panels, mut $first): (usize, usize) = ($panels, 0);
        while $first < panels {
            let left = panels - $first;
            let size = if <$S>::MANY_REGISTERS { left.div_ceil(left.div_ceil($most)) } else { 1 };
            in_groups!(@sizes $s, $S, size, $most, $P, $body, 1 2 3 4);
            $first += size;
        }
    }};
    (@sizes $s:ident, $S:ty, $size:ident, $most:expr, $P:ident, $body:expr, $($n:literal)+) => {
        $(if const { $n == 1 || (<$S>::MANY_REGISTERS && $n <= $most) } && $size == $n {
            const $P: usize = $n;
            $crate::simd::path::kernel!($s, $body);
        })+
    };
}
pub(super) use in_groups;

/// A row for each channel, and a column for each token. Sixteen tokens are a panel.
///
/// Past the last token lies a spare panel, and past the last channel [`TILE`] spare rows. What
/// they hold means nothing, and never reaches a token's lane.
#[derive(Default)]
pub struct States {
    values: Aligned<f32>,
    pub channels: usize,
    pub tokens: usize,
    /// The vectors from one row to the next.
    pub pitch: usize,
}

impl States {
    /// Takes a new shape, after which the values are arbitrary.
    pub fn reshape(&mut self, channels: usize, tokens: usize) -> &mut Self {
        // An odd pitch spreads a panel over all the sets of the cache.
        let pitch = (tokens.div_ceil(LANES) + 1) | 1;
        self.values.scratch((channels + TILE) * pitch * LANES);
        (self.channels, self.tokens, self.pitch) = (channels, tokens, pitch);
        self
    }

    #[inline(always)]
    pub fn panels(&self) -> usize {
        self.tokens.div_ceil(LANES)
    }

    /// The floats from one row to the next.
    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.pitch * LANES
    }

    #[inline(always)]
    pub fn floats(&self) -> &[f32] {
        &self.values
    }

    #[inline(always)]
    pub fn floats_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }

    #[inline(always)]
    pub fn vectors(&self) -> &[Lanes] {
        cast_slice(&self.values)
    }

    #[inline(always)]
    pub fn vectors_mut(&mut self) -> &mut [Lanes] {
        cast_slice_mut(&mut self.values)
    }

    /// One channel of every token.
    pub fn row(&self, channel: usize) -> &[f32] {
        &self.values[channel * self.stride()..][..self.tokens]
    }

    /// Sets each token to the sum of the vectors that `parts` gives for it. Short ones end in zeros.
    pub fn fill<'a, S: Simd>(&mut self, s: S, parts: impl Fn(usize) -> [&'a [f32]; 2]) {
        let (channels, tokens, pitch) = (self.channels, self.tokens, self.pitch);
        for panel in 0..self.panels() {
            let parts: [_; LANES] =
                std::array::from_fn(|lane| parts((panel * LANES + lane).min(tokens - 1)));
            let vectors = self.vectors_mut();
            kernel!(s, {
                for first in (0..channels).step_by(LANES) {
                    let mut square = [s.zero(); LANES];
                    for lane in 0..LANES {
                        let [a, b] = parts[lane];
                        let (a, b) = (a.get(first..).unwrap_or(&[]), b.get(first..).unwrap_or(&[]));
                        square[lane] = s.add(s.load_partial(a), s.load_partial(b));
                    }
                    let square = transpose(s, square);
                    for i in 0..LANES.min(channels - first) {
                        s.store(square[i], &mut vectors[(first + i) * pitch + panel]);
                    }
                }
            })
        }
    }

    /// Overwrites `out` with the mean of `count` tokens from `first` on, summed in order.
    pub fn mean(&self, first: usize, count: usize, out: &mut [f32]) {
        let stride = self.stride();
        for (tile, out) in out[..self.channels].chunks_mut(TILE).enumerate() {
            let rows: [_; TILE] = std::array::from_fn(|r| {
                &self.values[(tile * TILE + r) * stride + first..][..count]
            });
            let mut sums = [0.0; TILE];
            for token in 0..count {
                for r in 0..TILE {
                    sums[r] += rows[r][token];
                }
            }
            out.iter_mut().zip(sums).for_each(|(out, sum)| *out = sum / count as f32);
        }
    }
}

/// A layer norm.
pub struct Norm {
    /// One for each channel.
    pub weight: Vec<f32>,
    /// One for each channel.
    pub bias: Vec<f32>,
    /// Added to the variance.
    pub epsilon: f32,
}

impl Norm {
    pub(super) fn apply<S: Simd>(&self, s: S, states: &mut States) {
        let (channels, pitch) = (states.channels, states.pitch);
        in_groups!(s: S, states.panels(), 2, |first, P| {
            self.panels::<S, P>(s, &mut states.vectors_mut()[first..], pitch, channels)
        });
    }

    #[inline(always)]
    fn panels<S: Simd, const P: usize>(
        &self,
        s: S,
        vectors: &mut [Lanes],
        pitch: usize,
        channels: usize,
    ) {
        let means = average::<S, P, false>(s, vectors, pitch, channels, [s.zero(); P]);
        let mut inverses = average::<S, P, true>(s, vectors, pitch, channels, means);
        for inverse in &mut inverses {
            *inverse = s.load(&s.to_array(*inverse).map(|v| 1.0 / (v + self.epsilon).sqrt()));
        }
        for ((row, &weight), &bias) in
            vectors.chunks_exact_mut(pitch).zip(&self.weight).zip(&self.bias)
        {
            for p in 0..P {
                let unit = s.mul(s.sub(s.load(&row[p]), means[p]), inverses[p]);
                s.store(s.mul_add(unit, s.splat(weight), s.splat(bias)), &mut row[p]);
            }
        }
    }
}

/// The mean over the channels of each of `P` panels, or of their `SQUARED` distances from `centres`.
#[inline(always)]
fn average<S: Simd, const P: usize, const SQUARED: bool>(
    s: S,
    vectors: &[Lanes],
    pitch: usize,
    channels: usize,
    centres: [S::V; P],
) -> [S::V; P] {
    let (mut even, mut odd) = ([s.zero(); P], [s.zero(); P]);
    macro_rules! add {
        ($sums:ident, $row:expr) => {
            let row = &$row[..P];
            for p in 0..P {
                let (value, sum) = (s.load(&row[p]), $sums[p]);
                let off = s.sub(value, centres[p]);
                $sums[p] = if SQUARED { s.mul_add(off, off, sum) } else { s.add(sum, value) };
            }
        };
    }
    for rows in vectors[..channels / 2 * 2 * pitch].chunks_exact(2 * pitch) {
        add!(even, rows);
        add!(odd, rows[pitch..]);
    }
    if channels % 2 == 1 {
        add!(even, vectors[(channels - 1) * pitch..]);
    }
    for p in 0..P {
        even[p] = s.div(s.add(even[p], odd[p]), s.splat(channels as f32));
    }
    even
}
