//! Exact cosine search, cosine matrices, InfoNCE and a transformer, vectorised and threaded.
//!
//! Every function borrows its inputs, and takes a [`Context`] that says how to run.
//!
//! ```
//! use dualcse_core::{Context, Matrix, Path, View, Wanted, search};
//!
//! let context = Context::new(Path::available()[0], 2);
//! let corpus = Matrix::new("corpus", &[1.0, 0.0, 0.0, 1.0, 3.0, 4.0], 2)?;
//! let queries = Matrix::new("queries", &[0.0, 5.0], 2)?;
//! let wanted = Wanted { k: Some(2), ..Wanted::default() };
//! let hits = search(&context, queries, &[View::plain(corpus)], wanted)?;
//! assert_eq!([hits[0][0].row(), hits[0][1].row()], [1, 2]);
//! # Ok::<(), dualcse_core::Error>(())
//! ```

#[cfg(target_endian = "big")]
compile_error!("the kernels assume a little-endian CPU");

mod aligned;
mod codes;
mod context;
mod cosine;
mod dot;
pub mod encoder;
mod error;
mod info_nce;
mod matrix;
mod pool;
mod product;
mod quantize;
mod search;
mod simd;
mod tile;

pub use codes::{CODES_VERSION, codes_len, prepare};
pub use context::Context;
pub use cosine::{cosine_matrix, implicitness};
pub use error::{Error, Result};
pub use info_nce::{Contrast, Mask, info_nce};
pub use matrix::Matrix;
pub use search::{Hit, View, Wanted, search};
pub use simd::path::Path;
