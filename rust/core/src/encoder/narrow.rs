//! The exact product of bytes on an instruction set that adds neighbouring products in 16 bits.
//!
//! There, widening a sum costs as much as making it. A sum of 16 bits holds any inputs as long as
//! its codes of each sign add up to [`ROOM`] at most. So each step is paired with another that
//! leaves it that room in all rows, and the two are widened once. Where two neighbouring codes
//! are too large even by themselves, the second is multiplied in an extra step: a spill.

use bytemuck::cast;

use super::states::TILE;
use super::weights::STEPS;
use crate::simd::{LANES, Simd, prefetch_line};

/// The rows that share their pairs and their spills.
pub const ROWS: usize = 4;
/// 255 times this fits an `i16`.
const ROOM: u16 = 128;
const PREFETCHED_PAIRS: usize = 48;

pub const fn is_narrow<S: Simd>() -> bool {
    S::SIGNED_LIMIT < 127.0
}

/// The codes of a layer, for each [`ROWS`] rows of each slice in turn.
pub struct Narrow {
    pairs: Vec<[Step; 2]>,
    spills: Vec<[Spill; ROWS]>,
    /// Where the pairs and the spills of each group of rows begin.
    starts: Vec<[usize; 2]>,
}

/// A word of codes for each row. `at` is where its inputs lie in a panel.
#[derive(Clone, Copy)]
struct Step {
    at: u32,
    words: [u32; ROWS],
}

#[derive(Clone, Copy, Default)]
struct Spill {
    at: u32,
    word: u32,
}

/// For each sum of 16 bits in a step, how much its codes of each sign add up to.
type Load = [[u16; 2 * ROWS]; 2];

impl Narrow {
    /// Each tile has a word for each of [`TILE`] rows at each of up to [`STEPS`] steps.
    pub fn new<'a>(tiles: impl Iterator<Item = &'a [u32]>) -> Self {
        let mut narrow = Self { pairs: Vec::new(), spills: Vec::new(), starts: vec![[0, 0]] };
        let (mut single, mut taken) = (Vec::new(), <[Vec<Spill>; ROWS]>::default());
        for tile in tiles {
            assert!(tile.len() <= STEPS * TILE);
            for group in 0..TILE / ROWS {
                for (step, words) in tile.as_chunks::<TILE>().0.iter().enumerate() {
                    let words = words.as_chunks().0[group];
                    let mut step = Step { at: (step * LANES) as u32, words };
                    let mut load = step.load();
                    if !fits(&load, &Load::default()) {
                        step.spill(&load, &mut taken);
                        load = step.load();
                    }
                    match single.iter().position(|(_, other)| fits(&load, other)) {
                        Some(found) => narrow.pairs.push([single.swap_remove(found).0, step]),
                        None => single.push((step, load)),
                    }
                }
                let alone = |(Step { at, words }, _)| words.map(|word| Spill { at, word });
                narrow.spills.extend(single.drain(..).map(alone));
                while taken.iter().any(|row| !row.is_empty()) {
                    narrow.spills.push(taken.each_mut().map(|row| row.pop().unwrap_or_default()));
                }
                narrow.starts.push([narrow.pairs.len(), narrow.spills.len()]);
            }
        }
        narrow.pairs.shrink_to_fit();
        narrow
    }

    /// The sums of the rows from `row` on with a `panel`. Rows are numbered through all slices.
    #[inline(always)]
    pub fn multiply<S: Simd>(&self, s: S, row: usize, panel: &[u32]) -> [S::V; ROWS] {
        let (start, end) = (self.starts[row / ROWS], self.starts[row / ROWS + 1]);
        assert!(panel.len() >= STEPS * LANES);
        macro_rules! inputs {
            ($at:expr) => {
                // SAFETY: `new` takes at most `STEPS` steps, and the panel has as many vectors.
                unsafe { s.load_unchecked(panel, $at as usize) }
            };
        }
        let mut sums = [s.zero(); ROWS];
        for pair in &self.pairs[start[0]..end[0]] {
            prefetch_line(std::ptr::from_ref(pair).wrapping_add(PREFETCHED_PAIRS));
            let (first, second) = (inputs!(pair[0].at), inputs!(pair[1].at));
            for r in 0..ROWS {
                let short = s.dot_short(s.zero(), first, s.splat_i32(pair[0].words[r] as i32));
                let short = s.dot_short(short, second, s.splat_i32(pair[1].words[r] as i32));
                sums[r] = s.add_i32(sums[r], s.widen(short));
            }
        }
        for spills in &self.spills[start[1]..end[1]] {
            for r in 0..ROWS {
                let word = s.splat_i32(spills[r].word as i32);
                sums[r] = s.dot_bytes(sums[r], inputs!(spills[r].at), word);
            }
        }
        sums
    }
}

impl Step {
    fn load(&self) -> Load {
        let mut load = Load::default();
        for (sum, codes) in cast::<_, [i16; 2 * ROWS]>(self.words).into_iter().enumerate() {
            let (a, b) = (codes << 8 >> 8, codes >> 8);
            load[0][sum] = (a.max(0) + b.max(0)) as u16;
            load[1][sum] = -(a.min(0) + b.min(0)) as u16;
        }
        load
    }

    /// Moves the second code of each sum that has no room to its row of `taken`.
    fn spill(&mut self, [above, below]: &Load, taken: &mut [Vec<Spill>; ROWS]) {
        for r in 0..ROWS {
            let [low, high] = [2 * r, 2 * r + 1].map(|i| u32::from(above[i].max(below[i]) > ROOM));
            let word = self.words[r] & (low * 0xff00 + high * 0xff00_0000);
            if word != 0 {
                self.words[r] ^= word;
                taken[r].push(Spill { at: self.at, word });
            }
        }
    }
}

fn fits(a: &Load, b: &Load) -> bool {
    let mut excess = [0; 2 * ROWS];
    for i in 0..2 * ROWS {
        excess[i] =
            (a[0][i] + b[0][i]).saturating_sub(ROOM) | (a[1][i] + b[1][i]).saturating_sub(ROOM);
    }
    cast::<_, u128>(excess) == 0
}
