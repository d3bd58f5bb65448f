//! Self-attention within each text. Sixteen queries share a vector, so no sum crosses lanes.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use super::states::{Lanes, States, TILE};
use crate::Result;
use crate::aligned::Aligned;
use crate::error::ensure;
use crate::simd::lanes::exp2;
use crate::simd::path::kernel;
use crate::simd::{LANES, Simd};
use crate::tile::{Shape, Words, accumulate};

/// Rows of values that depend on how far a query lies after a key.
pub struct ByDistance {
    states: States,
    /// The longest text that it covers.
    reach: usize,
}

impl ByDistance {
    /// Each row of `table` has `width` values, and `buckets` picks one for each distance from
    /// `1 - n` to `n - 1`.
    pub fn new(table: &[f32], width: usize, buckets: &[u32]) -> Result<Self> {
        ensure!(
            buckets.len() % 2 == 1 && buckets.iter().all(|&bucket| (bucket as usize) < width),
            "the relative positions do not match their table"
        );
        let mut states = States::default();
        let stride = states.reshape(table.len() / width, LANES + buckets.len()).stride();
        for (row, out) in table.chunks_exact(width).zip(states.floats_mut().chunks_mut(stride)) {
            out[LANES..].iter_mut().zip(buckets).for_each(|(out, &i)| *out = row[i as usize]);
        }
        Ok(Self { states, reach: buckets.len().div_ceil(2) })
    }

    fn fits(&self, rows: usize, tokens: usize) -> bool {
        self.states.channels == rows && self.reach >= tokens
    }

    /// The rows from `row` on, from the distance of `query` after `key`. A key may lie a little
    /// past the end of the text.
    #[inline(always)]
    fn at(&self, row: usize, query: usize, key: usize) -> &[f32] {
        &self.states.floats()[row * self.states.stride() + LANES + self.reach - 1 + query - key..]
    }
}

/// How a layer's attention depends on the distance between two tokens.
pub enum Relative {
    /// Not at all.
    None,
    /// MPNet's bias on the scores, with a row for each head.
    Bias(ByDistance),
    /// DeBERTa's keys and queries of distances, with a row for each channel.
    Disentangled {
        /// They meet the tokens' queries.
        keys: ByDistance,
        /// They meet the tokens' keys.
        queries: ByDistance,
    },
}

impl Relative {
    pub(super) fn fits(&self, dim: usize, heads: usize, tokens: usize) -> bool {
        match self {
            Self::None => true,
            Self::Bias(bias) => bias.fits(heads, tokens),
            Self::Disentangled { keys, queries } => {
                keys.fits(dim, tokens) && queries.fits(dim, tokens)
            }
        }
    }
}

/// Writes the attention of each of `texts` to `out`. The channels of `joined` are the queries, the
/// keys and the values.
pub fn attend<S: Simd>(
    s: S,
    joined: &States,
    heads: usize,
    relative: &Relative,
    texts: &[Range<usize>],
    scores: &mut Aligned<f32>,
    out: &mut States,
) {
    let scores = scores.scratch((joined.tokens + TILE) * LANES).as_chunks_mut().0;
    let (dim, stride) = (out.channels, joined.stride());
    let width = dim / heads;
    for head in 0..heads {
        // In order, because a text's last vector runs over into the texts after it.
        for text in texts {
            let start = head * width * stride + text.start;
            let [queries, keys, values] =
                [0, 1, 2].map(|part| &joined.floats()[part * dim * stride + start..]);
            let head = Head { keys, values, stride, width, head, tokens: text.len() };
            for query in (0..text.len()).step_by(LANES) {
                let out = &mut out.floats_mut()[start + query..];
                kernel!(s, head.score(s, &queries[query..], query, relative, scores));
                kernel!(s, head.mix(s, scores, out));
            }
        }
    }
}

/// One head of one text.
struct Head<'a> {
    keys: &'a [f32],
    values: &'a [f32],
    stride: usize,
    width: usize,
    head: usize,
    tokens: usize,
}

const ROWS: usize = 8;

#[inline(always)]
fn height<S: Simd>() -> usize {
    if S::MANY_REGISTERS { ROWS } else { 4.min(S::FLOAT_ROWS) }
}

impl Head<'_> {
    /// Scores sixteen `queries`, the first of which is token `query`, against each key. The scores
    /// are in units of ln 2.
    #[inline(always)]
    fn score<S: Simd>(
        &self,
        s: S,
        queries: &[f32],
        query: usize,
        relative: &Relative,
        scores: &mut [Lanes],
    ) {
        let (height, stride, steps) = (height::<S>(), self.stride, self.width);
        let terms = if matches!(relative, Relative::Disentangled { .. }) { 3 } else { 1 };
        let scale = s.splat(LOG2_E / ((terms * steps) as f32).sqrt());
        let queries = &queries[..(steps - 1) * stride + LANES];
        for key in (0..self.tokens).step_by(height) {
            let keys = &self.keys[key..][..(steps - 1) * stride + height];
            // SAFETY: `keys` was cut to hold `height` floats of each of `steps` rows.
            let key_of = |r: usize, step: usize| unsafe { *keys.get_unchecked(step * stride + r) };
            let mut sums: [[S::V; 1]; ROWS] = accumulate(
                s,
                Shape { words: Words::Floats, height, steps },
                #[inline(always)]
                |r, step| key_of(r, step).to_bits(),
                // SAFETY: `queries` was cut to hold a vector of each of `steps` rows.
                #[inline(always)]
                |_, step| unsafe { s.load_unchecked(queries, step * stride) },
                |_| (),
            );
            // The tile's last key is at the least distance, and the others follow it.
            let last = height - 1;
            if let Relative::Disentangled { keys: far_keys, queries: far_queries } = relative {
                for step in 0..steps {
                    let (row, near) = (self.head * steps + step, s.load(&queries[step * stride..]));
                    let far_keys = &far_keys.at(row, query, key + last)[..last + LANES];
                    let far_queries = &far_queries.at(row, query, key + last)[..last + LANES];
                    for r in 0..height {
                        let sum = s.mul_add(near, s.load(&far_keys[last - r..]), sums[r][0]);
                        let far = s.load(&far_queries[last - r..]);
                        sums[r][0] = s.mul_add(s.splat(key_of(r, step)), far, sum);
                    }
                }
            }
            let scores = &mut scores[key..][..height];
            for r in 0..height {
                let mut score = s.mul(sums[r][0], scale);
                if let Relative::Bias(bias) = relative {
                    let bias = s.load(bias.at(self.head, query, key + r));
                    score = s.mul_add(bias, s.splat(LOG2_E), score);
                }
                s.store(score, &mut scores[r]);
            }
        }
    }

    /// Averages the values by the softmax of `scores`.
    #[inline(always)]
    fn mix<S: Simd>(&self, s: S, scores: &mut [Lanes], out: &mut [f32]) {
        let (height, stride, steps) = (height::<S>(), self.stride, self.tokens);
        let scores = &mut scores[..steps];
        let mut peaks = [s.load(&scores[steps - 1]); 2];
        for [even, odd] in scores.as_chunks().0 {
            peaks = [s.max(peaks[0], s.load(even)), s.max(peaks[1], s.load(odd))];
        }
        let (peak, mut total) = (s.max(peaks[0], peaks[1]), s.zero());
        for score in scores.iter_mut() {
            let weight = exp2(s, s.sub(s.load(score), peak));
            total = s.add(total, weight);
            s.store(weight, score);
        }
        let share = s.div(s.splat(1.0), total);
        for top in (0..self.width).step_by(height) {
            let values = &self.values[top * stride..][..(height - 1) * stride + steps];
            let sums: [[S::V; 1]; ROWS] = accumulate(
                s,
                Shape { words: Words::Floats, height, steps },
                // SAFETY: `values` was cut to hold `steps` floats of each of `height` rows.
                #[inline(always)]
                |r, step| unsafe { values.get_unchecked(r * stride + step).to_bits() },
                // SAFETY: `scores` was cut to `steps` vectors.
                #[inline(always)]
                |_, step| unsafe { s.load_unchecked(scores, step) },
                |_| (),
            );
            // Rows past this head's are the next head's, which overwrites them, or spare ones.
            for r in 0..height {
                s.store(s.mul(sums[r][0], share), &mut out[(top + r) * stride..]);
            }
        }
    }
}
