//! Borrowed rows of floats.

use std::ops::Range;

use crate::error::{Error, Result, ensure};

/// Row numbers share a 32-bit word with one flag.
const MAX_ROWS: usize = i32::MAX as usize;

/// Row-major vectors, with the name that errors give them.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    name: &'a str,
    values: &'a [f32],
    rows: usize,
    dim: usize,
    /// The rows of each batch, if the caller sees batches.
    batch_rows: Option<usize>,
}

impl<'a> Matrix<'a> {
    /// Views `values` as rows of `dim` floats.
    pub fn new(name: &'a str, values: &'a [f32], dim: usize) -> Result<Self> {
        ensure!(
            dim > 0 && values.len().is_multiple_of(dim),
            "{name} holds {} values, which are not whole rows of {dim}.",
            values.len()
        );
        let rows = values.len() / dim;
        ensure!(rows <= MAX_ROWS, "{name} has {rows} rows, and the limit is {MAX_ROWS}.");
        Ok(Self { name, values, rows, dim, batch_rows: None })
    }

    /// Splits the rows into `batches` equal runs.
    pub fn batched(self, batches: usize) -> Result<Self> {
        ensure!(
            self.rows.is_multiple_of(batches),
            "{} has {} rows, which are not {batches} equal batches.",
            self.name,
            self.rows
        );
        Ok(Self { batch_rows: Some(self.rows / batches.max(1)), ..self })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn dim(&self) -> usize {
        self.dim
    }

    pub(crate) fn batch_rows(&self) -> usize {
        self.batch_rows.unwrap_or(self.rows)
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> &'a [f32] {
        &self.values[row * self.dim..][..self.dim]
    }

    #[inline(always)]
    pub(crate) fn four_rows(&self, [a, b, c, d]: [u32; 4]) -> [&'a [f32]; 4] {
        [self.row(a as usize), self.row(b as usize), self.row(c as usize), self.row(d as usize)]
    }

    /// The values of the `rows` that exist.
    #[inline(always)]
    pub(crate) fn span(&self, rows: Range<usize>) -> &'a [f32] {
        &self.values[rows.start.min(self.rows) * self.dim..rows.end.min(self.rows) * self.dim]
    }

    pub(crate) fn check_same_dim(&self, other: &Matrix) -> Result<()> {
        ensure!(
            self.dim == other.dim,
            "{} and {} must have the same dimension, not {} and {}.",
            self.name,
            other.name,
            self.dim,
            other.dim
        );
        Ok(())
    }

    /// The error for a value that is not finite in `row`. It names the first such row, so that
    /// the message does not depend on which thread came first.
    #[cold]
    pub(crate) fn not_finite(&self, row: usize) -> Error {
        let is_bad = |row| self.row(row).iter().fold(false, |bad, value| bad | !value.is_finite());
        let row = (0..row).find(|&row| is_bad(row)).unwrap_or(row);
        let place = match self.batch_rows {
            Some(rows) => format!("batch {}, row {}", row / rows, row % rows),
            None => format!("row {row}"),
        };
        Error::Invalid(format!("{} has NaN or infinity in {place}.", self.name))
    }
}
