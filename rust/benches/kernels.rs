//! The kernels on one thread, for each instruction set of this CPU. Throughput counts multiply-adds.

use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use dualcse_core::{
    Context, Contrast, Mask, Matrix, Path, View, Wanted, codes_len, cosine_matrix, info_nce,
    prepare, search,
};

const DIM: usize = 384;
const ROWS: usize = 20_000;
const SQUARE: usize = 512;

/// Roughly Gaussian rows.
fn draw(rows: usize, seed: u64) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..rows * DIM).map(|_| (0..4).map(|_| rng.f32() - 0.5).sum()).collect()
}

fn matrix(values: &[f32], rows: usize) -> Matrix<'_> {
    Matrix::new("rows", &values[..rows * DIM], DIM).unwrap()
}

fn kernels(criterion: &mut Criterion) {
    let (corpus, queries) = (draw(ROWS, 0), draw(SQUARE, 1));
    let vectors = matrix(&corpus, ROWS);
    let (mut units, mut codes) = (vec![0.0; corpus.len()], vec![0; codes_len(&vectors)]);
    for path in Path::available() {
        let context = &Context::new(path, 1);
        let mut group = criterion.benchmark_group(path.name());
        let work = |pairs: usize| Throughput::Elements((pairs * DIM) as u64);

        prepare(context, vectors, Some(&mut units), &mut codes).unwrap();
        group.throughput(work(ROWS)).bench_function("prepare", |bencher| {
            bencher.iter(|| prepare(context, vectors, Some(&mut units), &mut codes).unwrap());
        });

        let prepared = View::prepared(matrix(&units, ROWS), &codes).unwrap();
        let wanted = Wanted { k: Some(10), ..Wanted::default() };
        for (name, view) in [("prepared", prepared), ("plain", View::plain(vectors))] {
            for count in [1, 16, 256] {
                group.throughput(work(count * ROWS)).bench_function(
                    format!("topk/{name}/{count}"),
                    |bencher| {
                        bencher.iter(|| {
                            search(context, matrix(&queries, count), &[view], wanted).unwrap()
                        });
                    },
                );
            }
        }

        let (anchors, candidates) = (matrix(&queries, SQUARE), matrix(&corpus, SQUARE));
        let mut out = vec![0.0; SQUARE * SQUARE];
        group.throughput(work(out.len())).bench_function("cosine_matrix", |bencher| {
            bencher.iter(|| cosine_matrix(context, anchors, candidates, &mut out).unwrap());
        });
        let mask = Mask::Pairs(&vec![1; out.len()]);
        let contrast =
            Contrast { anchors, candidates, targets: None, mask, groups: None, temperature: 0.05 };
        group.bench_function("info_nce", |bencher| {
            bencher.iter(|| info_nce(context, &contrast).unwrap())
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = kernels
}
criterion_main!(benches);
