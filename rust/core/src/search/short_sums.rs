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
use crate::simd::path::kernel;
use crate::simd::{LANES, Simd};
use crate::tile::{Ahead, prefetch_address};

/// The steps between two widenings. More would need a coarser query.
const RUN: usize = 16;
/// The most that the magnitudes of a query's codes add up to in one sum. Rows lie within 128 of
/// their zero, so this leaves over 14,000 of a sum's range for products below zero.
const MAGNITUDES: f32 = 400.0;
/// The runs that all rows go through before the next, while the queries stay in the nearest cache.
const SPAN: usize = 6;

/// The code for the largest value of a padded query, if the instruction set allows as much.
pub fn limit(unit: &[f32]) -> f32 {
    let (mut peaks, mut most) = ([0.0_f32; 4], f32::MIN_POSITIVE);
    for run in unit.as_chunks::<4>().0.chunks(RUN) {
        let mut sums = [0.0; 4];
        for word in run {
            sums = from_fn(|i| sums[i] + word[i].abs());
            peaks = from_fn(|i| peaks[i].max(word[i].abs()));
        }
        most = most.max(sums[0] + sums[1]).max(sums[2] + sums[3]);
    }
    MAGNITUDES * peaks.into_iter().fold(0.0, f32::max) / most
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
    queries: usize,
    steps: usize,
}

impl Runs {
    /// Cuts `panels` of `steps` vectors into runs, and takes their starts out of `offsets`.
    pub fn new(panels: &[u32], steps: usize, offsets: &mut [i32]) -> Self {
        let (queries, count) = (offsets.len(), offsets.len().div_ceil(LANES));
        let mut words = Aligned::zeroed(steps.div_ceil(RUN) * count * (RUN + 1) * LANES);
        let runs: &mut [Run] = cast_slice_mut(&mut words);
        let panels = cast_slice::<u32, Lanes>(panels).chunks(steps);
        for (panel, (vectors, offsets)) in panels.zip(offsets.chunks_mut(LANES)).enumerate() {
            for (vectors, run) in vectors.chunks(RUN).zip(runs[panel..].iter_mut().step_by(count)) {
                run[..vectors.len()].copy_from_slice(vectors);
                let mut starts = [i32::from(i16::MAX); 2 * LANES];
                for &vector in vectors {
                    for (start, [a, b]) in starts.iter_mut().zip(cast::<_, [[i8; 2]; 32]>(vector)) {
                        *start -= i32::from(u8::MAX) * (i32::from(a.max(0)) + i32::from(b.max(0)));
                    }
                }
                run[RUN] = cast(starts.map(|start| start as i16));
                for (offset, [low, high]) in offsets.iter_mut().zip(starts.as_chunks().0) {
                    *offset -= low + high;
                }
            }
        }
        Self { words, queries, steps }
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
        let (left, runs) = (self.queries - first * LANES, self.steps.div_ceil(RUN));
        let rows = (cast_slice(&rows[..LANES * stride]), stride / size_of::<[u32; RUN]>());
        let mut done = 0;
        for start in (0..runs).step_by(SPAN) {
            let span = start..runs.min(start + SPAN);
            let lines = ahead.take(LANES * span.len());
            macro_rules! tiles {
                ($rows:literal, $panels:expr, $lanes:expr) => {
                    kernel!(
                        s,
                        self.tiles::<S, $rows, $panels, $lanes>(s, rows, first, span, lines, out)
                    )
                };
            }
            // With one row, the multiplications read the queries from memory themselves, which
            // saves instructions. With few queries, that would take too many loads.
            done = match (left, left.div_ceil(LANES)) {
                (..=8, _) => tiles!(4, 1, 8),
                (_, 1) => tiles!(4, 1, LANES),
                (_, 2 | 4) => tiles!(1, 2, LANES),
                _ => tiles!(1, PANELS, LANES),
            };
        }
        for &line in ahead.rest() {
            prefetch_address(line);
        }
        &out[..done]
    }

    /// Takes all rows, `R` at a time, through a `span` of the runs of `P` panels. Only `KEPT` lanes
    /// are stored, so the compiler drops the work on the others. Returns `P`.
    #[inline(always)]
    fn tiles<S: Simd, const R: usize, const P: usize, const KEPT: usize>(
        &self,
        s: S,
        (rows, stride): (&[[u32; RUN]], usize),
        first: usize,
        span: Range<usize>,
        lines: &[usize],
        out: &mut [Sums; PANELS],
    ) -> usize {
        let (runs, count) = (cast_slice::<u32, Run>(&self.words), self.queries.div_ceil(LANES));
        let (lines, whole) = (lines.as_chunks::<R>().0, self.steps / RUN);
        assert!(first + P <= count && span.end * count <= runs.len());
        assert!(span.end <= stride && LANES * stride <= rows.len());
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
                    // SAFETY: the assertions above cover every tile and every run of the span.
                    let (lines, rows, panels) = unsafe {
                        (
                            lines.get_unchecked(tile * span.len() + $run - span.start),
                            from_fn::<_, R, _>(|r| rows.get_unchecked((tile * R + r) * stride + $run)),
                            runs.get_unchecked($run * count + first..$run * count + first + P),
                        )
                    };
                    for &line in lines {
                        prefetch_address(line);
                    }
                    let mut short = [[s.zero(); P]; R];
                    each!(r, p, short[r][p] = s.load(&panels[p][RUN]));
                    $(for step in $steps {
                        each!(r, p, {
                            let word = s.splat_i32(rows[r][step] as i32);
                            short[r][p] = s.dot_short(short[r][p], word, s.load(&panels[p][step]));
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
            each!(r, p, {
                out[p][tile * R + r][..KEPT].copy_from_slice(&cast::<_, Lanes>(sums[r][p])[..KEPT]);
            });
        }
        P
    }
}
