//! The Python module `dualcse_rs._core`: borrows arrays, releases the GIL and maps errors.

mod encoder;
mod runtime;

use dualcse_core::{Contrast, Hit, Mask, Matrix, View, Wanted};
use numpy::prelude::*;
use numpy::{
    Element, PyArray1, PyReadonlyArray1, PyReadonlyArrayDyn, PyReadwriteArray1, PyReadwriteArrayDyn,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use runtime::{run, to_python};

type Floats<'py> = PyReadonlyArrayDyn<'py, f32>;
type Bytes<'py> = PyReadonlyArrayDyn<'py, u8>;
type List<'py, T> = Bound<'py, PyArray1<T>>;

fn values<'a, T: Element>(name: &str, array: &'a PyReadonlyArrayDyn<T>) -> PyResult<&'a [T]> {
    if !array.is_c_contiguous() {
        return Err(PyValueError::new_err(format!("{name} must be C-contiguous.")));
    }
    Ok(array.as_slice()?)
}

/// The last axis is the dimension. Of three axes, the first is the batch.
fn matrix<'a>(name: &'a str, array: &'a Floats) -> PyResult<Matrix<'a>> {
    let dim = array.shape().last().copied().unwrap_or(0);
    let matrix = Matrix::new(name, values(name, array)?, dim);
    match *array.shape() {
        [batches, _, _] => matrix.and_then(|matrix| matrix.batched(batches)),
        _ => matrix,
    }
    .map_err(to_python)
}

#[pyfunction]
fn cosine_matrix(
    py: Python<'_>,
    a: Floats,
    b: Option<Floats>,
    mut out: PyReadwriteArrayDyn<f32>,
) -> PyResult<()> {
    let (a, out) = (matrix("a", &a)?, out.as_slice_mut()?);
    let b = b.as_ref().map_or(Ok(a), |b| matrix("b", b))?;
    run(py, |context| dualcse_core::cosine_matrix(context, a, b, out))
}

#[pyfunction]
fn implicitness<'py>(
    py: Python<'py>,
    explicit: Floats,
    implicit: Floats,
) -> PyResult<List<'py, f32>> {
    let explicit = matrix("embeddings.explicit", &explicit)?;
    let implicit = matrix("embeddings.implicit", &implicit)?;
    Ok(run(py, |context| dualcse_core::implicitness(context, explicit, implicit))?.into_pyarray(py))
}

#[pyfunction]
fn info_nce<'py>(
    py: Python<'py>,
    anchors: Floats,
    candidates: Floats,
    targets: Option<PyReadonlyArray1<i64>>,
    mask: Option<Bytes>,
    groups: Option<(PyReadonlyArray1<i32>, PyReadonlyArray1<i32>)>,
    temperature: f64,
) -> PyResult<List<'py, f64>> {
    let contrast = Contrast {
        anchors: matrix("anchors", &anchors)?,
        candidates: matrix("candidates", &candidates)?,
        targets: targets.as_ref().map(|targets| targets.as_slice()).transpose()?,
        mask: match &mask {
            None => Mask::None,
            Some(mask) if mask.ndim() == 1 => Mask::Candidates(values("mask", mask)?),
            Some(mask) => Mask::Pairs(values("mask", mask)?),
        },
        groups: match &groups {
            None => None,
            Some((anchors, candidates)) => Some((anchors.as_slice()?, candidates.as_slice()?)),
        },
        temperature,
    };
    Ok(run(py, |context| dualcse_core::info_nce(context, &contrast))?.into_pyarray(py))
}

#[pyfunction]
fn codes_len(vectors: Floats) -> PyResult<usize> {
    Ok(dualcse_core::codes_len(&matrix("vectors", &vectors)?))
}

#[pyfunction]
fn prepare(
    py: Python<'_>,
    name: &str,
    vectors: Floats,
    mut units: Option<PyReadwriteArrayDyn<f32>>,
    mut codes: PyReadwriteArray1<u8>,
) -> PyResult<()> {
    let (vectors, codes) = (matrix(name, &vectors)?, codes.as_slice_mut()?);
    let units = units.as_mut().map(|units| units.as_slice_mut()).transpose()?;
    run(py, |context| dualcse_core::prepare(context, vectors, units, codes))
}

/// The scores, rows and views of all queries' hits in a row, and how many each query has.
type Found<'py> = (List<'py, f32>, List<'py, i64>, Vec<u8>, Vec<usize>);

#[pyfunction]
fn search<'py>(
    py: Python<'py>,
    queries: Floats,
    views: Vec<(String, Floats, Option<Bytes>)>,
    k: Option<usize>,
    min_score: Option<f32>,
    mask: Option<Bytes>,
) -> PyResult<Found<'py>> {
    let queries = matrix("queries", &queries)?;
    let mut corpus = Vec::new();
    for (name, vectors, codes) in &views {
        let vectors = matrix(name, vectors)?;
        corpus.push(match codes {
            Some(codes) => View::prepared(vectors, values("codes", codes)?).map_err(to_python)?,
            None => View::plain(vectors),
        });
    }
    let mask = mask.as_ref().map(|mask| values("mask", mask)).transpose()?;
    let wanted = Wanted { k, min_score, mask };
    let hits = run(py, |context| dualcse_core::search(context, queries, &corpus, wanted))?;
    Ok((
        column(&hits, Hit::score).into_pyarray(py),
        column(&hits, |hit| i64::from(hit.row())).into_pyarray(py),
        column(&hits, |hit| hit.view() as u8),
        hits.iter().map(Vec::len).collect(),
    ))
}

fn column<T>(hits: &[Vec<Hit>], field: impl Fn(Hit) -> T) -> Vec<T> {
    let mut column = Vec::with_capacity(hits.iter().map(Vec::len).sum());
    for hits in hits {
        column.extend(hits.iter().map(|&hit| field(hit)));
    }
    column
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::encoder::{Linear, Transformer};
    #[pymodule_export]
    use super::runtime::{get_num_threads, set_num_threads, set_simd_path, simd_path, simd_paths};
    #[pymodule_export]
    use super::{codes_len, cosine_matrix, implicitness, info_nce, prepare, search};

    #[pymodule_export]
    const CODES_VERSION: u32 = dualcse_core::CODES_VERSION;
    #[pymodule_export]
    const SLICE: usize = dualcse_core::encoder::SLICE;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
