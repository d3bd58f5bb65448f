//! The product of whole codes on a CPU that has no dot product of bytes.
//!
//! There, widening each product to 32 bits costs as much as making it. So a lane keeps two sums of
//! 16 bits for a run of steps, and widens them once. Each sum starts so low that no row can take
//! it past the top. One that passes the bottom wraps to a greater value, which only loosens the
//! bound. So the search is exact at any size of the query's codes, and [`limit`] only keeps such
//! wraps rare.

use std::array::from_fn;
use std::ops::Range;

use bytemuck::{cast, cast_slice, cast_slice_mut};

use crate::aligned::Aligned;
use crate::simd::lanes::Fold;
use crate::simd::path::kernel;
use crate::simd::{LANES, Simd};
use crate::tile::{Ahead, prefetch_address};

/// The steps between two widenings. More would need a coarser query.
const RUN: usize = 16;
/// The most that the magnitudes of a query's codes add up to in one sum. Rows lie within 128 of
/// their zero, so this leaves over 14,000 of a sum's range for products below zero.
const MAGNITUDES: f32 = 400.0;
const MOST_CODE: i32 = u8::MAX as i32;
/// The runs that all rows go through before the next, while the queries stay in the nearest cache.
const SPAN: usize = 6;

/// The lanes that each query takes, and so the words of a row that a step reads. Few queries take
/// two, so that each load from a row still feeds several multiplications.
fn width(queries: usize) -> usize {
    if queries <= LANES { 2 } else { 1 }
}

/// The code for the largest value of one of `queries` padded queries, if the instruction set
/// allows as much.
pub fn limit(unit: &[f32], queries: usize) -> f32 {
    let (width, mut peak, mut most) = (width(queries), 0.0, f32::MIN_POSITIVE);
    for run in unit.chunks(4 * width * RUN) {
        let mut sums = [0.0; 4];
        for step in run.chunks(4 * width) {
            for (sum, [a, b]) in sums.iter_mut().zip(step.as_chunks().0) {
                *sum += a.abs() + b.abs();
                peak = a.abs().max(b.abs()).max(peak);
            }
        }
        most = sums.into_iter().fold(most, f32::max);
    }
    MAGNITUDES * peak / most
}

type Lanes = [u32; LANES];
/// The steps of a run of one panel, and last the words that its sums start from.
type Run = [Lanes; RUN + 1];
/// The sums of one panel: a vector for each row.
pub type Sums = [Lanes; LANES];
/// The most panels of a tile.
pub const PANELS: usize = 3;

/// The queries' codes. The panels of a run are neighbours, so one register addresses a whole tile.
#[derive(Default)]
pub struct Runs {
    words: Aligned<u32>,
    width: usize,
    panels: usize,
    steps: usize,
}

impl Runs {
    /// Cuts `packed` panels of `words` vectors into runs, and takes their starts out of `offsets`.
    pub fn new(packed: &[u32], words: usize, offsets: &mut [i32]) -> Self {
        let width = width(offsets.len());
        let (panels, steps) = ((offsets.len() * width).div_ceil(LANES), words.div_ceil(width));
        let mut all = Aligned::zeroed(steps.div_ceil(RUN) * panels * (RUN + 1) * LANES);
        for (index, run) in cast_slice_mut::<u32, Run>(&mut all).iter_mut().enumerate() {
            let (first_step, first_query) = (index / panels * RUN, index % panels * LANES / width);
            for lane in 0..LANES {
                let query = first_query + lane / width;
                let Some(offset) = offsets.get_mut(query) else { break };
                let own = (first_step * width + lane % width..words).step_by(width);
                let mut starts = [i32::from(i16::MAX); 2];
                for (vector, word) in run[..RUN].iter_mut().zip(own) {
                    vector[lane] = packed[(query / LANES * words + word) * LANES + query % LANES];
                    let [a, b, c, d] =
                        cast::<_, [i8; 4]>(vector[lane]).map(|code| i32::from(code.max(0)));
                    starts = [starts[0] - MOST_CODE * (a + b), starts[1] - MOST_CODE * (c + d)];
                }
                run[RUN][lane] = cast(starts.map(|start| start as i16));
                *offset -= starts[0] + starts[1];
            }
        }
        Self { words: all, width, panels, steps }
    }

    /// Multiplies sixteen `rows`, `stride` bytes apart, with a few panels from `first` on.
    #[inline(never)]
    pub fn multiply<'a, S: Simd>(
        &self,
        s: S,
        (rows, stride): (&[u8], usize),
        first: usize,
        ahead: &mut Ahead,
        out: &'a mut [Sums; PANELS],
    ) -> &'a [Sums] {
        let (rows, runs) = ((cast_slice(rows), stride / 4), self.steps.div_ceil(RUN));
        let mut done = 0;
        for start in (0..runs).step_by(SPAN) {
            let span = start..runs.min(start + SPAN);
            let lines = ahead.take(LANES * self.width * span.len());
            macro_rules! tiles {
                ($rows:literal, $panels:expr, $width:literal) => {
                    kernel!(
                        s,
                        self.tiles::<S, $rows, $panels, $width>(s, rows, first, span, lines, out)
                    )
                };
            }
            // With one row, the multiplications read the queries from memory themselves, which
            // saves instructions. With one panel, that would take too many loads.
            done = match (self.width, self.panels - first) {
                (2, 1) => tiles!(4, 1, 2),
                (2, _) => tiles!(1, 2, 2),
                (_, 2 | 4) => tiles!(1, 2, 1),
                _ => tiles!(1, PANELS, 1),
            };
        }
        ahead.rest().iter().copied().for_each(prefetch_address);
        if self.width == 1 {
            return &out[..done];
        }
        kernel!(s, {
            for row in 0..LANES {
                let joined = Fold::SumI32.two(s, s.load(&out[0][row]), s.load(&out[1][row]));
                s.store(joined, &mut out[0][row]);
            }
        });
        &out[..1]
    }

    /// Takes all rows, `R` at a time and `W` words a step, through a `span` of the runs of `P`
    /// panels. Returns `P`.
    #[inline(always)]
    fn tiles<S: Simd, const R: usize, const P: usize, const W: usize>(
        &self,
        s: S,
        (rows, stride): (&[u32], usize),
        first: usize,
        span: Range<usize>,
        lines: &[usize],
        out: &mut [Sums; PANELS],
    ) -> usize {
        let (runs, count) = (cast_slice::<u32, Run>(&self.words), self.panels);
        let (lines, whole) = (lines.as_chunks::<W>().0.as_chunks::<R>().0, self.steps / RUN);
        assert!(first + P <= count && span.end * count <= runs.len());
        assert!(span.end * RUN * W <= stride && LANES * stride <= rows.len());
        assert!(LANES / R * span.len() <= lines.len());
        for tile in 0..LANES / R {
            let mut sums = [[s.zero(); P]; R];
            macro_rules! each {
                ($r:ident, $p:ident, $body:expr) => {
                    for $r in 0..R {
                        for $p in 0..P {
                            $body
                        }
                    }
                };
            }
            if span.start > 0 {
                each!(r, p, sums[r][p] = s.load(&out[p][tile * R + r]));
            }
            macro_rules! run {
                ($run:expr, $($steps:expr),+) => {
                    let (row, panel) = (tile * R * stride + $run * RUN * W, $run * count + first);
                    // SAFETY: the assertions above cover every tile and every run of the span.
                    let (lines, rows, panels) = unsafe {
                        (
                            lines.get_unchecked(tile * span.len() + $run - span.start),
                            from_fn::<_, R, _>(|r| {
                                rows.get_unchecked(row + r * stride..row + r * stride + RUN * W)
                            }),
                            runs.get_unchecked(panel..panel + P),
                        )
                    };
                    lines.as_flattened().iter().copied().for_each(prefetch_address);
                    let mut short = [[s.zero(); P]; R];
                    each!(r, p, short[r][p] = s.load(&panels[p][RUN]));
                    $(for step in $steps {
                        each!(r, p, {
                            let words = splat_words(s, &rows[r][step * W..][..W]);
                            short[r][p] = s.dot_short(short[r][p], words, s.load(&panels[p][step]));
                        });
                    })+
                    each!(r, p, sums[r][p] = s.add_i32(sums[r][p], s.widen(short[r][p])));
                };
            }
            for run in span.start..span.end.min(whole) {
                // The compiler unrolls no loop of a whole run, and then needs an index register.
                run!(run, 0..2, 2..4, 4..6, 6..8, 8..10, 10..12, 12..14, 14..RUN);
            }
            if span.end > whole {
                run!(whole, 0..self.steps % RUN);
            }
            each!(r, p, s.store(sums[r][p], &mut out[p][tile * R + r]));
        }
        P
    }
}

/// One word or two, over and over.
#[inline(always)]
fn splat_words<S: Simd>(s: S, words: &[u32]) -> S::V {
    match words.first_chunk::<2>() {
        Some(&pair) => s.load(&[cast::<_, u64>(pair); LANES / 2]),
        None => s.splat_i32(words[0] as i32),
    }
}
