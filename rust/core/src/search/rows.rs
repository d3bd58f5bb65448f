//! Which rows take part, and the order in which they are visited.

use std::ops::Range;

use crate::simd::lanes::set_bits;

/// How many rows a mask keeps.
pub fn count_kept(mask: &[u8]) -> usize {
    let count = |bytes: &[u8]| bytes.iter().map(|&byte| u8::from(byte != 0)).sum::<u8>();
    mask.chunks(128).map(|bytes| usize::from(count(bytes))).sum()
}

/// Turns each byte of `word` that is not zero into 1.
#[inline(always)]
fn bytes_as_flags(word: u64) -> u64 {
    const LOW_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    ((((word & LOW_BITS) + LOW_BITS) | word) & !LOW_BITS) >> 7
}

/// Replaces `out` with those of `rows` that take part.
pub fn select(rows: Range<usize>, mask: Option<&[u8]>, out: &mut Vec<u32>) {
    out.clear();
    let Some(mask) = mask else {
        return out.extend(rows.start as u32..rows.end as u32);
    };
    let (runs, tail) = mask[rows.clone()].as_chunks::<64>();
    for (first, run) in rows.clone().step_by(64).zip(runs) {
        let mut bits = 0_u64;
        for (i, &eight) in run.as_chunks().0.iter().enumerate() {
            // The product gathers the low bit of each byte in its top byte.
            let flags = bytes_as_flags(u64::from_le_bytes(eight));
            bits |= flags.wrapping_mul(0x0102_0408_1020_4080) >> 56 << (8 * i);
        }
        out.extend(set_bits(bits).map(|i| (first + i) as u32));
    }
    out.extend(
        (rows.end - tail.len()..rows.end).filter(|&row| mask[row] != 0).map(|row| row as u32),
    );
}

/// Each of `0..chunks` once: the last, the first, and then in golden-ratio strides. In a corpus
/// sorted by rising score, going in order would make every row the best so far.
pub fn scattered(chunks: usize) -> impl ExactSizeIterator<Item = usize> {
    let others = chunks.saturating_sub(1).max(1);
    let mut stride = (others as f64 * 0.618) as usize;
    while gcd(stride, others) != 1 {
        stride += 1;
    }
    (0..chunks).map(move |i| if i == 0 { chunks - 1 } else { (i - 1) * stride % others })
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// A run of rows to process, and those that come after it.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub now: &'a [u32],
    /// Starts with `now`.
    pub onward: &'a [u32],
}

impl Rows<'_> {
    /// The rows from `position` on, or else the last row.
    #[inline(always)]
    pub fn after(&self, position: usize) -> &[u32] {
        &self.onward[position.min(self.onward.len() - 1)..]
    }
}

/// A row that may be among the best of a query.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub row: u32,
    pub query: u32,
}
