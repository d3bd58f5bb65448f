//! Scratch memory that starts on a cache line, since a load across two lines costs double.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::simd::BYTES;

#[derive(Default)]
pub struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
    len: usize,
}

impl<T: Pod> Aligned<T> {
    pub fn zeroed(len: usize) -> Self {
        let storage = vec![T::zeroed(); len + BYTES / size_of::<T>()];
        let start = storage.as_ptr().addr().wrapping_neg() % BYTES / size_of::<T>();
        Self { storage, start, len }
    }

    /// The first `len` items, which hold anything. Allocates only if there are fewer.
    #[inline(always)]
    pub fn scratch(&mut self, len: usize) -> &mut [T] {
        if self.len < len {
            *self = Self::zeroed(len);
        }
        &mut self[..len]
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..][..self.len]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..][..self.len]
    }
}
