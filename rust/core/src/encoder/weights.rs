//! A linear layer's weights, packed once in the order in which the product reads them.
//!
//! The inputs are cut into slices of [`STEPS`] words, and the outputs into tiles of [`TILE`] rows.
//! Words lie by slice, tile, step and row, so that a product reads straight through memory.

use std::array::from_fn;
use std::ops::Range;
use std::sync::OnceLock;

use super::narrow::{Narrow, is_narrow};
use super::states::TILE;
use crate::aligned::Aligned;
use crate::error::ensure;
use crate::simd::Simd;
use crate::simd::path::dispatch;
use crate::{Context, Result};

/// Few enough for a slice of inputs to stay in the first-level cache, and for a sum of byte
/// products to be exact as a float: 4 * 96 * 255 * 128 < 2^24.
pub const STEPS: usize = 96;
/// The inputs in a slice of bytes.
pub const SLICE: usize = 4 * STEPS;

/// A borrowed matrix with a row for each output, and a column for each input.
#[derive(Clone, Copy)]
pub struct Stored<'a, T> {
    /// Row by row, or column by column if `transposed`.
    pub values: &'a [T],
    /// How many columns there are.
    pub inputs: usize,
    /// Whether `values` runs down the columns.
    pub transposed: bool,
}

/// How bytes stand for weights. Each slice adds `scale * codes · (input * input_scale +
/// input_shift)` to the bias.
pub struct Scales {
    /// One for each output, or a row of those for each slice of [`SLICE`] inputs.
    pub scale: Vec<f32>,
    /// One for each input.
    pub input_scale: Vec<f32>,
    /// One for each input.
    pub input_shift: Vec<f32>,
    /// A few inputs, in rising order, that would spoil the bytes of the others.
    pub outliers: Vec<u32>,
    /// For each of those, a float32 weight for each output, whose product is added too.
    pub outlier_weights: Vec<f32>,
}

/// A linear layer in float32 or int8.
pub struct Linear {
    pub(super) name: String,
    pub(super) inputs: usize,
    pub(super) outputs: usize,
    /// Padded to whole tiles, as is all that has a value for each output.
    pub(super) bias: Vec<f32>,
    pub(super) words: Aligned<u32>,
    pub(super) int8: Option<Int8>,
}

pub struct Int8 {
    pub scales: Scales,
    /// Minus the sum of the codes, for each slice and output.
    pub minus_sums: Vec<f32>,
    narrow: OnceLock<Narrow>,
}

impl Scales {
    /// The places in `outliers` of those among `inputs`.
    pub(super) fn outliers_in(&self, inputs: Range<usize>) -> Range<usize> {
        let before = |input| self.outliers.partition_point(|&outlier| (outlier as usize) < input);
        before(inputs.start)..before(inputs.end)
    }
}

impl Linear {
    /// Packs float32 weights. Messages and [`super::Transformer::observe`] use the `name`.
    pub fn floats(name: &str, weights: Stored<f32>, bias: &[f32]) -> Result<Self> {
        Self::packed(name, weights, bias, |[weight]| weight.to_bits())
    }

    /// Packs int8 weights. As it runs, each token's inputs become bytes too, a slice at a time.
    pub fn bytes(
        context: &Context,
        name: &str,
        codes: Stored<i8>,
        bias: &[f32],
        mut scales: Scales,
    ) -> Result<Self> {
        let word = |codes: [i8; 4]| bytemuck::cast(codes);
        let mut linear = Self::packed(name, codes, bias, word)?;
        let (inputs, outputs, rows) = (linear.inputs, linear.outputs, linear.bias.len());
        if scales.scale.len() == outputs {
            scales.scale = scales.scale.repeat(inputs.div_ceil(SLICE));
        }
        ensure!(
            scales.scale.len() == inputs.div_ceil(SLICE) * outputs
                && (scales.input_scale.len(), scales.input_shift.len()) == (inputs, inputs)
                && scales.outliers.is_sorted()
                && scales.outliers.iter().all(|&input| (input as usize) < inputs)
                && scales.outlier_weights.len() == scales.outliers.len() * outputs,
            "the scales of {name} do not match its weights"
        );
        for values in [&mut scales.scale, &mut scales.outlier_weights] {
            let padding = &[0.0; TILE][..rows - outputs];
            *values = values.chunks(outputs).flat_map(|row| [row, padding].concat()).collect();
        }
        scales.input_scale.resize(linear.inputs.next_multiple_of(4), 0.0);
        scales.input_shift.resize(linear.inputs.next_multiple_of(4), 0.0);
        let mut minus_sums = Vec::new();
        for tile in linear.tiles() {
            let mut sums = [0; TILE];
            for words in linear.words[tile].as_chunks::<TILE>().0 {
                for r in 0..TILE {
                    let word = words[r] as i32;
                    sums[r] -= (word << 24 >> 24) + (word << 16 >> 24) + (word << 8 >> 24);
                    sums[r] -= word >> 24;
                }
            }
            minus_sums.extend(sums.map(|sum| sum as f32));
        }
        linear.int8 = Some(Int8 { scales, minus_sums, narrow: OnceLock::new() });
        dispatch!(context.path, s => { linear.narrow(s); });
        Ok(linear)
    }

    fn packed<T: Copy + Default, const PER_WORD: usize>(
        name: &str,
        Stored { values, inputs, transposed }: Stored<T>,
        bias: &[f32],
        word: impl Fn([T; PER_WORD]) -> u32,
    ) -> Result<Self> {
        let outputs = bias.len();
        ensure!(
            !values.is_empty() && inputs.checked_mul(outputs) == Some(values.len()),
            "the bias of {name} does not match its weights"
        );
        let mut bias = bias.to_vec();
        bias.resize(outputs.next_multiple_of(TILE), 0.0);
        let (rows, steps) = (bias.len(), inputs.div_ceil(PER_WORD));
        let (down, across) = if transposed { (1, outputs) } else { (inputs, 1) };
        let mut words = Aligned::zeroed(rows * steps);
        let mut unwritten = words.as_chunks_mut::<TILE>().0.iter_mut();
        for first in (0..steps).step_by(STEPS) {
            for top in (0..rows).step_by(TILE) {
                for (step, words) in (first..steps.min(first + STEPS)).zip(&mut unwritten) {
                    let count = PER_WORD.min(inputs - step * PER_WORD);
                    if transposed && count == PER_WORD && top + TILE <= outputs {
                        // Models are stored so. With sizes that are fixed, this takes few shuffles.
                        let at = top + step * PER_WORD * across;
                        let runs: [_; PER_WORD] = from_fn(|i| &values[at + i * across..][..TILE]);
                        *words = from_fn(|row| word(runs.map(|run| run[row])));
                        continue;
                    }
                    for (row, out) in (top..outputs).zip(words) {
                        let at = row * down + step * PER_WORD * across;
                        let value =
                            |i| if i < count { values[at + i * across] } else { T::default() };
                        *out = word(from_fn(value));
                    }
                }
            }
        }
        Ok(Self { name: name.to_owned(), inputs, outputs, bias, words, int8: None })
    }

    /// The inputs in a word.
    #[inline(always)]
    pub(super) fn per_word(&self) -> usize {
        if self.int8.is_some() { 4 } else { 1 }
    }

    /// Where each tile of each slice of bytes lies in `words`.
    fn tiles(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (rows, steps) = (self.bias.len(), self.inputs.div_ceil(4));
        (0..steps).step_by(STEPS).flat_map(move |first| {
            let len = STEPS.min(steps - first) * TILE;
            (0..rows / TILE).map(move |i| first * rows + i * len..first * rows + (i + 1) * len)
        })
    }

    /// The codes in the form that `S` needs, if the plain ones could saturate there.
    pub(super) fn narrow<S: Simd>(&self, _: S) -> Option<&Narrow> {
        let int8 = self.int8.as_ref().filter(|_| is_narrow::<S>())?;
        let tiles = self.tiles().map(|tile| &self.words[tile]);
        Some(int8.narrow.get_or_init(|| Narrow::new(tiles)))
    }
}
