//! The filter for a few queries, which memory bandwidth limits: it reads four bits a dimension,
//! and the other four only for rows that those cannot rule out.

use bytemuck::cast_slice;

use super::Batch;
use super::queries::{Coded, Side, upper_bound};
use super::rows::{Candidate, Rows};
use crate::codes::{Codes, Plane};
use crate::dot::four_from;
use crate::quantize::{MIDDLE, ZERO_CODE};
use crate::simd::lanes::{Fold, first_lanes, set_bits};
use crate::simd::path::kernel;
use crate::simd::{BYTES, LANES, Simd};

/// With more queries, arithmetic and the rows left over cost more than the bytes saved.
pub const MAX_QUERIES: usize = 4;
const AHEAD_BYTES: usize = 4096;

/// For each query, the rows that the high plane left, with their products so far.
#[derive(Default)]
pub struct Scratch([(Vec<u32>, Vec<i32>); MAX_QUERIES]);

/// Adds to `out` every pair that the codes cannot rule out.
#[inline(never)]
pub fn filter<S: Simd>(
    s: S,
    batch: &Batch,
    codes: &Codes,
    rows: Rows,
    Scratch(left): &mut Scratch,
    out: &mut Vec<Candidate>,
) {
    let coded = batch.queries.coded(s, true);
    let left = &mut left[..batch.queries.count];
    let ahead = (AHEAD_BYTES / batch.queries.dim.div_ceil(2)).clamp(4, 64);
    let width = coded.words.len() * 4 / left.len();
    let halves = |query: usize| &cast_slice::<u32, u8>(&coded.words)[query * width..][..width];
    kernel!(s, {
        for (index, group) in rows.now.chunks(LANES).enumerate() {
            let facts = gather_facts(s, codes, group, Plane::High);
            let mut upcoming = rows.upcoming(index * LANES + ahead..(index + 1) * LANES + ahead);
            for (query, (ids, products)) in left.iter_mut().enumerate() {
                let high = plane_products(s, codes, Plane::High, group, halves(query), upcoming);
                upcoming = &[];
                let offset =
                    (16 * S::UNSIGNED_BIAS + MIDDLE - ZERO_CODE).wrapping_mul(coded.sums[query]);
                let product = s.add_i32(s.shift_left(high, 4), s.splat_i32(offset));
                let floor = batch.best[query].floor(group[0]);
                let open = reachable(s, coded, query, product, facts, floor);
                for lane in set_bits(open & first_lanes(group.len())) {
                    codes.prefetch(Plane::Low, group[lane]);
                    ids.push(group[lane]);
                    products.push(bytemuck::cast::<_, [i32; LANES]>(product)[lane]);
                }
            }
        }
        for (query, (ids, products)) in left.iter_mut().enumerate() {
            products.resize(ids.len().next_multiple_of(LANES), 0);
            for (group, coarse) in ids.chunks(LANES).zip(products.chunks(LANES)) {
                let facts = gather_facts(s, codes, group, Plane::Low);
                let low = plane_products(s, codes, Plane::Low, group, halves(query), &[]);
                let offset = s.splat_i32((S::UNSIGNED_BIAS - MIDDLE) * coded.sums[query]);
                let product = s.add_i32(s.add_i32(s.load(coarse), low), offset);
                let floor = batch.best[query].floor(group[0]);
                let open = reachable(s, coded, query, product, facts, floor);
                let lanes = set_bits(open & first_lanes(group.len()));
                out.extend(lanes.map(|lane| Candidate { row: group[lane], query: query as u32 }));
            }
            ids.clear();
            products.clear();
        }
    })
}

/// The lanes whose rows may score `floor` or more.
#[inline(always)]
fn reachable<S: Simd>(
    s: S,
    coded: &Coded,
    query: usize,
    product: S::V,
    rows: Side<S::V>,
    floor: f32,
) -> u16 {
    let query = Side { scale: s.splat(coded.scales[query]), error: s.splat(coded.errors[query]) };
    !s.less(upper_bound(s, product, query, rows), s.splat(floor))
}

/// The scales of up to sixteen rows, and their errors once the planes down to `last` are read.
#[inline(always)]
fn gather_facts<S: Simd>(s: S, codes: &Codes, rows: &[u32], last: Plane) -> Side<S::V> {
    let (scale, errors) = codes.gather_facts(s, rows);
    let error = match last {
        Plane::High => s.and(errors, s.splat_i32(!0xffff)),
        Plane::Low => s.shift_left(errors, 16),
    };
    Side { scale, error }
}

/// The dot products of a query with one plane of up to sixteen rows. Prefetches `upcoming`.
#[inline(always)]
fn plane_products<S: Simd>(
    s: S,
    codes: &Codes,
    plane: Plane,
    rows: &[u32],
    query: &[u8],
    upcoming: &[u32],
) -> S::V {
    let (first, second) = query.split_at(query.len() / 2);
    let nibbles = s.splat_i32(0x0f0f_0f0f);
    let mut quarters = [s.zero(); 4];
    for quarter in 0..rows.len().div_ceil(4) {
        for &row in upcoming.iter().skip(4 * quarter).take(4) {
            codes.prefetch(plane, row);
            codes.prefetch_facts(row);
        }
        let [a, b, c, d] = four_from(rows, 4 * quarter);
        let four =
            [codes.row(plane, a), codes.row(plane, b), codes.row(plane, c), codes.row(plane, d)];
        assert!(four[0].len() == first.len());
        let mut sums = [s.zero(); 4];
        for step in 0..first.len() / BYTES {
            let start = step * BYTES;
            // SAFETY: `start + BYTES` is within the first half, and the second is no shorter.
            let halves =
                unsafe { [s.load_unchecked(first, start), s.load_unchecked(second, start)] };
            for i in 0..4 {
                // SAFETY: all rows of a plane are as long as the first half, as asserted.
                let bytes = unsafe { s.load_unchecked(four[i], start) };
                sums[i] = s.dot_bytes(sums[i], s.and(bytes, nibbles), halves[0]);
                sums[i] = s.dot_bytes(sums[i], s.and(s.shift_right(bytes, 4), nibbles), halves[1]);
            }
        }
        quarters[quarter] = Fold::SumI32.four(s, sums);
    }
    Fold::SumI32.four(s, quarters)
}
