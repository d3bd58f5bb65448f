//! The stored codes of a corpus, as one flat run of bytes.
//!
//! Three sections follow each other, each padded to 64 bytes, and then 64 spare bytes:
//!
//! | Section | For each row |
//! |---|---|
//! | high plane | the high four bits of each code, in `half = ceil(dim / 2)` bytes |
//! | low plane | the low four bits, likewise |
//! | facts | the scale (`f32`), then the fine and the coarse error (`bf16`, rounded up) |
//!
//! Byte `j` of a plane holds dimension `j` in its low bits and `half + j` in its high bits.
//! Numbers are little-endian. A row's bytes depend on that row alone.

mod read;

pub use read::{AHEAD_ROWS, Codes, Group, Layout, Plane};

use crate::aligned::Aligned;
use crate::dot::{normalize_range, padded};
use crate::error::ensure;
use crate::quantize::{Quantized, ROW_LIMIT, quantize};
use crate::simd::path::{dispatch, kernel};
use crate::simd::{BYTES, LANES, Simd};
use crate::{Context, Matrix, Result};

/// Changes whenever the layout or the meaning of the codes does.
pub const CODES_VERSION: u32 = 1;

const FACT_BYTES: usize = 8;
const TASK_ROWS: usize = 512;

fn plane_len(rows: usize, dim: usize) -> usize {
    (rows * dim.div_ceil(2)).next_multiple_of(BYTES)
}

/// The size in bytes of the codes of `vectors`.
pub fn codes_len(vectors: &Matrix) -> usize {
    let facts = (vectors.rows() * FACT_BYTES).next_multiple_of(BYTES);
    2 * plane_len(vectors.rows(), vectors.dim()) + facts + BYTES
}

fn check_len(vectors: &Matrix, len: usize) -> Result<()> {
    let (rows, dim, needed) = (vectors.rows(), vectors.dim(), codes_len(vectors));
    ensure!(len == needed, "the codes of {rows} rows of {dim} take {needed} bytes, not {len}.");
    Ok(())
}

fn pack_facts(facts: Quantized) -> [u8; FACT_BYTES] {
    let round_up = |error: f32| u64::from(error.to_bits().div_ceil(1 << 16) as u16);
    let errors = round_up(facts.fine_error) | round_up(facts.coarse_error) << 16;
    (u64::from(facts.scale.to_bits()) | errors << 32).to_le_bytes()
}

/// Writes the codes of `vectors`, and their rows at unit length to `units`. Without `units`, the
/// vectors must be such rows already, and are coded as they are.
pub fn prepare(
    context: &Context,
    vectors: Matrix,
    units: Option<&mut [f32]>,
    codes: &mut [u8],
) -> Result<()> {
    check_len(&vectors, codes.len())?;
    let (rows, dim, half) = (vectors.rows(), vectors.dim(), vectors.dim().div_ceil(2));
    ensure!(
        units.as_ref().is_none_or(|units| units.len() == rows * dim),
        "the unit vectors must have the shape of the corpus."
    );
    let (high, rest) = codes.split_at_mut(plane_len(rows, dim));
    let (low, facts) = rest.split_at_mut(high.len());
    let [high, low, facts] =
        [(high, half), (low, half), (facts, FACT_BYTES)].map(|(part, width)| {
            let (used, padding) = part.split_at_mut(rows * width);
            padding.fill(0);
            used.chunks_mut(TASK_ROWS * width)
        });
    let mut units = units.map(|units| units.chunks_mut(TASK_ROWS * dim));
    let tasks = high.zip(low).zip(facts).enumerate().map(|(task, ((high, low), facts))| {
        let units = units.as_mut().and_then(Iterator::next);
        Part { first: task * TASK_ROWS, units, high, low, facts: facts.as_chunks_mut().0 }
    });
    context.for_each(
        context.threads_for(rows, dim + 100),
        tasks,
        |scratch, part| dispatch!(context.path, s => part.write(s, &vectors, scratch)),
    )
}

/// The output for a run of rows.
struct Part<'a> {
    first: usize,
    units: Option<&'a mut [f32]>,
    high: &'a mut [u8],
    low: &'a mut [u8],
    facts: &'a mut [[u8; FACT_BYTES]],
}

impl Part<'_> {
    fn write<S: Simd>(
        mut self,
        s: S,
        vectors: &Matrix,
        (units, codes): &mut (Aligned<f32>, Aligned<u8>),
    ) -> Result<()> {
        let (dim, stride, half) = (vectors.dim(), padded(vectors.dim()), vectors.dim().div_ceil(2));
        let (units, codes) = (units.scratch(LANES * stride), codes.scratch(stride));
        for i in 0..self.facts.len() {
            let row = self.first + i;
            if i % LANES == 0 {
                // This also refuses NaN in rows that are then taken as they are.
                let end = self.first + self.facts.len().min(i + LANES);
                normalize_range(s, vectors, row..end, units)?;
            }
            let unit = &mut units[i % LANES * stride..][..stride];
            match &mut self.units {
                Some(out) => out[i * dim..][..dim].copy_from_slice(&unit[..dim]),
                None => unit[..dim].copy_from_slice(vectors.row(row)),
            }
            let (high, low) =
                (&mut self.high[i * half..][..half], &mut self.low[i * half..][..half]);
            kernel!(s, {
                self.facts[i] = pack_facts(quantize::<S, true>(s, unit, dim, ROW_LIMIT, codes));
                let (first, second) = (&codes[..half], &codes[half..][..half]);
                for j in 0..half {
                    high[j] = first[j] >> 4 | second[j] & 0xf0;
                    low[j] = first[j] & 0x0f | second[j] << 4;
                }
            });
        }
        Ok(())
    }
}
