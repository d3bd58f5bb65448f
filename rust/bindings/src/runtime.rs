//! The process-wide settings, and running a call under them without the GIL.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

use dualcse_core::{Context, Error, Path};
use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;

static PATHS: LazyLock<Vec<Path>> = LazyLock::new(Path::available);
static PATH: AtomicUsize = AtomicUsize::new(0);
static THREADS: LazyLock<AtomicUsize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from).into());

pub fn to_python(error: Error) -> PyErr {
    match error {
        Error::Invalid(message) => PyValueError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
    }
}

/// Runs `work` with the GIL released, and stops it if a signal handler raises.
pub fn run<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Context) -> dualcse_core::Result<T> + Send,
) -> PyResult<T> {
    let raised = OnceLock::new();
    let interrupted = || {
        let checked = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
        checked.map_err(|error| raised.set(error)).is_err()
    };
    let context =
        Context::new(PATHS[PATH.load(Relaxed)], get_num_threads()).interruptible(&interrupted);
    let result = py.detach(|| work(&context));
    match raised.into_inner() {
        Some(error) => Err(error),
        None => result.map_err(to_python),
    }
}

#[pyfunction]
pub fn get_num_threads() -> usize {
    THREADS.load(Relaxed)
}

#[pyfunction]
pub fn set_num_threads(n: usize) {
    THREADS.store(n, Relaxed);
}

#[pyfunction]
pub fn simd_path() -> &'static str {
    PATHS[PATH.load(Relaxed)].name()
}

#[pyfunction]
pub fn simd_paths() -> Vec<&'static str> {
    PATHS.iter().map(|path| path.name()).collect()
}

#[pyfunction]
pub fn set_simd_path(name: &str) -> PyResult<()> {
    let Some(index) = PATHS.iter().position(|path| path.name() == name) else {
        let names = simd_paths().join(", ");
        return Err(PyValueError::new_err(format!("this CPU runs {names}, but not {name:?}.")));
    };
    PATH.store(index, Relaxed);
    Ok(())
}
