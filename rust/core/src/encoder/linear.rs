//! Runs a linear layer: its inputs are packed in panels, and its weights are broadcast over them.

use std::ops::Range;

use super::activation::Activation;
use super::narrow::{self, Narrow, is_narrow};
use super::states::{Lanes, States, TILE, in_groups};
use super::weights::{Int8, Linear, SLICE, STEPS, Scales};
use crate::aligned::Aligned;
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
    /// A row for each of the layer's outliers.
    outliers: States,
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
        input.grids.resize(input.slices.len() * panels, [[0.0; LANES]; 2]);
        let words = input.words.scratch(input.slices.len() * panels * PANEL_WORDS);
        let slices = words.chunks_mut(panels * PANEL_WORDS).zip(input.grids.chunks_mut(panels));
        for (top, (words, grids)) in (0..).step_by(width).zip(slices) {
            let count = width.min(states.channels - top);
            in_groups!(s: S, panels, 2, |panel, P| {
                let vectors = &states.vectors()[top * pitch + panel..];
                let words = words[panel * PANEL_WORDS..].as_chunks_mut().0;
                if let Some(Int8 { scales, .. }) = &self.int8 {
                    let inputs = first + top..first + top + count;
                    quantize::<S, P>(s, vectors, pitch, scales, inputs, words, &mut grids[panel..]);
                } else {
                    for step in 0..count {
                        for p in 0..P {
                            s.store(s.load(&vectors[step * pitch + p]), &mut words[p * STEPS + step]);
                        }
                    }
                }
            });
        }
        if let Some(Int8 { scales, .. }) = &self.int8 {
            let rows = input.outliers.reshape(scales.outliers.len(), states.tokens).vectors_mut();
            for i in scales.outliers_in(first..first + states.channels) {
                let row = &states.vectors()[(scales.outliers[i] as usize - first) * pitch..];
                rows[i * pitch..][..panels].copy_from_slice(&row[..panels]);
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
        let rows = first..first + out.channels.next_multiple_of(TILE);
        for (index, slice) in input.slices.clone().enumerate() {
            let steps = STEPS.min(all_steps - slice * STEPS);
            let words = &self.words[slice * STEPS * self.bias.len()..];
            let inputs = slice * SLICE..(slice + 1) * SLICE;
            let sweep = Sweep {
                linear: self,
                narrow,
                words: &words[rows.start * steps..rows.end * steps],
                steps,
                rows: rows.clone(),
                slice,
                input,
                first_panel: index * input.panels,
                outliers: self.int8.as_ref().map_or(0..0, |int8| int8.scales.outliers_in(inputs)),
                adds: index > 0 || matches!(ending, Ending::Add),
                activation: match ending {
                    Ending::Activate(last) if slice + 1 == input.slices.end => Some(last),
                    _ => None,
                },
            };
            if self.int8.is_some() {
                in_groups!(s: S, input.panels, 4, |at, P| sweep.run::<S, P, true>(s, at, out));
            } else {
                in_groups!(s: S, input.panels, 4, |at, P| sweep.run::<S, P, false>(s, at, out));
            }
        }
    }
}

/// Writes a slice of `inputs` of `P` panels as bytes, four to a word. Each token has a grid of its
/// own, which spans its values and holds zero exactly.
#[inline(always)]
fn quantize<S: Simd, const P: usize>(
    s: S,
    vectors: &[Lanes],
    pitch: usize,
    scales: &Scales,
    inputs: Range<usize>,
    words: &mut [[u32; LANES]],
    grids: &mut [[Lanes; 2]],
) {
    let steps = inputs.len().div_ceil(4).min(STEPS);
    let scale = &scales.input_scale[inputs.start..].as_chunks::<4>().0[..steps];
    let shift = &scales.input_shift[inputs.start..].as_chunks::<4>().0[..steps];
    let words = &mut words[..P * STEPS];
    let last = (inputs.len() - 1) * pitch;
    assert!(last + P <= vectors.len());
    macro_rules! evened {
        ($step:expr) => {{
            let mut values = [[s.zero(); 4]; P];
            for i in 0..4 {
                let (scale, shift) = (s.splat(scale[$step][i]), s.splat(shift[$step][i]));
                // Past the last input, the scale and the shift are zero.
                let row = ((4 * $step + i) * pitch).min(last);
                for p in 0..P {
                    // SAFETY: `P` vectors of the last row lie in `vectors`, as asserted above.
                    let value = unsafe { s.load_unchecked(vectors, row + p) };
                    values[p][i] = s.mul_add(value, scale, shift);
                }
            }
            values
        }};
    }
    let (mut lows, mut highs) = ([s.zero(); P], [s.splat(1e-20); P]);
    for step in 0..steps {
        let values = evened!(step);
        for p in 0..P {
            let [a, b, c, d] = values[p];
            lows[p] = s.min(s.min(s.min(a, b), s.min(c, d)), lows[p]);
            highs[p] = s.max(s.max(s.max(a, b), s.max(c, d)), highs[p]);
        }
    }
    let (mut per_step, mut offsets) = (lows, lows);
    for p in 0..P {
        // One step is left spare, so that rounding zero's code pushes no value out of a byte.
        let size = s.div(s.sub(highs[p], lows[p]), s.splat(254.0));
        per_step[p] = s.div(s.splat(1.0), size);
        let zero = s.i32_to_f32(s.round_to_i32(s.sub(s.splat(0.5), s.mul(lows[p], per_step[p]))));
        offsets[p] = s.add(zero, s.splat(ROUNDER));
        grids[p] = [s.to_array(size), s.to_array(s.sub(zero, s.splat(S::UNSIGNED_BIAS as f32)))];
    }
    for step in 0..steps {
        let values = evened!(step);
        for p in 0..P {
            let mut word = s.zero();
            for i in 0..4 {
                let code = s.mul_add(values[p][i], per_step[p], offsets[p]);
                let code = if i == 0 { s.and(code, s.splat_i32(255)) } else { code };
                word = s.or(word, s.shift_left(code, 8 * i as i32));
            }
            s.store(word, &mut words[p * STEPS + step]);
        }
    }
}

/// One slice of the weights of some outputs, and of the inputs.
struct Sweep<'a> {
    linear: &'a Linear,
    narrow: Option<&'a Narrow>,
    words: &'a [u32],
    steps: usize,
    rows: Range<usize>,
    slice: usize,
    input: &'a Input,
    /// Where the slice starts among the panels of `input`.
    first_panel: usize,
    outliers: Range<usize>,
    adds: bool,
    activation: Option<Activation>,
}

/// The rows of a register tile, which divide [`TILE`].
const fn height<S: Simd, const P: usize, const BYTES: bool>() -> usize {
    match if BYTES { S::BYTE_ROWS } else { S::FLOAT_ROWS } {
        _ if BYTES && is_narrow::<S>() => narrow::ROWS,
        _ if S::MANY_REGISTERS && P <= 2 => TILE,
        6.. => 6,
        4.. => 4,
        _ => 2,
    }
}

impl Sweep<'_> {
    /// Takes the `P` panels from `panel` on through all the rows.
    #[inline(always)]
    fn run<S: Simd, const P: usize, const BYTES: bool>(
        &self,
        s: S,
        panel: usize,
        out: &mut States,
    ) {
        let (height, steps) = (const { height::<S, P, BYTES>() }, self.steps);
        let words = if BYTES { Words::SignedRows } else { Words::Floats };
        let codes =
            &self.input.words[(self.first_panel + panel) * PANEL_WORDS..][..P * PANEL_WORDS];
        assert!(steps <= STEPS);
        let (pitch, out) = (out.pitch, &mut out.vectors_mut()[panel..]);
        let mut floats = [[s.zero(); P]; TILE];
        for top in (0..self.rows.len()).step_by(height) {
            let tile = &self.words[top / TILE * TILE * steps..][..TILE * steps];
            let (within, row) = (top % TILE, self.rows.start + top);
            assert!(within + height <= TILE);
            // The weights come from far away once for all the panels, so the next tile is fetched.
            let next = tile.as_ptr().wrapping_add((TILE + within) * steps);
            let mut sums = [[s.zero(); P]; TILE];
            if const { BYTES && is_narrow::<S>() } {
                let narrow = self.narrow.expect("a layer of bytes has the codes that `S` needs");
                let row = self.slice * self.linear.bias.len() + row;
                for p in 0..P {
                    let found = narrow.multiply(s, row, &codes[p * PANEL_WORDS..]);
                    for r in 0..narrow::ROWS {
                        sums[r][p] = found[r];
                    }
                }
            } else {
                sums = accumulate(
                    s,
                    Shape { words, height, steps },
                    // SAFETY: `tile` has `steps` runs of `TILE` words, and `within + r < TILE`.
                    #[inline(always)]
                    |r, step| unsafe { *tile.get_unchecked(step * TILE + within + r) },
                    // SAFETY: `codes` has `P` panels of `STEPS` vectors, and `steps <= STEPS`.
                    #[inline(always)]
                    |p, step| unsafe { s.load_unchecked(codes, p * PANEL_WORDS + step * LANES) },
                    #[inline(always)]
                    |pair| {
                        for line in 0..(2 * height).div_ceil(LANES) {
                            prefetch_line(next.wrapping_add(2 * pair * height + line * LANES));
                        }
                    },
                );
            }
            // This loop is short enough to unroll, so the sums above never leave their registers.
            for r in 0..height {
                for p in 0..P {
                    let sum = sums[r][p];
                    floats[r][p] = if BYTES { s.i32_to_f32(sum) } else { s.add(sum, s.zero()) };
                }
            }
            let out = &mut out[top * pitch..][..height * pitch];
            self.finish::<S, P, BYTES>(s, &floats[..height], row, panel, out, pitch);
        }
    }

    /// Turns the `sums` of the rows from `row` on into results.
    #[inline(always)]
    fn finish<S: Simd, const P: usize, const BYTES: bool>(
        &self,
        s: S,
        sums: &[[S::V; P]],
        row: usize,
        panel: usize,
        out: &mut [Lanes],
        pitch: usize,
    ) {
        let (linear, height) = (self.linear, sums.len());
        let sliced_row = self.slice * linear.bias.len() + row;
        let bias =
            &(if self.slice == 0 { &linear.bias[row..] } else { &[0.0; TILE][..] })[..height];
        let (mut scale, mut minus_sums) = (bias, bias);
        let (mut sizes, mut zeros) = ([s.zero(); P], [s.zero(); P]);
        let mut adds = self.adds;
        assert!(P <= pitch && out.len() == height * pitch);
        macro_rules! place {
            ($r:expr, $p:expr) => {
                // SAFETY: `out` has `height` rows of at least `P` vectors, as asserted above.
                unsafe { out.get_unchecked_mut($r * pitch + $p) }
            };
        }
        if BYTES && let Some(int8) = &linear.int8 {
            scale = &int8.scales.scale[sliced_row..][..height];
            minus_sums = &int8.minus_sums[sliced_row..][..height];
            for (p, [size, zero]) in
                self.input.grids[self.first_panel + panel..][..P].iter().enumerate()
            {
                (sizes[p], zeros[p]) = (s.load(size), s.load(zero));
            }
            if !self.outliers.is_empty() {
                let weights =
                    &int8.scales.outlier_weights[self.outliers.start * linear.bias.len()..];
                let inputs = &self.input.outliers.vectors()[self.outliers.start * pitch + panel..];
                let exact: [[S::V; P]; TILE] = accumulate(
                    s,
                    Shape { words: Words::Floats, height, steps: self.outliers.len() },
                    #[inline(always)]
                    |r, step| weights[step * linear.bias.len() + row..][..height][r].to_bits(),
                    #[inline(always)]
                    |p, step| s.load(&inputs[step * pitch..][..P][p]),
                    |_| (),
                );
                for r in 0..height {
                    for p in 0..P {
                        let before = if adds { s.load(place!(r, p)) } else { s.zero() };
                        s.store(s.add(before, exact[r][p]), place!(r, p));
                    }
                }
                adds = true;
            }
        }
        macro_rules! each {
            ($adds:expr, $x:ident => $result:expr) => {
                for r in 0..height {
                    let (bias, scale) = (s.splat(bias[r]), s.splat(scale[r]));
                    for p in 0..P {
                        let sum = sums[r][p];
                        let $x = if BYTES {
                            let sum = s.mul_add(zeros[p], s.splat(minus_sums[r]), sum);
                            s.mul_add(s.mul(sum, sizes[p]), scale, bias)
                        } else {
                            s.add(sum, bias)
                        };
                        let $x = if $adds { s.add($x, s.load(place!(r, p))) } else { $x };
                        s.store($result, place!(r, p));
                    }
                }
            };
        }
        // The usual cases have loops of their own, with no branch inside.
        match (self.activation, adds) {
            (None, false) => each!(false, x => x),
            (None, true) => each!(true, x => x),
            (Some(Activation::Gelu), false) => each!(false, x => Activation::Gelu.of(s, x, BYTES)),
            (Some(Activation::Gelu), true) => each!(true, x => Activation::Gelu.of(s, x, BYTES)),
            (Some(activation), _) => each!(adds, x => activation.of(s, x, BYTES)),
        }
    }
}
