//! Prints, as JSON, what this machine can do at best on the number of threads given: bytes read
//! from memory, and multiply-adds, each a second. Arithmetic is measured only with AVX-512 VNNI.

use std::hint::black_box;
use std::time::Instant;

/// The best rate of `threads` threads that each do `amount` of `work`.
fn best_rate(threads: usize, amount: usize, work: impl Fn(usize) + Sync) -> f64 {
    let rate = |_| {
        let (start, work) = (Instant::now(), &work);
        std::thread::scope(|scope| (0..threads).for_each(|i| drop(scope.spawn(move || work(i)))));
        (threads * amount) as f64 / start.elapsed().as_secs_f64()
    };
    (0..25).map(rate).fold(0.0, f64::max)
}

fn memory_rate(threads: usize) -> f64 {
    const LINE: usize = 64;
    let share = (768 << 20) / threads / (2 * LINE) * (2 * LINE);
    let bytes = vec![1_u8; share * threads];
    // A byte of each cache line fetches all of it, and two streams keep more lines in flight.
    best_rate(threads, share, |thread| {
        let (first, second) = black_box(&bytes[thread * share..][..share]).split_at(share / 2);
        let lines = first.chunks_exact(LINE).zip(second.chunks_exact(LINE));
        black_box(lines.fold(0, |all, (a, b)| all ^ a[0] ^ b[0]));
    })
}

#[cfg(target_arch = "x86_64")]
fn arithmetic_rates(threads: usize) -> Option<[f64; 2]> {
    const ROUNDS: usize = 5_000_000;
    // Twelve independent sums hide the latency of the instruction.
    macro_rules! rate {
        ($instruction:literal, $lanes:literal) => {
            // SAFETY: the feature is checked below, and `clobber_abi` covers the registers.
            best_rate(threads, ROUNDS * 12 * $lanes, |_| unsafe {
                std::arch::asm!(
                    "vzeroall",
                    "2:",
                    ".irp n,0,1,2,3,4,5,6,7,8,9,10,11",
                    concat!($instruction, r" zmm\n, zmm14, zmm15"),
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
    is_x86_feature_detected!("avx512vnni")
        .then(|| [rate!("vfmadd231ps", 16), rate!("vpdpbusd", 64)])
}

#[cfg(not(target_arch = "x86_64"))]
fn arithmetic_rates(_threads: usize) -> Option<[f64; 2]> {
    None
}

fn main() {
    let threads = std::env::args().nth(1).and_then(|text| text.parse().ok()).unwrap_or(1);
    print!(r#"{{"bytes": {:.3e}"#, memory_rate(threads));
    if let Some([float32, int8]) = arithmetic_rates(threads) {
        print!(r#", "float32": {float32:.3e}, "int8": {int8:.3e}"#);
    }
    println!("}}");
}
