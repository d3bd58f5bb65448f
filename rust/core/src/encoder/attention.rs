//! Self-attention within each text. Sixteen queries share a vector, so no sum crosses lanes.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use super::states::{Lanes, States, in_groups};
use crate::Result;
use crate::aligned::Aligned;
use crate::error::ensure;
use crate::simd::lanes::exp2;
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
    let scores = scores.scratch((joined.tokens + ROWS) * GROUP * LANES).as_chunks_mut().0;
    let (dim, stride) = (out.channels, joined.stride());
    let width = dim / heads;
    for head in 0..heads {
        // In order, because a text's last vector runs over into the texts after it.
        for text in texts {
            let start = head * width * stride + text.start;
            let [queries, keys, values] =
                [0, 1, 2].map(|part| &joined.floats()[part * dim * stride + start..]);
            let head = Head { keys, values, stride, width, head, tokens: text.len() };
            in_groups!(s: S, text.len().div_ceil(LANES), GROUP, |panel, P| {
                let (query, scores) = (panel * LANES, scores.as_chunks_mut::<P>().0);
                head.score(s, &queries[query..], query, relative, scores);
                head.mix(s, scores, &mut out.floats_mut()[start + query..]);
            });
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

/// The most keys or channels, and the most panels of queries, in a register tile.
const ROWS: usize = 8;
const GROUP: usize = 3;

const fn height<S: Simd>() -> usize {
    match S::FLOAT_ROWS {
        _ if S::MANY_REGISTERS => ROWS,
        4.. => 4,
        _ => 2,
    }
}

impl Head<'_> {
    /// Scores `P` panels of `queries`, the first of which is token `query`, against each key. The
    /// scores are in units of ln 2.
    #[inline(always)]
    fn score<S: Simd, const P: usize>(
        &self,
        s: S,
        queries: &[f32],
        query: usize,
        relative: &Relative,
        scores: &mut [[Lanes; P]],
    ) {
        let (height, stride, steps) = (const { height::<S>() }, self.stride, self.width);
        let terms = if matches!(relative, Relative::Disentangled { .. }) { 3 } else { 1 };
        let scale = s.splat(LOG2_E / ((terms * steps) as f32).sqrt());
        let queries = &queries[..(steps - 1) * stride + P * LANES];
        for key in (0..self.tokens).step_by(height) {
            let keys = &self.keys[key..][..(steps - 1) * stride + height];
            let sums: [[S::V; P]; ROWS] = accumulate(
                s,
                Shape { words: Words::Floats, height, steps },
                // SAFETY: `keys` was cut to hold `height` floats of each of `steps` rows.
                #[inline(always)]
                |r, step| unsafe { keys.get_unchecked(step * stride + r).to_bits() },
                // SAFETY: `queries` was cut to hold `P` vectors of each of `steps` rows.
                #[inline(always)]
                |p, step| unsafe { s.load_unchecked(queries, step * stride + p * LANES) },
                |_| (),
            );
            let scores = &mut scores[key..][..height];
            for r in 0..height {
                for p in 0..P {
                    s.store(s.mul(sums[r][p], scale), &mut scores[r][p]);
                }
            }
            if matches!(relative, Relative::None) {
                continue;
            }
            for p in 0..P {
                let (queries, query) = (&queries[p * LANES..], query + p * LANES);
                let (terms, scale) = match relative {
                    Relative::Bias(bias) => (self.biases(s, bias, query, key), s.splat(LOG2_E)),
                    Relative::Disentangled { keys: far_keys, queries: far_queries } => {
                        let far = [far_keys, far_queries];
                        (self.disentangled(s, [queries, keys], far, query, key), scale)
                    }
                    Relative::None => break,
                };
                for r in 0..height {
                    let score = &mut scores[r][p];
                    s.store(s.mul_add(terms[r], scale, s.load(score)), score);
                }
            }
        }
    }

    #[inline(always)]
    fn biases<S: Simd>(&self, s: S, bias: &ByDistance, query: usize, key: usize) -> [S::V; ROWS] {
        let mut biases = [s.zero(); ROWS];
        for r in 0..height::<S>() {
            biases[r] = s.load(bias.at(self.head, query, key + r));
        }
        biases
    }

    /// A panel of queries times the keys of their distances, plus a tile of keys times the queries
    /// of theirs.
    #[inline(always)]
    fn disentangled<S: Simd>(
        &self,
        s: S,
        [queries, keys]: [&[f32]; 2],
        [far_keys, far_queries]: [&ByDistance; 2],
        query: usize,
        key: usize,
    ) -> [S::V; ROWS] {
        // The tile's last key is at the least distance, and the others follow it.
        let (last, mut sums) = (height::<S>() - 1, [s.zero(); ROWS]);
        for step in 0..self.width {
            let row = self.head * self.width + step;
            let near_queries = s.load(&queries[step * self.stride..]);
            let near_keys = &keys[step * self.stride..][..=last];
            let far_keys = &far_keys.at(row, query, key + last)[..last + LANES];
            let far_queries = &far_queries.at(row, query, key + last)[..last + LANES];
            for r in 0..last + 1 {
                let sum = s.mul_add(near_queries, s.load(&far_keys[last - r..]), sums[r]);
                sums[r] = s.mul_add(s.splat(near_keys[r]), s.load(&far_queries[last - r..]), sum);
            }
        }
        sums
    }

    /// Averages the values by the softmax of `scores`.
    #[inline(always)]
    fn mix<S: Simd, const P: usize>(&self, s: S, scores: &mut [[Lanes; P]], out: &mut [f32]) {
        let (height, stride, steps) = (const { height::<S>() }, self.stride, self.tokens);
        let scores = &mut scores[..steps];
        let (mut peaks, mut shares) = ([s.splat(f32::MIN); P], [s.zero(); P]);
        for scores in scores.iter() {
            for p in 0..P {
                peaks[p] = s.max(s.load(&scores[p]), peaks[p]);
            }
        }
        for scores in scores.iter_mut() {
            for p in 0..P {
                let weight = exp2(s, s.sub(s.load(&scores[p]), peaks[p]));
                shares[p] = s.add(shares[p], weight);
                s.store(weight, &mut scores[p]);
            }
        }
        for share in &mut shares {
            *share = s.div(s.splat(1.0), *share);
        }
        for top in (0..self.width).step_by(height) {
            let values = &self.values[top * stride..][..(height - 1) * stride + steps];
            let sums: [[S::V; P]; ROWS] = accumulate(
                s,
                Shape { words: Words::Floats, height, steps },
                // SAFETY: `values` was cut to hold `steps` floats of each of `height` rows.
                #[inline(always)]
                |r, step| unsafe { values.get_unchecked(r * stride + step).to_bits() },
                // SAFETY: `scores` was cut to `steps` rows of `P` vectors.
                #[inline(always)]
                |p, step| unsafe { s.load_unchecked(scores.as_flattened(), step * P + p) },
                |_| (),
            );
            // Rows past this head's are the next head's, which overwrites them, or spare ones.
            for r in 0..height {
                let out = &mut out[(top + r) * stride..][..P * LANES];
                for p in 0..P {
                    s.store(s.mul(sums[r][p], shares[p]), &mut out[p * LANES..]);
                }
            }
        }
    }
}
