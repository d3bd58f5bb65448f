//! The tiled product behind cosine matrices, InfoNCE, the int8 scan and the encoder.
//!
//! One side is a few plain rows. The other is packed in panels of sixteen columns, one column a
//! lane. Each step broadcasts a 32-bit word of a row, which is one float or four bytes, and
//! multiplies it into every lane, so that nothing is summed across lanes.

use std::ops::Range;

use crate::simd::lanes::transpose;
use crate::simd::path::kernel;
use crate::simd::{BYTES as LINE, LANES, Simd, prefetch_line};

pub const MAX_ROWS: usize = 8;
/// The words of results for each panel: a vector for each row.
pub const PANEL_SUMS: usize = MAX_ROWS * LANES;

/// Addresses that the product prefetches, one each turn of its loop, so that fetching what comes next
/// overlaps with arithmetic.
#[derive(Default)]
pub struct Ahead {
    lines: Vec<usize>,
    len: usize,
    done: usize,
}

#[inline(always)]
pub fn prefetch_address(address: usize) {
    prefetch_line(std::ptr::without_provenance::<u8>(address));
}

impl Ahead {
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.len, self.done) = (0, 0);
    }

    /// Adds the addresses `base + offsets[i]`.
    #[inline(always)]
    pub fn push(&mut self, base: usize, offsets: &[usize; LANES]) {
        self.reserve(self.len + LANES);
        let lines = &mut self.lines[self.len..][..LANES];
        for i in 0..LANES {
            lines[i] = base + offsets[i];
        }
        self.len += LANES;
    }

    /// Adds an address in each cache line of `range`.
    pub fn push_range(&mut self, range: Range<usize>) {
        let lines = (range.start & !(LINE - 1)..range.end).step_by(LINE);
        let end = self.len + lines.len();
        self.reserve(end);
        self.lines[self.len..end].iter_mut().zip(lines).for_each(|(slot, line)| *slot = line);
        self.len = end;
    }

    /// The next `count` addresses. Past the last come stale ones, which do no harm.
    #[inline(always)]
    pub fn take(&mut self, count: usize) -> &[usize] {
        let start = self.done.min(self.len);
        self.done += count;
        self.reserve(start + count);
        &self.lines[start..][..count]
    }

    /// All that were added and not yet taken.
    pub fn rest(&mut self) -> &[usize] {
        self.take(self.len.saturating_sub(self.done))
    }

    #[inline(always)]
    fn reserve(&mut self, len: usize) {
        if self.lines.len() < len {
            // An address that is not mapped would cost a walk of the page tables each time.
            let idle = std::ptr::from_ref(self).addr();
            self.lines.resize(len, idle);
        }
    }
}

/// Packs up to sixteen `rows`, `stride` words apart, as one panel. Missing columns are zero.
#[inline(never)]
pub fn pack_panel<S: Simd>(s: S, rows: &[u32], stride: usize, panel: &mut [u32]) {
    let count = rows.len() / stride;
    kernel!(s, {
        for (block, out) in panel.chunks_mut(LANES * LANES).enumerate() {
            let mut square = [s.zero(); LANES];
            for row in 0..LANES {
                if row < count {
                    square[row] = s.load(&rows[row * stride + block * LANES..]);
                }
            }
            let square = transpose(s, square);
            for (step, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                s.store(square[step], out);
            }
        }
    })
}

/// Multiplies the first `FLOAT_ROWS` (or `BYTE_ROWS`) of `rows` with every panel. The vector for
/// panel `p` and row `r` goes to `out[p * PANEL_SUMS + r * LANES..]`.
#[inline(never)]
pub fn multiply<S: Simd, const BYTES: bool>(
    s: S,
    rows: &[&[u32]; MAX_ROWS],
    panels: &[u32],
    ahead: &mut Ahead,
    out: &mut [u32],
) {
    let panel_len = rows[0].len() * LANES;
    let count = out.len() / PANEL_SUMS;
    let mut done = 0;
    while done < count {
        let (panels, out) = (&panels[done * panel_len..], &mut out[done * PANEL_SUMS..]);
        let lines = ahead.take((rows[0].len() / 2).div_ceil(pairs_a_turn::<S>(BYTES)));
        // A lone panel is bound by loads, so four go as two and two.
        done += match count - done {
            left if S::PANELS == 1 || left == 1 => {
                kernel!(s, tile::<S, BYTES, 1>(s, rows, panels, lines, out))
            }
            2 | 4 => kernel!(s, tile::<S, BYTES, 2>(s, rows, panels, lines, out)),
            _ => kernel!(s, tile::<S, BYTES, 3>(s, rows, panels, lines, out)),
        };
    }
}

/// The first `P` panels, with every sum in a register. Returns `P`. Each shape is a kernel of its
/// own: inside a larger function, the compiler spills the rows' addresses.
#[inline(always)]
fn tile<S: Simd, const BYTES: bool, const P: usize>(
    s: S,
    rows: &[&[u32]; MAX_ROWS],
    panels: &[u32],
    lines: &[usize],
    out: &mut [u32],
) -> usize {
    let height = if BYTES { S::BYTE_ROWS } else { S::FLOAT_ROWS };
    // A copy stays in registers. Behind the reference, each prefetch would force a reload.
    let rows = *rows;
    let steps = rows[0].len();
    assert!(
        panels.len() >= P * steps * LANES && rows[..height].iter().all(|row| row.len() == steps)
    );
    let turn = pairs_a_turn::<S>(BYTES);
    let (lines, out) = (&lines[..(steps / 2).div_ceil(turn)], &mut out[..P * PANEL_SUMS]);
    let words = if BYTES { Words::UnsignedRows } else { Words::Floats };
    let sums: [[S::V; P]; MAX_ROWS] = accumulate(
        s,
        Shape { words, height, steps },
        // SAFETY: these rows have `steps` words, as asserted above.
        #[inline(always)]
        |r, step| unsafe { *rows[r].get_unchecked(step) },
        // SAFETY: the assertion above covers `P` panels of `steps` vectors.
        #[inline(always)]
        |p, step| unsafe { s.load_unchecked(panels, (p * steps + step) * LANES) },
        #[inline(always)]
        |pair| {
            if pair % turn == 0 {
                // SAFETY: `lines` was cut to one address for each turn.
                prefetch_address(unsafe { *lines.get_unchecked(pair / turn) });
            }
        },
    );
    for r in 0..height {
        for p in 0..P {
            s.store(sums[r][p], &mut out[p * PANEL_SUMS + r * LANES..]);
        }
    }
    P
}

/// The pairs of steps in one turn of the loop.
#[inline(always)]
fn pairs_a_turn<S: Simd>(bytes: bool) -> usize {
    if S::UNROLLS_FLOATS && !bytes { 4 } else { 1 }
}

/// What a word holds.
#[derive(Clone, Copy)]
pub enum Words {
    Floats,
    /// Four bytes, unsigned in the rows and signed in the columns.
    UnsignedRows,
    /// Four bytes, signed in the rows and unsigned in the columns.
    SignedRows,
}

/// The sizes of a tile. All but `steps` should be constants, so that the sums stay in registers.
#[derive(Clone, Copy)]
pub struct Shape {
    pub words: Words,
    pub height: usize,
    pub steps: usize,
}

/// The loop of every product. Sum `[r][p]` is that of `word(r, step) * column(p, step)` over the
/// steps, in order, for `r < height`. `between(pair)` runs before each whole pair of steps.
#[inline(always)]
pub fn accumulate<S: Simd, const R: usize, const P: usize>(
    s: S,
    Shape { words, height, steps }: Shape,
    word: impl Fn(usize, usize) -> u32,
    column: impl Fn(usize, usize) -> S::V,
    between: impl Fn(usize),
) -> [[S::V; P]; R] {
    let mut sums = [[s.zero(); P]; R];
    macro_rules! step {
        ($step:expr) => {
            let mut columns = [s.zero(); P];
            for p in 0..P {
                columns[p] = column(p, $step);
            }
            for r in 0..height {
                let word = s.splat_i32(word(r, $step) as i32);
                for p in 0..P {
                    sums[r][p] = match words {
                        Words::Floats => s.mul_add(word, columns[p], sums[r][p]),
                        Words::UnsignedRows => s.dot_bytes(sums[r][p], word, columns[p]),
                        Words::SignedRows => s.dot_bytes(sums[r][p], columns[p], word),
                    };
                }
            }
        };
    }
    macro_rules! pairs {
        ($($pair:expr),+) => {{$(
            between($pair);
            step!(2 * $pair);
            step!(2 * $pair + 1);
        )+}};
    }
    let is_unrolled = pairs_a_turn::<S>(!matches!(words, Words::Floats)) == 4;
    let turns = if is_unrolled { steps / 8 } else { 0 };
    for turn in 0..turns {
        pairs!(4 * turn, 4 * turn + 1, 4 * turn + 2, 4 * turn + 3);
    }
    for pair in 4 * turns..steps / 2 {
        pairs!(pair);
    }
    if steps % 2 == 1 {
        step!(steps - 1);
    }
    sums
}
