//! Every instruction set of this CPU against plain float64, on seeded random cases.

use dualcse_core::{
    Context, Contrast, Error, Mask, Matrix, Path, View, Wanted, codes_len, cosine_matrix,
    implicitness, info_nce, prepare, search,
};
use fastrand::Rng;

/// Runs `check` for each seed on each path. A failure prints which.
fn for_seeds(seeds: u64, check: impl Fn(&Context, &mut Rng)) {
    for path in Path::available() {
        for seed in 0..seeds {
            println!("{}, seed {seed}", path.name());
            check(&Context::new(path, 1 + seed as usize % 3), &mut Rng::with_seed(seed));
        }
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Rows that are ordinary, or that stress the bound: at the ends of the codes' range, with one
/// huge dimension, repeated, or of extreme length.
fn draw(rng: &mut Rng, kind: usize, rows: usize, dim: usize) -> Vec<f32> {
    let value = |i: usize| match (kind, rng.f32() - 0.5) {
        (0, noise) => (noise + 0.4).signum(),
        (1, _) if i.is_multiple_of(dim) => 40.0,
        (2, _) => Rng::with_seed((i % (7 * dim)) as u64).f32() - 0.5,
        (3, noise) => noise * [1.0, 0.0, 1e-30, 1e30][i / dim % 4],
        (_, noise) => noise,
    };
    (0..rows * dim).map(value).collect()
}

fn matrix(values: &[f32], dim: usize) -> Matrix<'_> {
    Matrix::new("rows", values, dim).unwrap()
}

fn units(values: &[f32], dim: usize) -> Vec<Vec<f64>> {
    let unit = |row: &[f32]| {
        let length = row.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt().max(1e-300);
        row.iter().map(|&x| f64::from(x) / length).collect()
    };
    values.chunks(dim).map(unit).collect()
}

fn cosines(a: &[f32], b: &[f32], dim: usize) -> Vec<Vec<f64>> {
    let b = units(b, dim);
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum();
    units(a, dim).iter().map(|a| b.iter().map(|b| dot(a, b)).collect()).collect()
}

#[track_caller]
fn assert_close(found: impl Into<f64>, expected: f64, tolerance: f64) {
    let found = found.into();
    assert!((found - expected).abs() <= tolerance, "{found} is not {expected}");
}

#[test]
fn search_finds_the_rows_of_a_full_scan() {
    for_seeds(40, |context, rng| {
        let (rows, dim) = (pick(rng, &[0, 5, 333, 900]), pick(rng, &[1, 3, 16, 37, 131]));
        let (count, k, kind) = (pick(rng, &[1, 3, 6, 17]), pick(rng, &[1, 4, 40]), rng.usize(..6));
        let queries = draw(rng, kind, count, dim);
        let corpus: Vec<_> = (0..rng.usize(1..3)).map(|_| draw(rng, kind, rows, dim)).collect();
        let keep = pick(rng, &[0.5, 1.0]);
        let mask: Vec<_> = (0..rows).map(|_| u8::from(rng.f32() < keep) * rng.u8(1..)).collect();
        let stored: Vec<_> = corpus.iter().map(|values| store(context, values, dim)).collect();
        let plain: Vec<_> = corpus.iter().map(|values| View::plain(matrix(values, dim))).collect();
        let prepared =
            stored.iter().map(|(units, codes)| View::prepared(matrix(units, dim), codes));
        let prepared: Vec<_> = prepared.map(Result::unwrap).collect();
        let find = |views: &[View], k, min_score| {
            let wanted = Wanted { k, min_score, mask: Some(&mask) };
            search(context, matrix(&queries, dim), views, wanted).unwrap()
        };

        // With every row wanted nothing is pruned, so this ranking is the full scan.
        let ranking = find(&plain, None, None);
        let expected: Vec<_> = corpus.iter().map(|values| cosines(&queries, values, dim)).collect();
        for (query, hits) in ranking.iter().enumerate() {
            let mut found: Vec<_> = hits.iter().map(|hit| hit.row() as usize).collect();
            found.sort_unstable();
            assert!(found.into_iter().eq((0..rows).filter(|&row| mask[row] != 0)));
            assert!(hits.is_sorted_by(|a, b| (-a.score(), a.row()) < (-b.score(), b.row())));
            for hit in hits {
                let score = |view: &Vec<Vec<f64>>| view[query][hit.row() as usize];
                assert_close(hit.score(), expected.iter().map(score).fold(-1.0, f64::max), 1e-6);
                assert_close(hit.score(), score(&expected[hit.view()]), 1e-6);
            }
        }
        let cut = ranking[0].get(k).map_or(0.0, |hit| hit.score());
        for views in [&plain, &prepared] {
            let (top, above) = (find(views, Some(k), None), find(views, None, Some(cut)));
            for (query, all) in ranking.iter().enumerate() {
                assert_eq!(top[query], all[..k.min(all.len())]);
                assert_eq!(above[query], all[..all.partition_point(|hit| hit.score() >= cut)]);
            }
        }
    });
}

fn store(context: &Context, values: &[f32], dim: usize) -> (Vec<f32>, Vec<u8>) {
    let vectors = matrix(values, dim);
    let (mut units, mut codes) = (vec![0.0; values.len()], vec![0xaa; codes_len(&vectors)]);
    prepare(context, vectors, Some(&mut units), &mut codes).unwrap();
    (units, codes)
}

/// Random rows come nowhere near the bound. A query along a row's own error reaches it.
#[test]
fn the_bound_holds_where_it_is_tight() {
    for_seeds(20, |context, rng| {
        let dim = pick(rng, &[16, 65, 200]);
        let signs: Vec<f32> =
            (0..dim).map(|i| if i == 0 { 0.0 } else { pick(rng, &[-1.0, 1.0]) }).collect();
        // In code steps: just short of rounding away, for whole codes and for their high halves.
        for (centre, reach) in [(0.0, 0.499), (8.0, 7.0)] {
            let mut row: Vec<f32> = signs.iter().map(|sign| centre + reach * sign).collect();
            row[0] = 127.0;
            // The second pair puts the error in the query.
            for (query, row) in [(&signs, &row), (&row, &signs)] {
                let (units, codes) = store(context, row, dim);
                let plain = View::plain(matrix(row, dim));
                for view in [plain, View::prepared(matrix(&units, dim), &codes).unwrap()] {
                    for count in [1, 16] {
                        let queries = query.repeat(count);
                        let find = |wanted| {
                            search(context, matrix(&queries, dim), &[view], wanted).unwrap()
                        };
                        let all = find(Wanted::default());
                        let min_score = Some(all[0][0].score());
                        assert_eq!(find(Wanted { min_score, ..Wanted::default() }), all);
                    }
                }
            }
        }
    });
}

/// Rows along a query and against it take sums of 16 bits to both ends of their range. The counts
/// of queries reach every shape of tile, and the dimensions end within, at and past a span of runs.
#[test]
fn the_largest_products_lose_no_row() {
    for_seeds(2, |context, rng| {
        for (dim, count) in
            [(1100, 2), (512, 4), (450, 7), (384, 16), (70, 30), (130, 56), (64, 81)]
        {
            let queries: Vec<f32> =
                (0..count * dim).map(|_| pick(rng, &[-1.0, 1.0, 1.0])).collect();
            let queries = [vec![1.0; dim], queries[dim..].to_vec()].concat();
            let corpus: Vec<f32> =
                queries.iter().copied().chain(queries.iter().map(|x| -x)).collect();
            let (units, codes) = store(context, &corpus, dim);
            let views = [View::prepared(matrix(&units, dim), &codes).unwrap()];
            let find = |min_score| {
                let wanted = Wanted { min_score, ..Wanted::default() };
                search(context, matrix(&queries, dim), &views, wanted).unwrap()
            };
            for (query, (best, all)) in find(Some(0.999)).iter().zip(find(Some(-1.0))).enumerate() {
                assert_eq!(best.iter().map(|hit| hit.row()).collect::<Vec<_>>(), [query as u32]);
                assert_eq!(all.len(), 2 * count);
            }
        }
    });
}

#[test]
fn cosine_matrices_and_implicitness_match() {
    for_seeds(30, |context, rng| {
        let (batches, dim, kind) = (rng.usize(1..3), pick(rng, &[1, 15, 16, 50]), rng.usize(..6));
        let (n, m) = (pick(rng, &[1, 9, 40]), pick(rng, &[1, 16, 33, 70]));
        let (a, b) = (draw(rng, kind, batches * n, dim), draw(rng, kind, batches * m, dim));
        let mut out = vec![f32::NAN; batches * n * m];
        let [left, right] = [&a, &b].map(|values| matrix(values, dim).batched(batches).unwrap());
        cosine_matrix(context, left, right, &mut out).unwrap();
        let pairs = a.chunks(n * dim).zip(b.chunks(m * dim));
        for (&found, expected) in
            out.iter().zip(pairs.flat_map(|(a, b)| cosines(a, b, dim)).flatten())
        {
            assert_close(found, expected, 2e-6);
        }
        let other = draw(rng, kind, batches * n, dim);
        let found = implicitness(context, matrix(&a, dim), matrix(&other, dim)).unwrap();
        for (row, expected) in cosines(&a, &other, dim).iter().enumerate() {
            assert_close(found[row], 1.0 - expected[row], 1e-6);
        }
    });
}

#[test]
fn info_nce_matches_its_formula() {
    for_seeds(30, |context, rng| {
        let (n, m, dim) =
            (pick(rng, &[1, 16, 37]), pick(rng, &[1, 8, 61, 150]), pick(rng, &[2, 35]));
        let (kind, temperature) = (rng.usize(..6), pick(rng, &[0.02, 1.0, 1e60]));
        let (anchors, candidates) = (draw(rng, kind, n, dim), draw(rng, kind, m, dim));
        let targets: Vec<_> = (0..n).map(|_| rng.i64(0..m as i64)).collect();
        let is_target = |i: usize, j: usize| targets[i] == j as i64;
        let mask =
            (0..n * m).map(|at| u8::from(is_target(at / m, at % m) || rng.bool()) * rng.u8(1..));
        let mask: Vec<_> = mask.collect();
        let groups: Vec<_> = (0..n + m).map(|_| rng.i32(0..4)).collect();
        let contrast = Contrast {
            anchors: matrix(&anchors, dim),
            candidates: matrix(&candidates, dim),
            targets: Some(&targets),
            mask: Mask::Pairs(&mask),
            groups: Some(groups.split_at(n)),
            temperature,
        };
        let found = info_nce(context, &contrast).unwrap();
        for (i, cosines) in cosines(&anchors, &candidates, dim).iter().enumerate() {
            let meets =
                |&j: &usize| is_target(i, j) || mask[i * m + j] != 0 && groups[i] != groups[n + j];
            let sum: f64 = (0..m).filter(meets).map(|j| (cosines[j] / temperature).exp()).sum();
            assert_close(found[i], sum.ln() - cosines[targets[i] as usize] / temperature, 1e-4);
        }
    });
}

#[test]
fn nan_is_refused_by_its_first_row() {
    for_seeds(3, |context, rng| {
        let (queries, mut corpus) = (draw(rng, 5, 16, 19), draw(rng, 5, 600, 19));
        (corpus[400 * 19 + 18], corpus[599 * 19]) = (f32::NAN, f32::INFINITY);
        for count in [1, 2, 16] {
            let (queries, views) =
                (matrix(&queries[..count * 19], 19), [View::plain(matrix(&corpus, 19))]);
            let found =
                search(context, queries, &views, Wanted { k: Some(1), ..Wanted::default() });
            assert_eq!(found, Err(Error::Invalid("rows has NaN or infinity in row 400.".into())));
        }
    });
}

/// A CPU that lacked the path under test would otherwise pass on the scalar one alone.
#[test]
fn the_expected_path_is_chosen() {
    let paths: Vec<_> = Path::available().into_iter().map(Path::name).collect();
    assert_eq!(paths.last(), Some(&"scalar"));
    if let Ok(expected) = std::env::var("EXPECTED_SIMD") {
        assert_eq!(paths[0], expected);
    }
}
