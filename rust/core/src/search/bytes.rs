//! The filter for many queries, which arithmetic limits: whole bytes through the tiled product.

use bytemuck::{cast, cast_slice, cast_slice_mut, from_bytes_mut};

use super::queries::{Panels, Side, upper_bound};
use super::rows::{Candidate, Rows};
use super::short_sums;
use super::{Batch, View};
use crate::Result;
use crate::aligned::Aligned;
use crate::codes::{AHEAD_ROWS, Group, Layout, Plane};
use crate::dot::{normalize, padded};
use crate::quantize::{ROW_LIMIT, quantize};
use crate::simd::lanes::{Fold, first_lanes, set_bits};
use crate::simd::path::kernel;
use crate::simd::{BYTES, LANES, Simd, prefetch};
use crate::tile::{Ahead, MAX_ROWS, PANEL_SUMS, multiply};

/// More candidates than this in a block share their rows, so fetching each would be waste.
const PREFETCHED_CANDIDATES: usize = 64;

#[derive(Default)]
pub struct Scratch {
    floors: Vec<f32>,
    units: Aligned<f32>,
    bytes: Aligned<u8>,
    sums: Aligned<u32>,
    ahead: Ahead,
}

/// Adds to `out` every pair that the codes cannot rule out.
#[inline(never)]
pub fn filter<S: Simd>(
    s: S,
    batch: &Batch,
    view: &View,
    rows: Rows,
    scratch: &mut Scratch,
    out: &mut Vec<Candidate>,
) -> Result<()> {
    let (count, dim) = (batch.queries.count, batch.queries.dim);
    let panels = batch.queries.panels(s);
    let (steps, stride) = (dim.div_ceil(4), dim.next_multiple_of(BYTES) + BYTES);
    let bytes = scratch.bytes.scratch((LANES + MAX_ROWS) * stride);
    let sums = scratch.sums.scratch(match S::SHORT_SUMS {
        true => short_sums::PANELS * LANES * LANES,
        false => count.div_ceil(LANES) * PANEL_SUMS,
    });
    let (floors, ahead) = (&mut scratch.floors, &mut scratch.ahead);
    floors.clear();
    floors.extend(batch.best.iter().map(|best| best.floor(rows.now[0])));
    floors.resize(panels.scales.len(), f32::INFINITY);
    kernel!(s, {
        for (index, ids) in rows.now.chunks(LANES).enumerate() {
            let upcoming = rows.after(index * LANES + AHEAD_ROWS);
            let facts = code_rows(s, view, ids, upcoming, &mut scratch.units, ahead, bytes)?;
            let most_error = Fold::Max.totals(s, [s.load(&facts.error); 4])[0];
            let sieve =
                Sieve { view, ids, facts: &facts, most_error, queries: count, panels, floors };
            if S::SHORT_SUMS {
                let (mut panel, sums) = (0, from_bytes_mut(cast_slice_mut(sums)));
                while panel * LANES < count {
                    for sums in panels.runs.multiply(s, (bytes, stride), panel, ahead, sums) {
                        sieve.sift(s, 0, panel, sums, out);
                        panel += 1;
                    }
                }
                continue;
            }
            let rows = cast_slice::<u8, u32>(bytes);
            for top in (0..ids.len()).step_by(S::BYTE_ROWS) {
                let words = std::array::from_fn(|i| &rows[(top + i) * stride / 4..][..steps]);
                multiply::<S, true>(s, &words, &panels.words, ahead, sums);
                for (panel, sums) in sums.as_chunks::<PANEL_SUMS>().0.iter().enumerate() {
                    sieve.sift(s, top, panel, &sums.as_chunks().0[..S::BYTE_ROWS], out);
                }
            }
        }
        Ok(())
    })
}

/// Turns the products of up to sixteen rows into candidates.
struct Sieve<'a> {
    view: &'a View<'a>,
    ids: &'a [u32],
    facts: &'a Side<[f32; LANES]>,
    most_error: f32,
    queries: usize,
    panels: &'a Panels,
    floors: &'a [f32],
}

impl Sieve<'_> {
    /// `sums` has a vector for each row from `top` on, with a lane for each query of `panel`.
    #[inline(always)]
    fn sift<S: Simd>(
        &self,
        s: S,
        top: usize,
        panel: usize,
        sums: &[[u32; LANES]],
        out: &mut Vec<Candidate>,
    ) {
        let (panels, first) = (self.panels, panel * LANES);
        let query =
            Side { scale: s.load(&panels.scales[first..]), error: s.load(&panels.errors[first..]) };
        let (offset, floors) = (s.load(&panels.offsets[first..]), s.load(&self.floors[first..]));
        // A last tile may reach past the rows. What it finds there is dropped below.
        let (scales, errors) = (&self.facts.scale, &self.facts.error);
        macro_rules! product {
            ($i:expr) => {
                s.mul(
                    s.i32_to_f32(s.add_i32(s.load(&sums[$i]), offset)),
                    s.splat(scales[(top + $i) % LANES]),
                )
            };
        }
        let mut highest = s.splat(f32::MIN);
        for i in 0..sums.len() {
            highest = s.max(product!(i), highest);
        }
        if s.less(upper_bound(s, highest, query, s.splat(self.most_error)), floors) == u16::MAX {
            return;
        }
        // Sixteen bits for each row. Gathering them first saves a hard branch for each.
        let mut open = [0; LANES];
        for i in 0..sums.len() {
            let bound = upper_bound(s, product!(i), query, s.splat(errors[(top + i) % LANES]));
            open[i] = !s.less(bound, floors) & first_lanes(self.queries - first);
        }
        for (four, open) in cast::<_, [u64; 4]>(open).into_iter().enumerate() {
            for bit in set_bits(open) {
                let Some(&row) = self.ids.get(top + 4 * four + bit / LANES) else { break };
                if out.len() < PREFETCHED_CANDIDATES {
                    prefetch(self.view.vectors.row(row as usize));
                }
                out.push(Candidate { row, query: (first + bit % LANES) as u32 });
            }
        }
    }
}

/// Writes the codes of up to sixteen `rows`, unpacked or made on the spot.
#[inline(always)]
fn code_rows<S: Simd>(
    s: S,
    view: &View,
    rows: &[u32],
    upcoming: &[u32],
    units: &mut Aligned<f32>,
    ahead: &mut Ahead,
    out: &mut [u8],
) -> Result<Side<[f32; LANES]>> {
    let dim = view.vectors.dim();
    let stride = dim.next_multiple_of(BYTES) + BYTES;
    if let Some(codes) = &view.codes {
        return Ok(match codes.run(rows) {
            Some(group) => unpack(s, &group, ahead, stride, out),
            None => unpack(s, &codes.scattered(rows, upcoming), ahead, stride, out),
        });
    }
    let mut facts = Side { scale: [0.0; LANES], error: [0.0; LANES] };
    let units = units.scratch(rows.len() * padded(dim));
    normalize(s, &view.vectors, rows, units)?;
    for (i, unit) in units.chunks(padded(dim)).enumerate() {
        if let Some(&next) = upcoming.get(i) {
            prefetch(view.vectors.row(next as usize));
        }
        let coded = quantize::<S, false>(s, unit, dim, ROW_LIMIT, &mut out[i * stride..]);
        (facts.scale[i], facts.error[i]) = (coded.scale, coded.fine_error);
    }
    Ok(facts)
}

#[inline(always)]
fn unpack<S: Simd>(
    s: S,
    group: &Group<impl Layout>,
    ahead: &mut Ahead,
    stride: usize,
    out: &mut [u8],
) -> Side<[f32; LANES]> {
    group.prefetch_rest(&[Plane::High, Plane::Low]);
    group.list_upcoming(ahead);
    group.unpack(s, stride, out);
    let (scale, error) = group.facts(s, Plane::Low);
    Side { scale: s.to_array(scale), error: s.to_array(error) }
}
