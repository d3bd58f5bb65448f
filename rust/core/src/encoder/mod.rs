//! The forward pass of a BERT-style transformer, in int8 or float32.
//!
//! Texts are laid end to end in blocks, with no padding, and one thread takes a block through all
//! the layers. Each token has a lane to itself, and no operation crosses lanes. So a text's result
//! depends neither on its neighbours nor on the threads, and is the same on every CPU with FMA.

mod activation;
mod attention;
mod linear;
mod narrow;
mod states;
mod weights;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

pub use activation::Activation;
pub use attention::{ByDistance, Relative};
use linear::{Ending, Input};
pub use states::Norm;
use states::States;
pub use weights::{Linear, SLICE, Scales, Stored};

use crate::aligned::Aligned;
use crate::error::ensure;
use crate::simd::path::{dispatch, kernel};
use crate::simd::{LANES, Simd};
use crate::{Context, Result};

/// Enough tokens to pay for fetching the weights, and few enough to stay in the second-level cache.
const BLOCK_TOKENS: usize = 128;

/// Two linear layers with an activation between them.
pub struct FeedForward {
    /// The first layer.
    pub expand: Arc<Linear>,
    /// What follows it.
    pub activation: Activation,
    /// The second layer.
    pub project: Arc<Linear>,
}

/// Attention and a feed-forward network, each added to its input and then normalised.
pub struct Layer {
    /// Gives the queries, then the keys, then the values.
    pub joined: Arc<Linear>,
    /// The part of attention that depends on distance.
    pub relative: Relative,
    /// Follows attention.
    pub merge: Arc<Linear>,
    /// Follows `merge`.
    pub attention_norm: Norm,
    /// Follows `attention_norm`.
    pub feed_forward: FeedForward,
    /// Ends the layer.
    pub output_norm: Norm,
}

/// Turns a text's token states into its result.
pub enum Head {
    /// Their mean, at unit length.
    Mean,
    /// The first, at unit length.
    First,
    /// Two unit vectors: their mean, and the mean of their gated linear units plus a correction.
    Gated(Arc<Linear>, FeedForward),
    /// The logits of a network on the first.
    Classifier(FeedForward),
}

/// A whole model but its table of words.
pub struct Transformer {
    /// The attention heads in each layer.
    pub heads: usize,
    /// The longest text.
    pub max_tokens: usize,
    /// A row for each position, or nothing.
    pub positions: Vec<f32>,
    /// Follows the embeddings.
    pub norm: Norm,
    /// In order.
    pub layers: Vec<Layer>,
    /// Follows the last layer.
    pub head: Head,
}

/// Tokenised texts.
#[derive(Clone, Copy)]
pub struct Texts<'a> {
    /// A row for each word that the texts use.
    pub words: &'a [f32],
    /// The row of each token of each text.
    pub tokens: &'a [u32],
    /// How many tokens each text has.
    pub lengths: &'a [u32],
}

/// One thread's memory.
#[derive(Default)]
struct Scratch {
    states: States,
    wide: States,
    narrow: States,
    inputs: [Input; 2],
    scores: Aligned<f32>,
}

/// A text's tokens, and the place for its result.
type Job<'a> = (&'a [u32], &'a mut [f32]);

impl Transformer {
    fn dim(&self) -> usize {
        self.norm.weight.len()
    }

    /// The floats in each text's result.
    pub fn width(&self) -> usize {
        match &self.head {
            Head::Mean | Head::First => self.dim(),
            Head::Gated(..) => 2 * self.dim(),
            Head::Classifier(network) => network.project.outputs,
        }
    }

    /// Refuses parts whose sizes do not fit together.
    pub fn check(&self) -> Result<()> {
        let (dim, heads) = (self.dim(), self.heads);
        ensure!(dim > 0 && dim.is_multiple_of(heads), "{heads} heads do not divide {dim} channels");
        ensure!(
            self.positions.is_empty() || self.positions.len() / dim >= self.max_tokens,
            "there are fewer than {} positions",
            self.max_tokens
        );
        let mut norms = vec![&self.norm];
        let mut linears = Vec::new();
        for layer in &self.layers {
            let fits = layer.relative.fits(dim, heads, self.max_tokens);
            ensure!(fits, "the relative positions have the wrong shape");
            norms.extend([&layer.attention_norm, &layer.output_norm]);
            linears.extend([(&layer.joined, dim, 3 * dim), (&layer.merge, dim, dim)]);
            linears.extend(layer.feed_forward.shapes(dim, dim));
        }
        match &self.head {
            Head::Mean | Head::First => {}
            Head::Gated(gate, correction) => {
                linears.push((gate, dim, 2 * dim));
                linears.extend(correction.shapes(dim, dim));
            }
            Head::Classifier(network) => linears.extend(network.shapes(dim, self.width())),
        }
        let fits = norms.iter().all(|norm| norm.weight.len() == dim && norm.bias.len() == dim);
        ensure!(fits, "a layer norm does not have {dim} channels");
        for (linear, inputs, outputs) in linears {
            let fits = (linear.inputs, linear.outputs) == (inputs, outputs);
            ensure!(fits, "{} does not take {inputs} channels to {outputs}", linear.name);
        }
        Ok(())
    }

    /// Returns [`Self::width`] floats for each text.
    pub fn run(&self, context: &Context, texts: Texts) -> Result<Vec<f32>> {
        let mut out = vec![0.0; texts.lengths.len() * self.width()];
        let jobs = self.jobs(texts, &mut out)?;
        let threads = context.threads_for(jobs.len(), usize::MAX);
        let room = texts.tokens.len().div_ceil(threads).min(BLOCK_TOKENS);
        context.for_each(threads, blocks(jobs, room).into_iter(), |scratch, mut block| {
            dispatch!(context.path, s => self.forward(s, context, texts.words, &mut block, scratch))
        })?;
        Ok(out)
    }

    /// Returns the inputs of the linear layers, by name, each with a row for each channel. A name
    /// recurs for further channels.
    pub fn observe(&self, context: &Context, texts: Texts) -> Result<Vec<(String, Vec<f32>)>> {
        let mut out = vec![0.0; texts.lengths.len() * self.width()];
        let mut block = self.jobs(texts, &mut out)?;
        let mut scratch = Scratch::default();
        scratch.inputs.iter_mut().for_each(|input| input.seen = Some(Vec::new()));
        dispatch!(context.path, s => self.forward(s, context, texts.words, &mut block, &mut scratch))?;
        Ok(scratch.inputs.into_iter().filter_map(|input| input.seen).flatten().collect())
    }

    fn jobs<'a>(&self, texts: Texts<'a>, out: &'a mut [f32]) -> Result<Vec<Job<'a>>> {
        self.check()?;
        let (words, most) = (texts.words.len() / self.dim(), self.max_tokens);
        ensure!(texts.tokens.iter().all(|&row| (row as usize) < words), "a token has no word");
        let (mut rest, mut jobs) = (texts.tokens, Vec::new());
        for (&length, out) in texts.lengths.iter().zip(out.chunks_mut(self.width())) {
            let length = length as usize;
            ensure!((1..=most).contains(&length), "a text has {length} tokens, not 1 to {most}");
            ensure!(length <= rest.len(), "the lengths add up to more than the tokens");
            jobs.push((&rest[..length], out));
            rest = &rest[length..];
        }
        Ok(jobs)
    }

    fn forward<S: Simd>(
        &self,
        s: S,
        context: &Context,
        words: &[f32],
        block: &mut [Job],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let Scratch { states, wide, narrow, inputs, scores } = scratch;
        let (dim, mut texts, mut slots) = (self.dim(), Vec::new(), Vec::new());
        for (tokens, _) in block.iter() {
            texts.push(slots.len()..slots.len() + tokens.len());
            slots.extend(tokens.iter().enumerate());
        }
        states.reshape(dim, slots.len()).fill(s, |slot| {
            let (position, &word) = slots[slot];
            let position = self.positions.get(position * dim..(position + 1) * dim);
            [&words[word as usize * dim..][..dim], position.unwrap_or(&[])]
        });
        self.norm.apply(s, states);
        for layer in &self.layers {
            context.check_interrupt()?;
            let input = &mut inputs[0];
            layer.joined.read(s, states, 0, input);
            layer.joined.apply(s, input, 0, wide.reshape(3 * dim, slots.len()), Ending::Set);
            narrow.reshape(dim, slots.len());
            attention::attend(s, wide, self.heads, &layer.relative, &texts, scores, narrow);
            layer.merge.read(s, narrow, 0, input);
            layer.merge.apply(s, input, 0, states, Ending::Add);
            layer.attention_norm.apply(s, states);
            layer.feed_forward.run(s, states, Ending::Add, narrow, inputs);
            layer.output_norm.apply(s, states);
        }
        self.finish(s, &texts, block, scratch);
        Ok(())
    }

    /// Runs the head.
    fn finish<S: Simd>(
        &self,
        s: S,
        texts: &[Range<usize>],
        block: &mut [Job],
        scratch: &mut Scratch,
    ) {
        let Scratch { states, wide, narrow, inputs, .. } = scratch;
        let dim = self.dim();
        let mut pooled = vec![0.0; texts.len() * dim];
        let averages = matches!(self.head, Head::Mean | Head::Gated(..));
        for (text, out) in texts.iter().zip(pooled.chunks_mut(dim)) {
            states.mean(text.start, if averages { text.len() } else { 1 }, out);
        }
        if !matches!(self.head, Head::Classifier(_)) {
            for ((_, out), vector) in block.iter_mut().zip(pooled.chunks(dim)) {
                out[..dim].copy_from_slice(vector);
            }
        }
        let last = match &self.head {
            Head::Mean | Head::First => None,
            Head::Classifier(network) => Some((network, Ending::Set, 0)),
            Head::Gated(gate, correction) => {
                gate.read(s, states, 0, &mut inputs[0]);
                gate.apply(s, &inputs[0], 0, wide.reshape(2 * dim, states.tokens), Ending::Set);
                gated_units(s, wide, states);
                for (text, out) in texts.iter().zip(pooled.chunks_mut(dim)) {
                    states.mean(text.start, text.len(), out);
                }
                Some((correction, Ending::Add, dim))
            }
        };
        if let Some((network, ending, first)) = last {
            // From here on, each text has a lane.
            states.reshape(dim, texts.len()).fill(s, |text| [&pooled[text * dim..][..dim], &[]]);
            network.run(s, states, ending, narrow, inputs);
            for (text, (_, out)) in block.iter_mut().enumerate() {
                states.mean(text, 1, &mut out[first..]);
            }
        }
        if !matches!(self.head, Head::Classifier(_)) {
            block.iter_mut().flat_map(|(_, out)| out.chunks_mut(dim)).for_each(normalize);
        }
    }
}

impl FeedForward {
    /// Each layer, with the inputs and outputs that it should have.
    fn shapes(&self, inputs: usize, outputs: usize) -> [(&Arc<Linear>, usize, usize); 2] {
        let hidden = self.expand.outputs;
        [(&self.expand, inputs, hidden), (&self.project, hidden, outputs)]
    }

    /// Replaces `states` with the network's result, or adds it. The hidden channels are made and
    /// used a slice at a time, so they stay in the cache.
    fn run<S: Simd>(
        &self,
        s: S,
        states: &mut States,
        mut ending: Ending,
        hidden: &mut States,
        [input, inner]: &mut [Input; 2],
    ) {
        self.expand.read(s, states, 0, input);
        states.reshape(self.project.outputs, states.tokens);
        for first in (0..self.expand.outputs).step_by(SLICE) {
            hidden.reshape(SLICE.min(self.expand.outputs - first), states.tokens);
            self.expand.apply(s, input, first, hidden, Ending::Activate(self.activation));
            self.project.read(s, hidden, first, inner);
            self.project.apply(s, inner, 0, states, ending);
            ending = Ending::Add;
        }
    }
}

/// Multiplies the first half of the channels of `both` by the sigmoid of the second.
fn gated_units<S: Simd>(s: S, both: &States, out: &mut States) {
    let (channels, pitch, panels) = (out.channels, out.pitch, out.panels());
    let ((values, gates), out) = (both.vectors().split_at(channels * pitch), out.vectors_mut());
    kernel!(s, {
        for channel in 0..channels {
            for at in channel * pitch..channel * pitch + panels {
                let gate = activation::sigmoid(s, s.load(&gates[at]));
                s.store(s.mul(s.load(&values[at]), gate), &mut out[at]);
            }
        }
    })
}

fn normalize(vector: &mut [f32]) {
    let length = vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
    let inverse = (1.0 / length.max(1e-12)) as f32;
    vector.iter_mut().for_each(|value| *value *= inverse);
}

/// Packs texts into blocks of about `room` tokens, always taking the longest that fits.
fn blocks(jobs: Vec<Job>, room: usize) -> Vec<Vec<Job>> {
    let mut waiting: BTreeSet<_> = jobs.iter().map(|(tokens, _)| tokens.len()).zip(0..).collect();
    let mut jobs: Vec<_> = jobs.into_iter().map(Some).collect();
    let mut blocks = Vec::new();
    while let Some(&(longest, _)) = waiting.last() {
        let (mut block, mut left) = (Vec::new(), room.max(longest).next_multiple_of(LANES));
        // A remainder shorter than every text would be lost, so it is avoided where it can be.
        let shortest = waiting.first().map_or(0, |&(length, _)| length);
        let fitting = |waiting: &BTreeSet<(usize, usize)>, most: usize| {
            waiting.range(..(most + 1, 0)).next_back().copied()
        };
        while let Some(mut next) = fitting(&waiting, left) {
            if next.0 < left && left - next.0 < shortest && !block.is_empty() {
                next = fitting(&waiting, left - shortest).unwrap_or(next);
            }
            waiting.remove(&next);
            left -= next.0;
            block.extend(jobs[next.1].take());
        }
        blocks.push(block);
    }
    blocks
}
