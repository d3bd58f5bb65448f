//! The filter for many queries, which arithmetic limits: whole bytes through the tiled product.

use bytemuck::{cast_slice, cast_slice_mut};

use super::queries::{Panels, Side, upper_bound};
use super::rows::{Candidate, Rows};
use super::{Batch, View};
use crate::Result;
use crate::aligned::Aligned;
use crate::codes::{AHEAD_ROWS, Group, Layout, Plane};
use crate::dot::{normalize, padded};
use crate::quantize::{ROW_LIMIT, quantize};
use crate::simd::lanes::{first_lanes, set_bits};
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
    let stride = dim.next_multiple_of(BYTES) + BYTES;
    let bytes = scratch.bytes.scratch((LANES + MAX_ROWS) * stride);
    let sums = scratch.sums.scratch(count.div_ceil(LANES) * PANEL_SUMS);
    let (floors, ahead) = (&mut scratch.floors, &mut scratch.ahead);
    floors.clear();
    floors.extend(batch.best.iter().map(|best| best.floor(rows.now[0])));
    floors.resize(panels.scales.len(), f32::INFINITY);
    kernel!(s, {
        for (index, ids) in rows.now.chunks(LANES).enumerate() {
            let upcoming = rows.after(index * LANES + AHEAD_ROWS);
            let facts = code_rows(s, view, ids, upcoming, &mut scratch.units, ahead, bytes)?;
            for top in (0..ids.len()).step_by(S::BYTE_ROWS) {
                let words = cast_slice::<u8, u32>(&bytes[top * stride..]);
                let words = std::array::from_fn(|i| &words[i * stride / 4..][..dim.div_ceil(4)]);
                multiply::<S, true>(s, &words, &panels.words, ahead, cast_slice_mut(sums));
                for (panel, sums) in sums.as_chunks().0.iter().enumerate() {
                    let first = panel * LANES;
                    let bounds = bounds(s, panels, first, &facts, top, sums);
                    let open = reaching(s, &bounds, s.load(&floors[first..]), count - first);
                    for (first_row, open) in [(top, open as u64), (top + 4, (open >> 64) as u64)] {
                        for bit in set_bits(open) {
                            let Some(&row) = ids.get(first_row + bit / LANES) else { break };
                            if out.len() < PREFETCHED_CANDIDATES {
                                prefetch(view.vectors.row(row as usize));
                            }
                            out.push(Candidate { row, query: (first + bit % LANES) as u32 });
                        }
                    }
                }
            }
        }
        Ok(())
    })
}

/// The bounds of a tile: a vector for each row from `top` on, and a lane for each query from
/// `first` on.
#[inline(always)]
fn bounds<S: Simd>(
    s: S,
    panels: &Panels,
    first: usize,
    facts: &Side<[f32; LANES]>,
    top: usize,
    sums: &[u32; PANEL_SUMS],
) -> [S::V; MAX_ROWS] {
    let query =
        Side { scale: s.load(&panels.scales[first..]), error: s.load(&panels.errors[first..]) };
    let offset = s.load(&panels.offsets[first..]);
    let scales = &facts.scale[top..][..S::BYTE_ROWS];
    let errors = &facts.error[top..][..S::BYTE_ROWS];
    let mut bounds = [s.zero(); MAX_ROWS];
    for i in 0..S::BYTE_ROWS {
        let product = s.add_i32(s.load(&sums[i * LANES..]), offset);
        let row = Side { scale: s.splat(scales[i]), error: s.splat(errors[i]) };
        bounds[i] = upper_bound(s, product, query, row);
    }
    bounds
}

/// Sixteen bits for each row: which of the first `queries` lanes reach their floor.
#[inline(always)]
fn reaching<S: Simd>(s: S, bounds: &[S::V; MAX_ROWS], floors: S::V, queries: usize) -> u128 {
    let mut highest = s.splat(f32::MIN);
    for i in 0..S::BYTE_ROWS {
        highest = s.max(bounds[i], highest);
    }
    let mut open = 0;
    if s.less(highest, floors) != u16::MAX {
        for i in 0..S::BYTE_ROWS {
            open |= u128::from(!s.less(bounds[i], floors) & first_lanes(queries)) << (i * LANES);
        }
    }
    open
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
