//! Reading stored codes, sixteen rows at a time. Whatever the bytes hold, reading them is safe.

use super::{FACT_BYTES, check_len, plane_len};
use crate::simd::{BYTES, LANES, Simd, prefetch, prefetch_line};
use crate::tile::Ahead;
use crate::{Matrix, Result};

/// How far ahead of reading the codes are prefetched.
pub const AHEAD_ROWS: usize = 32;
const PAGE: usize = 4096;

/// While a run of `pages` pages is read in order, the next run is fetched with all its pages side
/// by side, since memory delivers four streams a quarter faster than one. This gives the place in
/// the first of those pages that goes with the address being `read`.
#[inline(always)]
fn in_next_pages(read: usize, pages: usize) -> usize {
    let run = pages * PAGE;
    (read / run + 1) * run + read % run / pages
}

#[derive(Clone, Copy, Debug)]
pub enum Plane {
    High,
    Low,
}

#[derive(Clone, Copy, Debug)]
pub struct Codes<'a> {
    /// Each runs to the end of all codes, so whole vectors can be read from its last row.
    planes: [&'a [u8]; 2],
    facts: &'a [[u8; FACT_BYTES]],
    half: usize,
}

impl<'a> Codes<'a> {
    pub fn new(vectors: &Matrix, bytes: &'a [u8]) -> Result<Self> {
        check_len(vectors, bytes.len())?;
        let plane = plane_len(vectors.rows(), vectors.dim());
        let facts = &bytes[2 * plane..].as_chunks().0[..vectors.rows()];
        let half = vectors.dim().div_ceil(2);
        Ok(Self { planes: [bytes, &bytes[plane..]], facts, half })
    }

    /// The rising `rows`, if they are sixteen neighbours.
    #[inline(always)]
    pub fn run(&self, rows: &[u32]) -> Option<Group<'a, Run>> {
        let [first, .., last] = *rows.first_chunk::<LANES>()?;
        let is_run =
            last as usize == first as usize + LANES - 1 && (last as usize) < self.facts.len();
        is_run.then_some(Group { codes: *self, rows: Run { first: first as usize } })
    }

    /// The first sixteen of `rows`, and of `upcoming`. The last stands in for any that are missing.
    #[inline(always)]
    pub fn scattered(&self, rows: &[u32], upcoming: &[u32]) -> Group<'a, Scattered> {
        let sixteen = |rows: &[u32]| match rows.first_chunk() {
            Some(&sixteen) => sixteen,
            None => std::array::from_fn(|i| rows[i.min(rows.len() - 1)]),
        };
        let rows = Scattered { ids: sixteen(rows), upcoming: sixteen(upcoming) };
        assert!((rows.ids.into_iter().fold(0, u32::max) as usize) < self.facts.len());
        Group { codes: *self, rows }
    }

    #[inline(always)]
    pub fn prefetch(&self, plane: Plane, row: u32) {
        let half = self.half;
        prefetch(&self.planes[plane as usize][row as usize * half..][..half]);
    }
}

/// Where sixteen rows lie. Neighbours need far fewer instructions to address.
pub trait Layout: Copy {
    const IS_RUN: bool;
    fn id(&self, row: usize) -> usize;
    /// The row to prefetch while `row` is read.
    fn upcoming(&self, row: usize) -> usize;
}

#[derive(Clone, Copy)]
pub struct Run {
    first: usize,
}

impl Layout for Run {
    const IS_RUN: bool = true;

    #[inline(always)]
    fn id(&self, row: usize) -> usize {
        self.first + row % LANES
    }

    #[inline(always)]
    fn upcoming(&self, row: usize) -> usize {
        self.first + row + AHEAD_ROWS
    }
}

#[derive(Clone, Copy)]
pub struct Scattered {
    ids: [u32; LANES],
    upcoming: [u32; LANES],
}

impl Layout for Scattered {
    const IS_RUN: bool = false;

    #[inline(always)]
    fn id(&self, row: usize) -> usize {
        self.ids[row] as usize
    }

    #[inline(always)]
    fn upcoming(&self, row: usize) -> usize {
        self.upcoming[row] as usize
    }
}

/// Sixteen rows, all known to be rows of the codes.
pub struct Group<'a, L> {
    codes: Codes<'a>,
    rows: L,
}

impl<L: Layout> Group<'_, L> {
    /// The vectors that cover a row of a plane.
    #[inline(always)]
    pub fn steps(&self) -> usize {
        self.codes.half.div_ceil(BYTES)
    }

    /// The `step`th vector of the `row`th row. The last one runs on into other bytes.
    #[inline(always)]
    pub fn load<S: Simd>(&self, s: S, plane: Plane, row: usize, step: usize) -> S::V {
        assert!(step < self.steps());
        let start = self.rows.id(row) * self.codes.half + step * BYTES;
        // SAFETY: `start` lies within a row, and `Codes::new` saw 64 spare bytes after the planes.
        unsafe { s.load_unchecked(self.codes.planes[plane as usize], start) }
    }

    /// Prefetches what [`Self::load`] will read in a later group.
    #[inline(always)]
    pub fn prefetch(&self, plane: Plane, row: usize, step: usize) {
        let (plane, half) = (self.codes.planes[plane as usize].as_ptr(), self.codes.half);
        if !L::IS_RUN {
            return prefetch_line(
                plane.wrapping_add(self.rows.upcoming(row) * half + step * BYTES),
            );
        }
        // Four rows move on by four lines a step, and each fetches from a page of its own.
        let read = plane.addr() + self.rows.id(row / 4 * 4) * half + step * 4 * BYTES;
        prefetch_line(plane.with_addr(in_next_pages(read, 4) + row % 4 * PAGE));
    }

    /// Prefetches the upcoming facts, and the ends of rows that cross into one more cache line.
    #[inline(always)]
    pub fn prefetch_rest(&self, planes: &[Plane]) {
        let Codes { facts, half, .. } = self.codes;
        if L::IS_RUN {
            for row in [0, LANES / 2] {
                prefetch_line(facts.as_ptr().wrapping_add(self.rows.upcoming(row) + AHEAD_ROWS));
            }
            return;
        }
        for row in 0..LANES {
            let row = self.rows.upcoming(row);
            prefetch_line(facts.as_ptr().wrapping_add(row));
            for &plane in planes {
                prefetch_line(
                    self.codes.planes[plane as usize].as_ptr().wrapping_add((row + 1) * half - 1),
                );
            }
        }
    }

    /// Lists both planes of the upcoming rows, for the tiled product to prefetch.
    #[inline(always)]
    pub fn list_upcoming(&self, ahead: &mut Ahead) {
        ahead.clear();
        if L::IS_RUN {
            // Two pages of each plane make the four streams.
            let lines = const {
                let (mut lines, mut i) = ([0; LANES], 0);
                while i < LANES {
                    lines[i] = i / 2 * BYTES + i % 2 * PAGE;
                    i += 1;
                }
                lines
            };
            for step in 0..self.steps() {
                for plane in self.codes.planes {
                    let read = plane.as_ptr().addr() + self.rows.id(LANES - 1) * self.codes.half;
                    let read = (read / (LANES * BYTES) + step) * LANES * BYTES;
                    ahead.push(in_next_pages(read, 2), &lines);
                }
            }
            return;
        }
        let mut starts = [0; LANES];
        for row in 0..LANES {
            starts[row] = self.rows.upcoming(row) * self.codes.half;
        }
        for plane in self.codes.planes {
            for step in 0..self.steps() {
                ahead.push(plane.as_ptr().addr() + step * BYTES, &starts);
            }
        }
    }

    /// The rows' scales, and their errors once the planes down to `last` are read.
    #[inline(always)]
    pub fn facts<S: Simd>(&self, s: S, last: Plane) -> (S::V, S::V) {
        let mut gathered = [[0; FACT_BYTES]; LANES];
        let facts = if L::IS_RUN {
            &self.codes.facts[self.rows.id(0)..][..LANES]
        } else {
            for i in 0..LANES {
                gathered[i] = self.codes.facts[self.rows.id(i)];
            }
            &gathered
        };
        let (scales, errors) = s.unzip(s.load(facts), s.load(&facts[LANES / 2..]));
        match last {
            Plane::High => (scales, s.and(errors, s.splat_i32(!0xffff))),
            Plane::Low => (scales, s.shift_left(errors, 16)),
        }
    }

    /// Joins the planes into whole codes, with rows `stride` bytes apart. It may write 64 bytes
    /// past each row's codes.
    #[inline(always)]
    pub fn unpack<S: Simd>(&self, s: S, stride: usize, out: &mut [u8]) {
        let bottom = s.splat_i32(0x0f0f_0f0f);
        let (half, width) = (self.codes.half, self.steps() * BYTES);
        assert!(half + width <= stride && LANES * stride <= out.len());
        for row in 0..LANES {
            // Backwards, so that the second half overwrites what the first wrote past its end.
            for step in (0..self.steps()).rev() {
                let high = self.load(s, Plane::High, row, step);
                let low = self.load(s, Plane::Low, row, step);
                // The bottom of each high byte changes places with the top of the low one.
                let differ = s.and(s.xor(high, s.shift_right(low, 4)), bottom);
                let (first, second) = (s.xor(low, s.shift_left(differ, 4)), s.xor(high, differ));
                let start = row * stride + step * BYTES;
                // SAFETY: both end within the row's stride, which is within `out`, as asserted.
                unsafe {
                    s.store_unchecked(first, out, start);
                    s.store_unchecked(second, out, start + half);
                }
            }
        }
    }
}
