//! The filter for a few queries, which memory bandwidth limits: it reads four bits a dimension,
//! and the other four only for rows that those cannot rule out.

use std::ops::Range;

use bytemuck::cast;

use super::Batch;
use super::best::Best;
use super::queries::{Halves, Side, upper_bound};
use super::rows::{Candidate, Rows};
use crate::codes::{AHEAD_ROWS, Codes, Group, Layout, Plane};
use crate::product::nth_run;
use crate::quantize::{MIDDLE, ZERO_CODE};
use crate::simd::lanes::{first_lanes, set_bits};
use crate::simd::path::kernel;
use crate::simd::{BYTES, LANES, Simd};

/// With more queries, arithmetic and the rows left over cost more than the bytes saved.
pub const MAX_QUERIES: usize = 4;
/// A step adds at most `4 * 15 * 127` to a short sum, so this many fit in 16 bits.
const SHORT_STEPS: usize = 4;

/// The rows that the high plane left for a query, with their products so far.
#[derive(Default)]
pub struct Left {
    rows: Vec<u32>,
    products: Vec<i32>,
}

struct Query<'a> {
    halves: &'a [u8],
    side: Side<f32>,
    /// The sum of its codes.
    sum: i32,
    best: &'a Best,
}

/// Adds to `out` every pair that the codes cannot rule out.
#[inline(never)]
pub fn filter<S: Simd>(
    s: S,
    batch: &Batch,
    codes: &Codes,
    rows: Rows,
    left: &mut [Left; MAX_QUERIES],
    out: &mut Vec<Candidate>,
) {
    let (halves, count) = (batch.queries.halves(s), batch.queries.count);
    let queries: [_; MAX_QUERIES] = std::array::from_fn(|i| {
        let Halves { side, sum, ref codes } = halves[i % count];
        Query { halves: codes, side, sum, best: &batch.best[i % count] }
    });
    let queries = &queries[..count];
    kernel!(s, {
        for (index, ids) in rows.now.chunks(LANES).enumerate() {
            match codes.run(ids) {
                Some(group) => first_pass(s, codes, &group, ids, queries, left),
                None => {
                    let group = codes.scattered(ids, rows.after(index * LANES + AHEAD_ROWS));
                    first_pass(s, codes, &group, ids, queries, left);
                }
            }
        }
    });
    for (number, (query, left)) in (0..).zip(queries.iter().zip(left)) {
        left.products.resize(left.rows.len().next_multiple_of(LANES), 0);
        kernel!(s, {
            for (ids, high) in left.rows.chunks(LANES).zip(left.products.chunks(LANES)) {
                let group = codes.scattered(ids, ids);
                let low = plane_products(s, &group, Plane::Low, query.halves);
                let offset = s.splat_i32((S::UNSIGNED_BIAS - MIDDLE) * query.sum);
                let product = s.add_i32(s.add_i32(s.load(high), low), offset);
                let open = set_bits(query.reachable(s, ids, product, group.facts(s, Plane::Low)));
                out.extend(open.map(|lane| Candidate { row: ids[lane], query: number }));
            }
        });
        left.rows.clear();
        left.products.clear();
    }
}

#[inline(always)]
fn first_pass<S: Simd>(
    s: S,
    codes: &Codes,
    group: &Group<impl Layout>,
    ids: &[u32],
    queries: &[Query],
    left: &mut [Left],
) {
    group.prefetch_rest(&[Plane::High]);
    for (query, left) in queries.iter().zip(left) {
        let high = plane_products(s, group, Plane::High, query.halves);
        let offset = (16 * S::UNSIGNED_BIAS + MIDDLE - ZERO_CODE).wrapping_mul(query.sum);
        let product = s.add_i32(s.shift_left(high, 4), s.splat_i32(offset));
        for lane in set_bits(query.reachable(s, ids, product, group.facts(s, Plane::High))) {
            codes.prefetch(Plane::Low, ids[lane]);
            left.rows.push(ids[lane]);
            left.products.push(cast::<_, [i32; LANES]>(product)[lane]);
        }
    }
}

impl Query<'_> {
    /// The lanes of those `rows` that may still be among the best.
    #[inline(always)]
    fn reachable<S: Simd>(
        &self,
        s: S,
        rows: &[u32],
        product: S::V,
        (scale, error): (S::V, S::V),
    ) -> u16 {
        let query = Side { scale: s.splat(self.side.scale), error: s.splat(self.side.error) };
        let bound = upper_bound(s, s.mul(s.i32_to_f32(product), scale), query, error);
        !s.less(bound, s.splat(self.best.floor(rows[0]))) & first_lanes(rows.len())
    }
}

/// The dot products of a query, in two halves, with one plane of each row.
#[inline(always)]
fn plane_products<S: Simd>(s: S, group: &Group<impl Layout>, plane: Plane, query: &[u8]) -> S::V {
    if !S::SHORT_SUMS || group.steps() <= SHORT_STEPS {
        return some_steps(s, group, plane, query, 0..group.steps());
    }
    let mut products = s.zero();
    for run in 0..group.steps().div_ceil(SHORT_STEPS) {
        let steps = nth_run(run, SHORT_STEPS, group.steps());
        products = s.add_i32(products, some_steps(s, group, plane, query, steps));
    }
    products
}

#[inline(always)]
fn some_steps<S: Simd>(
    s: S,
    group: &Group<impl Layout>,
    plane: Plane,
    query: &[u8],
    steps: Range<usize>,
) -> S::V {
    let height = if S::MANY_REGISTERS { 8 } else { 4 };
    let (first, second) = query.as_chunks::<BYTES>().0.split_at(group.steps());
    let second = &second[..group.steps()];
    let nibbles = s.splat_i32(0x0f0f_0f0f);
    let mut quarters = [s.zero(); 4];
    for part in 0..LANES / height {
        let mut sums = [s.zero(); 8];
        for step in steps.start..steps.end.min(group.steps()) {
            let halves = [s.load(&first[step]), s.load(&second[step])];
            for i in 0..height {
                if let Plane::High = plane {
                    group.prefetch(plane, part * height + i, step);
                }
                let bytes = group.load(s, plane, part * height + i, step);
                sums[i] = s.dot_short(sums[i], s.and(bytes, nibbles), halves[0]);
                sums[i] = s.dot_short(sums[i], s.and(s.shift_right(bytes, 4), nibbles), halves[1]);
            }
        }
        for i in 0..height / 4 {
            quarters[part * height / 4 + i] = s.gather_short(sums.as_chunks().0[i]);
        }
    }
    s.total_short(quarters)
}
