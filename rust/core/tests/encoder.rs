//! The transformer on every path of this CPU, against plain float64 and against pinned bits.

use std::sync::Arc;

use dualcse_core::encoder::{
    Activation, FeedForward, Head, Layer, Linear, Norm, Relative, Scales, Stored, Texts,
    Transformer,
};
use dualcse_core::{Context, Path};
use fastrand::Rng;

// No size fills a tile or a word, and the hidden channels take two slices.
const DIM: usize = 22;
const HEADS: usize = 2;
const HIDDEN: usize = 401;
const LENGTHS: [u32; 5] = [1, 50, 17, 3, 16];

type Rows = Vec<Vec<f64>>;

fn random(rng: &mut Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| f32::from(rng.i8(..)) / 128.0).collect()
}

/// Its codes span the whole byte, so that a quarter of their pairs could saturate on AVX2.
struct Plain {
    codes: Vec<i8>,
    bias: Vec<f32>,
    scale: f32,
}

impl Plain {
    fn new(rng: &mut Rng, inputs: usize, outputs: usize) -> Self {
        let codes = (0..inputs * outputs).map(|_| rng.i8(..)).collect();
        Self { codes, bias: random(rng, outputs), scale: 0.01 / (inputs as f32).sqrt() }
    }

    fn packed(&self, context: &Context, int8: bool) -> Arc<Linear> {
        let (outputs, inputs) = (self.bias.len(), self.codes.len() / self.bias.len());
        let weights: Vec<_> = self.codes.iter().map(|&code| f32::from(code) * self.scale).collect();
        // The last input goes by the way of outliers.
        let scales = Scales {
            scale: vec![self.scale / 2.0; outputs],
            input_scale: (1..=inputs).map(|i| if i < inputs { 2.0 } else { 0.0 }).collect(),
            input_shift: vec![0.0; inputs],
            outliers: vec![inputs as u32 - 1],
            outlier_weights: weights.chunks(inputs).map(|row| row[inputs - 1]).collect(),
        };
        let linear = if int8 {
            let codes = Stored { values: &self.codes[..], inputs, transposed: false };
            Linear::bytes(context, "", codes, &self.bias, scales)
        } else {
            Linear::floats("", Stored { values: &weights, inputs, transposed: false }, &self.bias)
        };
        linear.unwrap().into()
    }

    fn apply(&self, tokens: &Rows) -> Rows {
        let output = |token: &[f64], (codes, &bias): (&[i8], &f32)| {
            let sum: f64 = token.iter().zip(codes).map(|(x, &code)| x * f64::from(code)).sum();
            sum * f64::from(self.scale) + f64::from(bias)
        };
        let rows = |token: &Vec<f64>| self.codes.chunks(token.len()).zip(&self.bias);
        tokens.iter().map(|token| rows(token).map(|row| output(token, row)).collect()).collect()
    }
}

fn normed_sum(a: &Rows, b: &Rows) -> Rows {
    let normed = |(a, b): (&Vec<f64>, &Vec<f64>)| {
        let sum: Vec<_> = a.iter().zip(b).map(|(a, b)| a + b).collect();
        let mean = sum.iter().sum::<f64>() / DIM as f64;
        let variance = sum.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / DIM as f64;
        sum.iter().map(|x| (x - mean) / variance.sqrt()).collect()
    };
    a.iter().zip(b).map(normed).collect()
}

fn attention(joined: &Rows) -> Rows {
    let width = DIM / HEADS;
    let mixed = |query: &[f64], channel: usize| {
        let head = channel / width * width..(channel / width + 1) * width;
        let score = |key: &[f64]| head.clone().map(|i| query[i] * key[DIM + i]).sum::<f64>();
        let weights = joined.iter().map(|key| (score(key) / (width as f64).sqrt()).exp());
        let values = weights.clone().zip(joined).map(|(w, value)| w * value[2 * DIM + channel]);
        values.sum::<f64>() / weights.sum::<f64>()
    };
    joined.iter().map(|query| (0..DIM).map(|channel| mixed(query, channel)).collect()).collect()
}

fn reference([joined, merge, expand, project]: &[Plain; 4], words: &[f32]) -> Vec<f64> {
    let states: Rows = words.chunks(DIM).map(|w| w.iter().map(|&x| x.into()).collect()).collect();
    let states = normed_sum(&states, &states);
    let states = normed_sum(&states, &merge.apply(&attention(&joined.apply(&states))));
    let mut hidden = expand.apply(&states);
    hidden.iter_mut().flatten().for_each(|x| *x = x.max(0.0));
    let states = normed_sum(&states, &project.apply(&hidden));
    let sum: Vec<f64> = (0..DIM).map(|i| states.iter().map(|token| token[i]).sum()).collect();
    let length = sum.iter().map(|x| x * x).sum::<f64>().sqrt();
    sum.iter().map(|x| x / length).collect()
}

#[test]
fn every_path_agrees_with_plain_arithmetic_and_all_with_fma_give_the_same_bits() {
    let rng = &mut Rng::with_seed(0);
    let plain = [(DIM, 3 * DIM), (DIM, DIM), (DIM, HIDDEN), (HIDDEN, DIM)]
        .map(|(inputs, outputs)| Plain::new(rng, inputs, outputs));
    let tokens: Vec<u32> = (0..LENGTHS.iter().sum()).collect();
    let words = random(rng, tokens.len() * DIM);
    let (mut rest, mut expected) = (&words[..], Vec::new());
    for length in LENGTHS {
        expected.extend(reference(&plain, rest.split_off(..length as usize * DIM).unwrap()));
    }
    for path in Path::available() {
        for (int8, tolerance, bits) in [(false, 1e-5, 2_063_108_102), (true, 5e-3, 3_346_297_445)] {
            let context = Context::new(path, 2);
            let [joined, merge, expand, project] =
                plain.each_ref().map(|p| p.packed(&context, int8));
            let norm = || Norm { weight: vec![1.0; DIM], bias: vec![0.0; DIM], epsilon: 0.0 };
            let layer = Layer {
                joined,
                relative: Relative::None,
                merge,
                attention_norm: norm(),
                feed_forward: FeedForward { expand, activation: Activation::Relu, project },
                output_norm: norm(),
            };
            let transformer = Transformer {
                heads: HEADS,
                max_tokens: 50,
                positions: Vec::new(),
                norm: norm(),
                layers: vec![layer],
                head: Head::Mean,
            };
            let texts = Texts { words: &words, tokens: &tokens, lengths: &LENGTHS };
            let vectors = transformer.run(&context, texts).unwrap();
            let errors = vectors.iter().zip(&expected).map(|(&a, b)| (f64::from(a) - b).abs());
            assert!(errors.into_iter().all(|error| error < tolerance), "{}", path.name());
            if path.name() != "scalar" {
                let hash =
                    vectors.iter().fold(0_u32, |hash, x| hash.wrapping_mul(31) ^ x.to_bits());
                assert_eq!(hash, bits, "{}, int8: {int8}", path.name());
            }
            assert!(transformer.run(&context, Texts { lengths: &[51], ..texts }).is_err());
            assert!(transformer.run(&context, Texts { words: &words[..DIM], ..texts }).is_err());
        }
    }
}
