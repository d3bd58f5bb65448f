//! Cosine matrices, and the implicitness of pairs.

use std::marker::PhantomData;

use crate::aligned::Aligned;
use crate::dot::{cosines, normalize_range, padded};
use crate::error::ensure;
use crate::product::{Block, block_columns, nth_run};
use crate::simd::path::{dispatch, kernel};
use crate::simd::{LANES, Simd};
use crate::{Context, Matrix, Result};

/// The most rows of one task. Under half as many would pack each block of columns too often.
const TASK_ROWS: usize = 2048;

/// Writes the cosine of each row of `a` with each row of `b` to `out`, row-major. If both are
/// [`Matrix::batched`], each batch of `a` meets its own batch of `b`.
pub fn cosine_matrix(context: &Context, a: Matrix, b: Matrix, out: &mut [f32]) -> Result<()> {
    a.check_same_dim(&b)?;
    ensure!(
        a.rows() * b.batch_rows() == out.len() && b.rows() * a.batch_rows() == out.len(),
        "a, b and the output must have the same batches."
    );
    if out.is_empty() {
        return Ok(());
    }
    dispatch!(context.path, s => store_cosines(s, context, &a, &b, out))
}

fn store_cosines<S: Simd>(
    s: S,
    context: &Context,
    a: &Matrix,
    b: &Matrix,
    out: &mut [f32],
) -> Result<()> {
    let (n, m) = (a.batch_rows(), b.batch_rows());
    let batches = a.rows() / n;
    let threads = context.threads_for(batches * (n + 16) * (m + 16), a.dim() / 32 + 1);
    let segments = n.div_ceil(TASK_ROWS).max(threads.min(2 * n / TASK_ROWS));
    let width = block_columns::<S>(m, a.dim(), threads.div_ceil(batches * segments));
    let blocks = m.div_ceil(width);
    let out = &Output::new(out);
    context.for_each(threads, 0..batches * blocks * segments, |block: &mut Block, task| {
        // Neighbouring tasks write far apart, so that threads do not fault in the same pages.
        let rows = nth_run(task % segments, n.div_ceil(segments), n);
        let columns = nth_run(task / segments % blocks, width, m);
        let batch = task / segments / blocks;
        block.pack(s, b, batch * m + columns.start..batch * m + columns.end)?;
        let address = |row: usize, column| out.address(row * m + column);
        let touched = |row| address(row, columns.start)..address(row, columns.end);
        block.sweep(s, a, batch * n + rows.start..batch * n + rows.end, touched, |strip| {
            kernel!(s, {
                for (i, row) in strip.rows.clone().enumerate() {
                    // SAFETY: each row and column belongs to one task, which visits it once.
                    let out = unsafe { out.part(row * m + columns.start, columns.len()) };
                    let (whole, tail) = out.as_chunks_mut::<LANES>();
                    for (panel, out) in whole.iter_mut().enumerate() {
                        s.store(strip.cosines(s, i, panel), out);
                    }
                    if !tail.is_empty() {
                        let last = s.to_array(strip.cosines(s, i, whole.len()));
                        tail.copy_from_slice(&last[..tail.len()]);
                    }
                }
            });
            Ok(())
        })
    })
}

/// An output that threads write in rectangles, which no split of a slice can give them.
struct Output<'a> {
    start: *mut f32,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: the only access is `part`, whose callers keep their parts apart.
unsafe impl Sync for Output<'_> {}

impl<'a> Output<'a> {
    fn new(out: &'a mut [f32]) -> Self {
        Self { start: out.as_mut_ptr(), len: out.len(), borrow: PhantomData }
    }

    fn address(&self, index: usize) -> usize {
        self.start.wrapping_add(index).addr()
    }

    /// # Safety
    /// No two parts may overlap.
    #[inline(always)]
    unsafe fn part(&self, start: usize, len: usize) -> &'a mut [f32] {
        assert!(start + len <= self.len);
        // SAFETY: the part is in bounds, and the caller says that it is not shared.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}

/// For each sentence, `1 - cos(explicit, implicit)`.
pub fn implicitness(context: &Context, explicit: Matrix, implicit: Matrix) -> Result<Vec<f32>> {
    const ROWS: usize = 256;
    explicit.check_same_dim(&implicit)?;
    ensure!(explicit.rows() == implicit.rows(), "explicit and implicit must have the same rows.");
    let stride = padded(explicit.dim());
    let mut out = vec![0.0; explicit.rows()];
    let threads = context.threads_for(out.len(), stride);
    let tasks = out.chunks_mut(ROWS).enumerate();
    context.for_each(threads, tasks, |scratch: &mut Aligned<f32>, (task, out)| {
        let (said, meant) = scratch.scratch(8 * stride).split_at_mut(4 * stride);
        for (first, out) in (task * ROWS..).step_by(4).zip(out.chunks_mut(4)) {
            let cosines = dispatch!(context.path, s => {
                normalize_range(s, &explicit, first..first + out.len(), said)?;
                normalize_range(s, &implicit, first..first + out.len(), meant)?;
                let [said, meant] = [&*said, &*meant]
                    .map(|units| std::array::from_fn(|i| &units[i * stride..][..stride]));
                kernel!(s, cosines(s, said, meant))
            });
            for (out, cosine) in out.iter_mut().zip(cosines) {
                *out = 1.0 - cosine;
            }
        }
        Ok(())
    })?;
    Ok(out)
}
