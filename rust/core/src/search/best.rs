//! The best rows of one query so far, shared by all threads.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

/// A row and its score. The greater hit is the better: higher score, then lower row, then
/// earlier view.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit(u64);

/// Maps floats to integers of the same order, and back.
#[inline(always)]
fn ordered(score: f32) -> u32 {
    let bits = (score + 0.0).to_bits(); // The sum turns -0 into 0.
    bits ^ ((bits as i32 >> 31) as u32 | 1 << 31)
}

#[inline(always)]
fn unordered(key: u32) -> f32 {
    f32::from_bits(key ^ ((!key as i32 >> 31) as u32 | 1 << 31))
}

impl Hit {
    #[inline(always)]
    pub(super) fn new(score: f32, row: u32, view: usize) -> Self {
        Self(u64::from(ordered(score)) << 32 | u64::from(!(row << 1 | view as u32)))
    }

    /// The cosine.
    #[inline(always)]
    pub fn score(self) -> f32 {
        unordered((self.0 >> 32) as u32)
    }

    #[inline(always)]
    pub fn row(self) -> u32 {
        !(self.0 as u32) >> 1
    }

    /// The position, among the views searched, of the one that matched.
    #[inline(always)]
    pub fn view(self) -> usize {
        (!self.0 & 1) as usize
    }
}

/// Up to this `k`, a sorted list beats a heap, since inserting needs no branches.
const MAX_LISTED: usize = 32;
/// Less than any real hit.
const VACANT: Hit = Hit(0);

enum Kept {
    /// Exactly `k` places, best first.
    List(Vec<Hit>),
    /// At most `k`, with the worst on top.
    Heap(BinaryHeap<Reverse<Hit>>),
}

pub struct Best {
    k: usize,
    /// The least hit that can still enter. It only rises, so a stale value is safe.
    least: AtomicU64,
    kept: Mutex<Kept>,
}

impl Best {
    pub fn new(k: usize, min_score: f32) -> Self {
        let least = AtomicU64::new(u64::from(ordered(min_score)) << 32);
        let kept = if k <= MAX_LISTED {
            Kept::List(vec![VACANT; k])
        } else {
            Kept::Heap(BinaryHeap::new())
        };
        Self { k, least, kept: Mutex::new(kept) }
    }

    /// The least score with which `first_row`, or a later row, can still enter.
    #[inline(always)]
    pub fn floor(&self, first_row: u32) -> f32 {
        // The sum carries into the score just when such a row would lose a tie.
        unordered(((self.least.load(Relaxed) + 2 * u64::from(first_row)) >> 32) as u32)
    }

    #[inline(always)]
    pub fn admits(&self, hit: Hit) -> bool {
        hit.0 >= self.least.load(Relaxed)
    }

    /// Keeps those of `hits` that are among the best. A row must be offered only once.
    pub fn offer(&self, hits: &[Hit]) {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let kth = match &mut *kept {
            Kept::List(list) => {
                for &(mut hit) in hits {
                    for place in list.iter_mut() {
                        (*place, hit) = (Hit(place.0.max(hit.0)), Hit(place.0.min(hit.0)));
                    }
                }
                list[self.k - 1]
            }
            Kept::Heap(heap) => {
                for &hit in hits {
                    if heap.len() < self.k {
                        heap.push(Reverse(hit));
                    } else if let Some(mut worst) = heap.peek_mut()
                        && hit > worst.0
                    {
                        worst.0 = hit;
                    }
                }
                heap.peek().filter(|_| heap.len() == self.k).map_or(VACANT, |worst| worst.0)
            }
        };
        if kth != VACANT {
            self.least.store(kth.0 + 1, Relaxed);
        }
    }

    /// The hits, best first.
    pub fn into_sorted(self) -> Vec<Hit> {
        match self.kept.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Kept::List(list) => list.into_iter().filter(|&hit| hit != VACANT).collect(),
            Kept::Heap(heap) => {
                let mut hits = heap.into_vec();
                hits.sort_unstable();
                hits.into_iter().map(|Reverse(hit)| hit).collect()
            }
        }
    }
}
