//! Builds a transformer from the parts that `model/transformer.py` gathers, and runs it.

use std::sync::Arc;

use dualcse_core::encoder::{
    self as core, Activation, ByDistance, Head, Relative, Scales, Stored, Texts,
};
use numpy::prelude::*;
use numpy::{Element, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::runtime::{run, to_python};
use crate::{Floats, List, values};

type Vector<'py> = PyReadonlyArray1<'py, f32>;
type Numbers<'py> = PyReadonlyArray1<'py, u32>;

/// A linear layer, packed.
#[pyclass(frozen, module = "dualcse_rs._core")]
pub struct Linear(Arc<core::Linear>);

fn stored<'a, T: Element>(array: &'a PyReadonlyArray2<T>) -> PyResult<Stored<'a, T>> {
    let (inputs, transposed) = (array.shape()[1], !array.is_c_contiguous());
    Ok(Stored { values: array.as_slice()?, inputs, transposed })
}

#[pymethods]
impl Linear {
    #[staticmethod]
    fn floats(
        py: Python<'_>,
        name: &str,
        weight: PyReadonlyArray2<f32>,
        bias: Vector,
    ) -> PyResult<Self> {
        let (weight, bias) = (stored(&weight)?, bias.as_slice()?);
        Ok(Self(run(py, |_| core::Linear::floats(name, weight, bias))?.into()))
    }

    #[staticmethod]
    fn int8(
        py: Python<'_>,
        name: &str,
        codes: PyReadonlyArray2<i8>,
        bias: Vector,
        scales: (Floats, Vector, Vector),
        outliers: (Numbers, Floats),
    ) -> PyResult<Self> {
        let (codes, bias) = (stored(&codes)?, bias.as_slice()?);
        let scales = Scales {
            scale: values("scale", &scales.0)?.to_vec(),
            input_scale: scales.1.to_vec()?,
            input_shift: scales.2.to_vec()?,
            outliers: outliers.0.to_vec()?,
            outlier_weights: values("outliers", &outliers.1)?.to_vec(),
        };
        Ok(Self(run(py, |context| core::Linear::bytes(context, name, codes, bias, scales))?.into()))
    }
}

#[derive(FromPyObject)]
struct Norm<'py>(Vector<'py>, Vector<'py>, f32);

impl Norm<'_> {
    fn build(&self) -> PyResult<core::Norm> {
        Ok(core::Norm { weight: self.0.to_vec()?, bias: self.1.to_vec()?, epsilon: self.2 })
    }
}

#[derive(FromPyObject)]
struct FeedForward<'py>(PyRef<'py, Linear>, String, PyRef<'py, Linear>);

impl FeedForward<'_> {
    fn build(&self) -> PyResult<core::FeedForward> {
        let activation = match self.1.as_str() {
            "gelu" => Activation::Gelu,
            "gelu-tanh" => Activation::GeluTanh,
            "relu" => Activation::Relu,
            "tanh" => Activation::Tanh,
            other => return Err(PyValueError::new_err(format!("{other:?} is no activation"))),
        };
        Ok(core::FeedForward { expand: self.0.0.clone(), activation, project: self.2.0.clone() })
    }
}

#[derive(FromPyObject)]
struct Layer<'py> {
    joined: PyRef<'py, Linear>,
    /// No table, one of biases, or one of keys and one of queries.
    relative: Vec<PyReadonlyArray2<'py, f32>>,
    merge: PyRef<'py, Linear>,
    attention_norm: Norm<'py>,
    feed_forward: FeedForward<'py>,
    output_norm: Norm<'py>,
}

impl Layer<'_> {
    fn build(&self, buckets: &[u32]) -> PyResult<core::Layer> {
        let spread = |table: &PyReadonlyArray2<f32>| {
            let Stored { values, inputs, transposed: false } = stored(table)? else {
                return Err(PyValueError::new_err("relative must be C-contiguous."));
            };
            ByDistance::new(values, inputs, buckets).map_err(to_python)
        };
        Ok(core::Layer {
            joined: self.joined.0.clone(),
            relative: match &self.relative[..] {
                [] => Relative::None,
                [bias] => Relative::Bias(spread(bias)?),
                [keys, queries, ..] => {
                    Relative::Disentangled { keys: spread(keys)?, queries: spread(queries)? }
                }
            },
            merge: self.merge.0.clone(),
            attention_norm: self.attention_norm.build()?,
            feed_forward: self.feed_forward.build()?,
            output_norm: self.output_norm.build()?,
        })
    }
}

#[derive(FromPyObject)]
struct Parts<'py> {
    heads: usize,
    max_tokens: usize,
    positions: Floats<'py>,
    buckets: Numbers<'py>,
    norm: Norm<'py>,
    layers: Vec<Layer<'py>>,
    averages: bool,
    gate: Option<PyRef<'py, Linear>>,
    network: Option<FeedForward<'py>>,
}

/// A transformer with its head.
#[pyclass(frozen, module = "dualcse_rs._core")]
pub struct Transformer(core::Transformer);

#[derive(FromPyObject)]
struct Batch<'py>(Floats<'py>, Numbers<'py>, Numbers<'py>);

impl Batch<'_> {
    fn texts(&self) -> PyResult<Texts<'_>> {
        let words = values("words", &self.0)?;
        Ok(Texts { words, tokens: self.1.as_slice()?, lengths: self.2.as_slice()? })
    }
}

#[pymethods]
impl Transformer {
    #[new]
    fn new(parts: Parts) -> PyResult<Self> {
        let buckets = parts.buckets.as_slice()?;
        let transformer = core::Transformer {
            heads: parts.heads,
            max_tokens: parts.max_tokens,
            positions: values("positions", &parts.positions)?.to_vec(),
            norm: parts.norm.build()?,
            layers: parts
                .layers
                .iter()
                .map(|layer| layer.build(buckets))
                .collect::<PyResult<_>>()?,
            head: match (&parts.gate, &parts.network) {
                (Some(gate), Some(network)) => Head::Gated(gate.0.clone(), network.build()?),
                (None, Some(network)) => Head::Classifier(network.build()?),
                _ if parts.averages => Head::Mean,
                _ => Head::First,
            },
        };
        transformer.check().map_err(to_python)?;
        Ok(Self(transformer))
    }

    fn run<'py>(&self, py: Python<'py>, batch: Batch) -> PyResult<List<'py, f32>> {
        let texts = batch.texts()?;
        Ok(run(py, |context| self.0.run(context, texts))?.into_pyarray(py))
    }

    fn observe<'py>(
        &self,
        py: Python<'py>,
        batch: Batch,
    ) -> PyResult<Vec<(String, List<'py, f32>)>> {
        let texts = batch.texts()?;
        let seen = run(py, |context| self.0.observe(context, texts))?;
        Ok(seen.into_iter().map(|(name, inputs)| (name, inputs.into_pyarray(py))).collect())
    }
}
