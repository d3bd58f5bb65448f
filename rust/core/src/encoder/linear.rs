//! Runs a linear layer: its inputs are packed in panels, and its weights are broadcast over them.

use std::ops::Range;

use super::activation::Activation;
use super::states::{Lanes, States, TILE};
use super::weights::{Int8, Linear, Narrow, SPILL_ROWS, STEPS, is_narrow};
use crate::aligned::Aligned;
use crate::simd::path::kernel;
use crate::simd::{LANES, Simd, prefetch_line};
use crate::tile::{Shape, Words, accumulate};

/// The words of one slice of one panel.
const PANEL_WORDS: usize = STEPS * LANES;
/// Adding this leaves a float's nearest integer in the low bits.
const ROUNDER: f32 = 8_388_608.0;

/// Some slices of a layer's inputs, as its product reads them.
#[derive(Default)]
pub struct Input {
    words: Aligned<u32>,
    /// For bytes, each slice and panel has the size of a step, and the code that stands for zero.
    grids: Vec<[Lanes; 2]>,
    slices: Range<usize>,
    panels: usize,
    /// If present, it collects a copy of all that is read, by the layer's name.
    pub seen: Option<Vec<(String, Vec<f32>)>>,
}

/// What becomes of a product.
#[derive(Clone, Copy)]
pub enum Ending {
    Set,
    Add,
    Activate(Activation),
}

impl Linear {
    /// Packs `states` as the inputs from `first` on, which must start a slice.
    pub(super) fn read<S: Simd>(&self, s: S, states: &States, first: usize, input: &mut Input) {
        if let Some(seen) = &mut input.seen {
            let rows = (0..states.channels).flat_map(|channel| states.row(channel));
            seen.push((self.name.clone(), rows.copied().collect()));
        }
        let (width, pitch, panels) = (STEPS * self.per_word(), states.pitch, states.panels());
        input.slices = first / width..(first + states.channels).div_ceil(width);
        input.panels = panels;
        input.grids.clear();
        let words = input.words.scratch(input.slices.len() * panels * PANEL_WORDS);
        for (index, words) in words.chunks_mut(PANEL_WORDS).enumerate() {
            let (top, panel) = (index / panels * width, index % panels);
            let count = width.min(states.channels - top);
            let vectors = &states.vectors()[top * pitch + panel..];
            let words = &mut words.as_chunks_mut::<LANES>().0[..count.div_ceil(self.per_word())];
            if let Some(Int8 { scales, .. }) = &self.int8 {
                let scale = &scales.input_scale[first + top..];
                let shift = &scales.input_shift[first + top..];
                let grid = kernel!(s, quantize(s, vectors, pitch, count, (scale, shift), words));
                input.grids.push(grid);
            } else {
                kernel!(s, {
                    for (channel, words) in words.iter_mut().enumerate() {
                        s.store(s.load(&vectors[channel * pitch]), words);
                    }
                })
            }
        }
    }

    /// Multiplies `input` with the outputs from `first` on, as many as `out` has channels.
    pub(super) fn apply<S: Simd>(
        &self,
        s: S,
        input: &Input,
        first: usize,
        out: &mut States,
        ending: Ending,
    ) {
        let (narrow, all_steps) = (self.narrow(s), self.inputs.div_ceil(self.per_word()));
        let words = narrow.map_or(&self.words, |narrow| &narrow.words);
        let rows = first..first + out.channels.next_multiple_of(TILE);
        for (index, slice) in input.slices.clone().enumerate() {
            let steps = STEPS.min(all_steps - slice * STEPS);
            let words = &words[slice * STEPS * self.bias.len()..];
            let sweep = Sweep {
                linear: self,
                narrow,
                words: &words[rows.start * steps..rows.end * steps],
                steps,
                rows: rows.clone(),
                slice,
                adds: index > 0 || matches!(ending, Ending::Add),
                activation: match ending {
                    Ending::Activate(last) if slice + 1 == input.slices.end => Some(last),
                    _ => None,
                },
            };
            let mut panel = 0;
            while panel < input.panels {
                let (at, pitch) = (index * input.panels + panel, out.pitch);
                let codes = &input.words[at * PANEL_WORDS..];
                let grids = input.grids.get(at..).unwrap_or(&[]);
                let out = &mut out.vectors_mut()[panel..];
                macro_rules! run {
                    ($bytes:literal, $panels:literal) => {
                        kernel!(s, sweep.run::<S, $bytes, $panels>(s, codes, grids, out, pitch))
                    };
                }
                let is_pair = S::MANY_REGISTERS && panel + 1 < input.panels;
                panel += match (self.int8.is_some(), is_pair) {
                    (true, true) => run!(true, 2),
                    (true, false) => run!(true, 1),
                    (false, true) => run!(false, 2),
                    (false, false) => run!(false, 1),
                };
            }
        }
    }
}

/// Writes `count` channels of a panel as bytes, four to a word. Each token has a grid of its own,
/// which spans its values and holds zero exactly.
#[inline(always)]
fn quantize<S: Simd>(
    s: S,
    vectors: &[Lanes],
    pitch: usize,
    count: usize,
    (scale, shift): (&[f32], &[f32]),
    words: &mut [[u32; LANES]],
) -> [Lanes; 2] {
    let steps = words.len();
    let (scale, shift) = (&scale.as_chunks::<4>().0[..steps], &shift.as_chunks::<4>().0[..steps]);
    assert!((count - 1) * pitch < vectors.len());
    macro_rules! evened {
        ($step:expr) => {{
            let mut four = [s.zero(); 4];
            for i in 0..4 {
                // Past the last channel, the scale and the shift are zero.
                let channel = (4 * $step + i).min(count - 1);
                // SAFETY: the last channel is within `vectors`, as asserted above.
                let value = unsafe { s.load_unchecked(vectors, channel * pitch) };
                four[i] = s.mul_add(value, s.splat(scale[$step][i]), s.splat(shift[$step][i]));
            }
            four
        }};
    }
    let (mut low, mut high) = (s.zero(), s.splat(1e-20));
    for step in 0..steps {
        let [a, b, c, d] = evened!(step);
        low = s.min(s.min(s.min(a, b), s.min(c, d)), low);
        high = s.max(s.max(s.max(a, b), s.max(c, d)), high);
    }
    // One step is left spare, so that rounding zero's code pushes no value out of a byte.
    let size = s.div(s.sub(high, low), s.splat(254.0));
    let per_step = s.div(s.splat(1.0), size);
    let zero = s.i32_to_f32(s.round_to_i32(s.sub(s.splat(0.5), s.mul(low, per_step))));
    let offset = s.add(zero, s.splat(ROUNDER));
    for step in 0..steps {
        let four = evened!(step);
        let mut word = s.and(s.mul_add(four[0], per_step, offset), s.splat_i32(255));
        for i in 1..4 {
            word = s.or(word, s.shift_left(s.mul_add(four[i], per_step, offset), 8 * i as i32));
        }
        s.store(word, &mut words[step]);
    }
    [s.to_array(size), s.to_array(s.sub(zero, s.splat(S::UNSIGNED_BIAS as f32)))]
}

/// One slice of the weights of some outputs.
struct Sweep<'a> {
    linear: &'a Linear,
    narrow: Option<&'a Narrow>,
    words: &'a [u32],
    steps: usize,
    rows: Range<usize>,
    slice: usize,
    adds: bool,
    activation: Option<Activation>,
}

impl Sweep<'_> {
    /// Takes the first `P` panels of `codes` through all the rows. Returns `P`.
    #[inline(always)]
    fn run<S: Simd, const BYTES: bool, const P: usize>(
        &self,
        s: S,
        codes: &[u32],
        grids: &[[Lanes; 2]],
        out: &mut [Lanes],
        pitch: usize,
    ) -> usize {
        let height = match if BYTES { S::BYTE_ROWS } else { S::FLOAT_ROWS } {
            _ if BYTES && is_narrow::<S>() => SPILL_ROWS,
            _ if S::MANY_REGISTERS => TILE,
            6.. => 6,
            4.. => 4,
            _ => 2,
        };
        let words = if BYTES { Words::SignedRows } else { Words::Floats };
        let (steps, linear) = (self.steps, self.linear);
        assert!(steps <= STEPS && codes.len() >= P * PANEL_WORDS);
        let mut floats = [[s.zero(); P]; TILE];
        for top in (0..self.rows.len()).step_by(height) {
            let tile = &self.words[top / TILE * TILE * steps..][..TILE * steps];
            let (within, row) = (top % TILE, self.rows.start + top);
            assert!(within + height <= TILE);
            // The weights come from far away once for all the panels, so the next tile is fetched.
            let next = tile.as_ptr().wrapping_add((TILE + within) * steps);
            let mut sums: [[S::V; P]; TILE] = accumulate(
                s,
                Shape { words, height, steps },
                // SAFETY: `tile` has `steps` runs of `TILE` words, and `within + r < TILE`.
                #[inline(always)]
                |r, step| unsafe { *tile.get_unchecked(step * TILE + within + r) },
                // SAFETY: `codes` has `P` panels of at least `steps` vectors, as asserted above.
                #[inline(always)]
                |p, step| unsafe { s.load_unchecked(codes, p * PANEL_WORDS + step * LANES) },
                #[inline(always)]
                |pair| {
                    for line in 0..(2 * height).div_ceil(LANES) {
                        prefetch_line(next.wrapping_add(2 * pair * height + line * LANES));
                    }
                },
            );
            let sliced_row = self.slice * linear.bias.len() + row;
            if BYTES
                && is_narrow::<S>()
                && let Some(narrow) = self.narrow
            {
                for spills in narrow.spills(sliced_row) {
                    for r in 0..SPILL_ROWS {
                        let word = s.splat_i32(spills[r].word as i32);
                        for p in 0..P {
                            let at = p * PANEL_WORDS + spills[r].step as usize * LANES;
                            sums[r][p] = s.dot_bytes(sums[r][p], s.load(&codes[at..]), word);
                        }
                    }
                }
            }
            // This loop is short enough to unroll, so the sums above never leave their registers.
            for r in 0..height {
                for p in 0..P {
                    let sum = sums[r][p];
                    floats[r][p] = if BYTES { s.i32_to_f32(sum) } else { s.add(sum, s.zero()) };
                }
            }
            let bias = if self.slice == 0 { &linear.bias[row..] } else { &[0.0; TILE][..] };
            let (scale, minus_sums) = match &linear.int8 {
                Some(int8) if BYTES => (&int8.scales.scale[row..], &int8.minus_sums[sliced_row..]),
                _ => (bias, bias),
            };
            let (bias, scale, minus_sums) =
                (&bias[..height], &scale[..height], &minus_sums[..height]);
            let (grids, out) = (&grids[..if BYTES { P } else { 0 }], &mut out[top * pitch..]);
            for r in 0..height {
                let out = &mut out[r * pitch..][..P];
                for p in 0..P {
                    let result = if BYTES {
                        let (size, zero) = (s.load(&grids[p][0]), s.load(&grids[p][1]));
                        let sum = s.mul_add(zero, s.splat(minus_sums[r]), floats[r][p]);
                        s.mul_add(s.mul(sum, size), s.splat(scale[r]), s.splat(bias[r]))
                    } else {
                        s.add(floats[r][p], s.splat(bias[r]))
                    };
                    let result = if self.adds { s.add(result, s.load(&out[p])) } else { result };
                    s.store(result, &mut out[p]);
                }
            }
            if let Some(activation) = self.activation {
                activation.apply::<S, P>(s, BYTES, out, height, pitch);
            }
        }
        P
    }
}
