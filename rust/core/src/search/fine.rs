//! The filter for many queries, which arithmetic limits: whole bytes through the tiled product.

use bytemuck::{cast_slice, cast_slice_mut};

use super::queries::{Side, upper_bound};
use super::rows::{Candidate, Rows};
use super::{Batch, View};
use crate::Result;
use crate::aligned::Aligned;
use crate::codes::Plane;
use crate::dot::{normalize, padded};
use crate::quantize::{Quantized, ROW_LIMIT, quantize};
use crate::simd::lanes::{first_lanes, set_bits};
use crate::simd::path::kernel;
use crate::simd::{BYTES, LANES, Simd, prefetch};
use crate::tile::{Ahead, MAX_ROWS, PANEL_SUMS, multiply};

const AHEAD_ROWS: usize = 16;

#[derive(Default)]
pub struct Scratch {
    floors: Vec<f32>,
    units: Aligned<f32>,
    bytes: Aligned<u8>,
    sums: Aligned<u32>,
}

/// Adds to `out` every pair that the codes cannot rule out, row by row.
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
    let coded = batch.queries.coded(s, false);
    let stride = dim.next_multiple_of(BYTES);
    let bytes = scratch.bytes.scratch(MAX_ROWS * stride + BYTES);
    let sums = scratch.sums.scratch(count.div_ceil(LANES) * PANEL_SUMS);
    let floors = &mut scratch.floors;
    floors.clear();
    floors.extend(batch.best.iter().map(|best| best.floor(rows.now[0])));
    floors.resize(coded.scales.len(), 0.0);
    kernel!(s, {
        for (index, group) in rows.now.chunks(S::BYTE_ROWS).enumerate() {
            let start = index * S::BYTE_ROWS + AHEAD_ROWS;
            let upcoming = rows.upcoming(start..start + S::BYTE_ROWS);
            let facts = code_rows(s, view, group, upcoming, &mut scratch.units, bytes)?;
            let words = cast_slice::<u8, u32>(bytes);
            let words = std::array::from_fn(|i| &words[i * stride / 4..][..dim.div_ceil(4)]);
            let ahead = Ahead { start: std::ptr::null(), bytes_per_step: 0 };
            multiply::<S, true>(s, &words, &coded.words, ahead, cast_slice_mut(sums));
            for (panel, sums) in sums.as_chunks::<PANEL_SUMS>().0.iter().enumerate() {
                let first = panel * LANES;
                let scale = s.load(&coded.scales[first..]);
                let query = Side { scale, error: s.load(&coded.errors[first..]) };
                let (floor, offset) = (s.load(&floors[first..]), s.load(&coded.offsets[first..]));
                let mut open = [0; MAX_ROWS];
                for i in 0..S::BYTE_ROWS {
                    let product = s.add_i32(s.load(&sums[i * LANES..]), offset);
                    let row = Side {
                        scale: s.splat(facts[i].scale),
                        error: s.splat(facts[i].fine_error),
                    };
                    let bound = upper_bound(s, product, query, row);
                    open[i] = !s.less(bound, floor) & first_lanes(count - first);
                }
                if open != [0; MAX_ROWS] {
                    for (&row, lanes) in group.iter().zip(open) {
                        out.extend(
                            set_bits(lanes)
                                .map(|lane| Candidate { row, query: (first + lane) as u32 }),
                        );
                    }
                }
            }
        }
        Ok(())
    })
}

/// Writes the codes of `rows`, unpacked or made on the spot, each from a cache line on.
#[inline(always)]
fn code_rows<S: Simd>(
    s: S,
    view: &View,
    rows: &[u32],
    upcoming: &[u32],
    units: &mut Aligned<f32>,
    out: &mut [u8],
) -> Result<[Quantized; MAX_ROWS]> {
    let dim = view.vectors.dim();
    let stride = dim.next_multiple_of(BYTES);
    let mut facts = [Quantized::default(); MAX_ROWS];
    if let Some(codes) = &view.codes {
        for (i, &row) in rows.iter().enumerate() {
            if let Some(&next) = upcoming.get(i) {
                codes.prefetch(Plane::High, next);
                codes.prefetch(Plane::Low, next);
                codes.prefetch_facts(next);
            }
            codes.unpack(s, row, &mut out[i * stride..]);
            facts[i] = codes.facts(row);
        }
    } else {
        let units = units.scratch(rows.len() * padded(dim));
        normalize(s, &view.vectors, rows, units)?;
        for (i, unit) in units.chunks(padded(dim)).enumerate() {
            if let Some(&next) = upcoming.get(i) {
                prefetch(view.vectors.row(next as usize));
            }
            facts[i] = quantize::<S, false>(s, unit, dim, ROW_LIMIT, &mut out[i * stride..]);
        }
    }
    Ok(facts)
}
