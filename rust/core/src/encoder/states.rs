//! The token states of a block of texts, and the layer norm over them.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::aligned::Aligned;
use crate::simd::lanes::transpose;
use crate::simd::path::kernel;
use crate::simd::{LANES, Simd};

pub type Lanes = [f32; LANES];

/// Kernels work on up to this many channels or keys at once, and may run past the last.
pub const TILE: usize = 12;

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
        let (weight, bias) = (&self.weight[..channels], &self.bias[..channels]);
        for panel in 0..states.panels() {
            let vectors = &mut states.vectors_mut()[panel..];
            kernel!(s, {
                let mean = average::<S, false>(s, vectors, pitch, channels, s.zero());
                let variance = s.to_array(average::<S, true>(s, vectors, pitch, channels, mean));
                let inverse = s.load(&variance.map(|v| 1.0 / (v + self.epsilon).sqrt()));
                for c in 0..channels {
                    let vector = &mut vectors[c * pitch];
                    let unit = s.mul(s.sub(s.load(vector), mean), inverse);
                    s.store(s.mul_add(unit, s.splat(weight[c]), s.splat(bias[c])), vector);
                }
            })
        }
    }
}

/// The mean over the channels of a panel, or of its `SQUARED` distances from `centre`.
#[inline(always)]
fn average<S: Simd, const SQUARED: bool>(
    s: S,
    vectors: &[Lanes],
    pitch: usize,
    channels: usize,
    centre: S::V,
) -> S::V {
    let mut sums = [s.zero(); 4];
    macro_rules! add {
        ($sum:expr, $channel:expr) => {
            let value = s.load(&vectors[$channel * pitch]);
            let off = s.sub(value, centre);
            $sum = if SQUARED { s.mul_add(off, off, $sum) } else { s.add($sum, value) };
        };
    }
    for four in 0..channels / 4 {
        for i in 0..4 {
            add!(sums[i], (4 * four + i));
        }
    }
    for channel in channels / 4 * 4..channels {
        add!(sums[0], channel);
    }
    s.div(s.add(s.add(sums[0], sums[1]), s.add(sums[2], sums[3])), s.splat(channels as f32))
}
