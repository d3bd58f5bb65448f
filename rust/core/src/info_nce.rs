//! The InfoNCE loss, as a running log-sum-exp over the tiled product.
//!
//! Each anchor has a lane, and the candidates stream past, so no matrix of scores is kept.

use std::ops::{Range, RangeInclusive};

use crate::error::ensure;
use crate::product::{Block, Strip, block_columns, nth_run};
use crate::simd::lanes::exp2;
use crate::simd::path::{dispatch, kernel};
use crate::simd::{LANES, Simd};
use crate::tile::MAX_ROWS;
use crate::{Context, Matrix, Result};

/// The cosine of a masked candidate. Its term is the least that `exp2` gives, which no sum notices.
const ABSENT: f32 = f32::NEG_INFINITY;
/// The candidates whose mask is read at once: a cache line for each anchor.
const WINDOW: usize = 64;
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
    /// No target lies outside these candidates.
    targets: RangeInclusive<usize>,
    group: [i32; LANES],
    /// For each candidate of `window`, the lanes that the mask lets meet it.
    unmasked: [u16; WINDOW],
    window: Range<usize>,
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
        let own = target[..anchors.len()].iter().map(|&target| target as usize);
        Self {
            targets: own.clone().fold(usize::MAX, usize::min)..=own.fold(0, usize::max),
            anchors,
            target,
            group,
            unmasked: [0; WINDOW],
            window: 0..0,
            target_cosine: [ABSENT; LANES],
            peak: [ABSENT; LANES],
            sum: [0.0; LANES],
        }
    }

    #[inline(always)]
    fn absorb<S: Simd>(&mut self, s: S, contrast: &Contrast, strip: &Strip, panel: usize) {
        let Range { start, end } = strip.rows;
        if end > self.window.end {
            self.window = start..start + WINDOW;
            self.unmasked = contrast.unmasked(&self.anchors, start);
        }
        let unmasked = &self.unmasked[start - self.window.start..end - self.window.start];
        let has_targets = start <= *self.targets.end() && *self.targets.start() < end;
        let mut cosines = [s.zero(); MAX_ROWS];
        let old_peak = s.load(&self.peak);
        let mut peak = old_peak;
        for (i, (&(mut present), candidate)) in unmasked.iter().zip(start..).enumerate() {
            let (cosine, mut is_target) = (strip.cosines(s, i, panel), 0);
            if has_targets {
                is_target = s.equal_i32(s.load(&self.target), s.splat_i32(candidate as i32));
                let found = s.select(is_target, cosine, s.load(&self.target_cosine));
                s.store(found, &mut self.target_cosine);
            }
            if let Some((_, groups)) = contrast.groups {
                let same = s.equal_i32(s.load(&self.group), s.splat_i32(groups[candidate]));
                present &= is_target | !same;
            }
            cosines[i] = s.select(present, cosine, s.splat(ABSENT));
            peak = s.max(peak, cosines[i]);
        }
        let rate = s.splat((std::f64::consts::LOG2_E / contrast.temperature).min(1e37) as f32);
        let mut added = s.zero();
        for i in 0..unmasked.len() {
            added = s.add(added, exp2(s, s.mul(s.sub(cosines[i], peak), rate)));
        }
        let decay = s.to_array(exp2(s, s.mul(s.sub(old_peak, peak), rate)));
        let added = s.to_array(added);
        for lane in 0..LANES {
            self.sum[lane] = self.sum[lane] * f64::from(decay[lane]) + f64::from(added[lane]);
        }
        s.store(peak, &mut self.peak);
    }
}

impl Contrast<'_> {
    fn target(&self, anchor: usize) -> i64 {
        self.targets.map_or(anchor as i64, |targets| targets[anchor])
    }

    /// For a window of candidates from `first` on, the lanes of the `anchors` that the mask lets meet it.
    #[inline(always)]
    fn unmasked(&self, anchors: &Range<usize>, first: usize) -> [u16; WINDOW] {
        // The mask's rows that matter, and the lanes that the first of them speaks for.
        let (mask, rows, lanes) = match self.mask {
            Mask::None => return [u16::MAX; WINDOW],
            Mask::Candidates(mask) => (mask, 0..1, u16::MAX),
            Mask::Pairs(mask) => (mask, anchors.clone(), 1),
        };
        let (mut unmasked, mut padded) = ([0; WINDOW], [0; WINDOW]);
        for (lane, row) in rows.enumerate() {
            let onward = &mask[row * self.candidates.rows() + first..];
            let bytes = onward.first_chunk().unwrap_or_else(|| {
                padded[..onward.len()].copy_from_slice(onward);
                &padded
            });
            for i in 0..WINDOW {
                unmasked[i] |= if bytes[i] == 0 { 0 } else { lanes << lane };
            }
        }
        unmasked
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
