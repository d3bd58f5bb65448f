//! Prints, as JSON, what this machine can do at best on the number of threads given: bytes read
//! from memory, and multiply-adds on the x86-64 path given, each a second.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

/// The best rate of `threads` threads that each do `amount` of `work`. They last for all rounds,
/// since new threads can share a core for a while.
fn best_rate(threads: usize, amount: usize, work: impl Fn(usize) + Sync) -> f64 {
    let barrier = Barrier::new(threads);
    let rounds = |thread| {
        let rate = |_| {
            let start = Instant::now();
            barrier.wait();
            work(thread);
            barrier.wait();
            (threads * amount) as f64 / start.elapsed().as_secs_f64()
        };
        (0..60).map(rate).fold(0.0, f64::max)
    };
    std::thread::scope(|scope| {
        (1..threads).for_each(|thread| drop(scope.spawn(move || rounds(thread))));
        rounds(0)
    })
}

fn memory_rate(threads: usize) -> f64 {
    const LINE: usize = 64;
    const STREAMS: usize = 8;
    // An odd count of lines keeps the streams out of each other's places in the cache.
    let stream = (((512 << 20) / threads / STREAMS / LINE) | 1) * LINE;
    let bytes = vec![1_u8; stream * STREAMS * threads];
    // A byte of each cache line fetches all of it, and several streams keep more lines in flight.
    best_rate(threads, stream * STREAMS, |thread| {
        let share = black_box(&bytes[thread * stream * STREAMS..][..stream * STREAMS]);
        let lines = |at| (0..STREAMS).fold(0, |all, i| all ^ share[i * stream + at]);
        black_box((0..stream).step_by(LINE).fold(0, |all, at| all ^ lines(at)));
    })
}

/// The rates of float32 and of int8.
#[cfg(target_arch = "x86_64")]
fn arithmetic_rates(threads: usize, path: &str) -> Option<[f64; 2]> {
    const ROUNDS: usize = 700_000;
    // Twelve independent sums hide the latency of the instructions.
    macro_rules! rate {
        ($lanes:literal, $($instruction:literal),+) => {
            // SAFETY: the feature is checked below, and `clobber_abi` covers the registers.
            best_rate(threads, ROUNDS * 12 * $lanes, |_| unsafe {
                std::arch::asm!(
                    "vzeroall",
                    "2:",
                    ".irp n,0,1,2,3,4,5,6,7,8,9,10,11",
                    $($instruction,)+
                    ".endr",
                    "dec rcx",
                    "jnz 2b",
                    "vzeroupper",
                    inout("rcx") ROUNDS => _,
                    clobber_abi("sysv64"),
                )
            })
        };
    }
    let half_width = || rate!(8, r"vfmadd231ps ymm\n, ymm14, ymm15");
    match path {
        "avx512-vnni" if is_x86_feature_detected!("avx512vnni") => Some([
            rate!(16, r"vfmadd231ps zmm\n, zmm14, zmm15"),
            rate!(64, r"vpdpbusd zmm\n, zmm14, zmm15"),
        ]),
        "avx-vnni" if is_x86_feature_detected!("avxvnni") => {
            Some([half_width(), rate!(32, r"{{vex}} vpdpbusd ymm\n, ymm14, ymm15")])
        }
        // No product of bytes can be shorter than this one, which never widens its sums.
        "avx2" if is_x86_feature_detected!("fma") && is_x86_feature_detected!("avx2") => Some([
            half_width(),
            rate!(32, "vpmaddubsw ymm13, ymm14, ymm15", r"vpaddw ymm\n, ymm\n, ymm13"),
        ]),
        _ => None,
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn arithmetic_rates(_threads: usize, _path: &str) -> Option<[f64; 2]> {
    None
}

fn main() {
    let threads = std::env::args().nth(1).and_then(|text| text.parse().ok()).unwrap_or(1);
    let path = std::env::args().nth(2).unwrap_or_default();
    print!(r#"{{"bytes": {:.3e}"#, memory_rate(threads));
    if let Some([float32, int8]) = arithmetic_rates(threads, &path) {
        print!(r#", "float32": {float32:.3e}, "int8": {int8:.3e}"#);
    }
    println!("}}");
}
