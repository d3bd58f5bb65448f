//! The InfoNCE loss, as a running log-sum-exp over the tiled product.
//!
//! Each anchor has a lane, and the candidates stream past, so no matrix of scores is kept.

use std::ops::Range;

use crate::error::ensure;
use crate::product::{Block, Strip, block_columns, nth_run};
use crate::simd::lanes::{bytes_as_flags, exp2};
use crate::simd::path::{dispatch, kernel};
use crate::simd::{LANES, Simd};
use crate::tile::MAX_ROWS;
use crate::{Context, Matrix, Result};

/// Lower than any cosine: the value of a masked candidate.
const ABSENT: f32 = -2.0;
/// Candidates are split for threads by their count alone, so threads never change a sum.
const SEGMENT_CANDIDATES: usize = 4096;
const MAX_SEGMENTS: usize = 16;

/// Which candidates take part. A zero byte masks one.
#[derive(Clone, Copy, Debug)]
pub enum Mask<'a> {
    None,
    /// A byte for each candidate.
    Candidates(&'a [u8]),
    /// A row of bytes for each anchor.
    Pairs(&'a [u8]),
}

/// A batch of anchors that each should pick one of the candidates.
#[derive(Clone, Copy, Debug)]
pub struct Contrast<'a> {
    pub anchors: Matrix<'a>,
    pub candidates: Matrix<'a>,
    /// The candidate for each anchor. By default, anchor `i` picks candidate `i`.
    pub targets: Option<&'a [i64]>,
    pub mask: Mask<'a>,
    /// The group of each anchor and of each candidate. An anchor meets none of its own group but
    /// its target.
    pub groups: Option<(&'a [i32], &'a [i32])>,
    pub temperature: f64,
}

/// Each anchor's loss: `ln(sum_j exp(cos_j / t)) - cos_target / t`.
pub fn info_nce(context: &Context, contrast: &Contrast) -> Result<Vec<f64>> {
    contrast.check()?;
    dispatch!(context.path, s => losses(s, context, contrast))
}

fn losses<S: Simd>(s: S, context: &Context, contrast: &Contrast) -> Result<Vec<f64>> {
    let Contrast { anchors, candidates, temperature, .. } = contrast;
    let (n, m) = (anchors.rows(), candidates.rows());
    if n == 0 {
        return Ok(Vec::new());
    }
    let segments = m.div_ceil(SEGMENT_CANDIDATES).min(MAX_SEGMENTS);
    let threads = context.threads_for((n + 16) * (m + 16), anchors.dim() / 32 + 1);
    let width = block_columns::<S>(n, anchors.dim(), threads.div_ceil(segments));
    let panels: Vec<_> =
        (0..n.div_ceil(LANES)).map(|panel| Running::new(contrast, panel)).collect();
    let mut parts = vec![panels; segments];
    let mut tasks = Vec::new();
    for (segment, panels) in parts.iter_mut().enumerate() {
        let rows = nth_run(segment, m.div_ceil(segments), m);
        tasks.extend(panels.chunks_mut(width / LANES).map(|panels| (rows.clone(), panels)));
    }
    context.for_each(threads, tasks.into_iter(), |block: &mut Block, (rows, panels)| {
        block.pack(s, anchors, panels[0].anchors.start..panels[panels.len() - 1].anchors.end)?;
        block.sweep(
            s,
            candidates,
            rows,
            |_| 0..0,
            |strip| {
                kernel!(s, {
                    for (panel, running) in panels.iter_mut().enumerate() {
                        running.absorb(s, contrast, strip, panel);
                    }
                });
                if strip.rows.start % 1024 < S::FLOAT_ROWS {
                    context.check_interrupt()
                } else {
                    Ok(())
                }
            },
        )
    })?;
    let loss = |anchor: usize| {
        let (parts, lane) = (parts.iter().map(|panels| &panels[anchor / LANES]), anchor % LANES);
        let peak = parts.clone().map(|part| part.peak[lane]).fold(ABSENT, f32::max);
        let target = parts.clone().map(|part| part.target_cosine[lane]).fold(ABSENT, f32::max);
        let logit = |cosine: f32| (f64::from(cosine) - f64::from(peak)) / temperature;
        let sum: f64 = parts.map(|part| part.sum[lane] * logit(part.peak[lane]).exp()).sum();
        sum.ln() - logit(target)
    };
    Ok((0..n).map(loss).collect())
}

/// The state of sixteen anchors: `sum` is that of `exp((cosine - peak) / t)` so far.
#[derive(Clone)]
struct Running {
    anchors: Range<usize>,
    target: [i32; LANES],
    group: [i32; LANES],
    target_cosine: [f32; LANES],
    peak: [f32; LANES],
    sum: [f64; LANES],
}

impl Running {
    fn new(contrast: &Contrast, panel: usize) -> Self {
        let anchors = nth_run(panel, LANES, contrast.anchors.rows());
        let (mut target, mut group) = ([0; LANES], [0; LANES]);
        for (lane, anchor) in anchors.clone().enumerate() {
            target[lane] = contrast.target(anchor) as i32;
            group[lane] = contrast.groups.map_or(0, |(groups, _)| groups[anchor]);
        }
        let absent = [ABSENT; LANES];
        Self { anchors, target, group, target_cosine: absent, peak: absent, sum: [0.0; LANES] }
    }

    #[inline(always)]
    fn absorb<S: Simd>(&mut self, s: S, contrast: &Contrast, strip: &Strip, panel: usize) {
        let mut present = contrast.unmasked(&self.anchors, &strip.rows);
        let mut cosines = [s.zero(); MAX_ROWS];
        let (mut target_cosine, old_peak) = (s.load(&self.target_cosine), s.load(&self.peak));
        let mut peak = old_peak;
        for (i, candidate) in strip.rows.clone().enumerate() {
            let is_target = s.equal_i32(s.load(&self.target), s.splat_i32(candidate as i32));
            if let Some((_, groups)) = contrast.groups {
                let same = s.equal_i32(s.load(&self.group), s.splat_i32(groups[candidate]));
                present[i] &= is_target | !same;
            }
            cosines[i] = s.select(present[i], strip.cosines(s, i, panel), s.splat(ABSENT));
            target_cosine = s.select(is_target, cosines[i], target_cosine);
            peak = s.max(peak, cosines[i]);
        }
        let rate = s.splat((std::f64::consts::LOG2_E / contrast.temperature).min(1e37) as f32);
        let mut added = s.zero();
        for i in 0..strip.rows.len() {
            let term = exp2(s, s.mul(s.sub(cosines[i], peak), rate));
            added = s.add(added, s.select(present[i], term, s.zero()));
        }
        let decay = s.to_array(exp2(s, s.mul(s.sub(old_peak, peak), rate)));
        let added = s.to_array(added);
        for lane in 0..LANES {
            self.sum[lane] = self.sum[lane] * f64::from(decay[lane]) + f64::from(added[lane]);
        }
        s.store(peak, &mut self.peak);
        s.store(target_cosine, &mut self.target_cosine);
    }
}

impl Contrast<'_> {
    fn target(&self, anchor: usize) -> i64 {
        self.targets.map_or(anchor as i64, |targets| targets[anchor])
    }

    /// For each of up to eight `candidates`, the lanes of the `anchors` that the mask lets meet it.
    #[inline(always)]
    fn unmasked(&self, anchors: &Range<usize>, candidates: &Range<usize>) -> [u16; MAX_ROWS] {
        let flags = |bytes: &[u8]| {
            let word = match bytes.first_chunk() {
                Some(&eight) => u64::from_le_bytes(eight),
                None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
            };
            bytes_as_flags(word)
        };
        // Byte `i` of each half holds a bit for eight of the anchors.
        let halves = match self.mask {
            Mask::None => [u64::MAX; 2],
            Mask::Candidates(mask) => [flags(&mask[candidates.start..]) * 255; 2],
            Mask::Pairs(mask) => {
                let mut halves = [0; 2];
                for (lane, anchor) in anchors.clone().enumerate() {
                    let start = anchor * self.candidates.rows() + candidates.start;
                    halves[lane / 8] |= flags(&mask[start..]) << (lane % 8);
                }
                halves
            }
        };
        let [low, high] = halves.map(u64::to_le_bytes);
        std::array::from_fn(|i| u16::from_le_bytes([low[i], high[i]]))
    }

    fn check(&self) -> Result<()> {
        self.anchors.check_same_dim(&self.candidates)?;
        let (n, m) = (self.anchors.rows(), self.candidates.rows());
        ensure!(
            self.temperature > 0.0 && self.temperature.is_finite(),
            "temperature must be positive and finite, not {}.",
            self.temperature
        );
        ensure!(
            self.targets.is_some() || n <= m,
            "there are {n} anchors but only {m} candidates. Pass targets to pair them."
        );
        ensure!(
            self.targets.is_none_or(|targets| targets.len() == n),
            "targets must have one entry for each of the {n} anchors."
        );
        ensure!(
            self.groups.is_none_or(|(of_n, of_m)| of_n.len() == n && of_m.len() == m),
            "anchor_groups and candidate_groups must have {n} and {m} entries."
        );
        let (mask, row_len, len) = match self.mask {
            Mask::None => (None, 0, 0),
            Mask::Candidates(mask) => (Some(mask), 0, m),
            Mask::Pairs(mask) => (Some(mask), m, n * m),
        };
        ensure!(mask.is_none_or(|mask| mask.len() == len), "mask must have {len} entries.");
        for anchor in 0..n {
            let target = self.target(anchor);
            ensure!(
                (0..m as i64).contains(&target),
                "targets[{anchor}] is {target}, which is not one of the {m} candidates."
            );
            ensure!(
                mask.is_none_or(|mask| mask[anchor * row_len + target as usize] != 0),
                "mask hides candidate {target}, which is the target of anchor {anchor}."
            );
        }
        Ok(())
    }
}
