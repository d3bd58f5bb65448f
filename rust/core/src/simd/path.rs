//! The choice of instruction set, made at run time.

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub struct Path(pub(crate) Token);

#[derive(Clone, Copy, Debug)]
pub enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(super::avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(super::avx2::Avx2<true>),
    #[cfg(target_arch = "x86_64")]
    Avx2(super::avx2::Avx2<false>),
    #[cfg(target_arch = "aarch64")]
    Neon(super::neon::Neon),
    Scalar(super::scalar::Scalar),
}

impl Path {
    /// Every path that this CPU can run, fastest first.
    pub fn available() -> Vec<Self> {
        let tokens = [
            #[cfg(target_arch = "x86_64")]
            super::avx512::Avx512::detect().filter(|_| !cfg!(evex_vnni)).map(Token::Avx512),
            #[cfg(target_arch = "x86_64")]
            super::avx2::Avx2::detect().map(Token::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            super::avx2::Avx2::detect().map(Token::Avx2),
            #[cfg(target_arch = "aarch64")]
            super::neon::Neon::detect().map(Token::Neon),
            Some(Token::Scalar(super::scalar::Scalar)),
        ];
        tokens.into_iter().flatten().map(Self).collect()
    }

    /// The name that users see.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512-vnni",
            #[cfg(target_arch = "x86_64")]
            Token::AvxVnni(_) => "avx-vnni",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
            Token::Scalar(_) => "scalar",
        }
    }
}

/// Evaluates `$body` with `$simd` bound to the token of `$path`.
macro_rules! dispatch {
    ($path:expr, $simd:ident => $body:expr) => {
        match $path.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::path::Token::Avx512($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::path::Token::AvxVnni($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::path::Token::Avx2($simd) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::simd::path::Token::Neon($simd) => $body,
            $crate::simd::path::Token::Scalar($simd) => $body,
        }
    };
}
pub(crate) use dispatch;

/// Runs a block as a kernel of `$simd`. See [`super::Simd::enter`].
macro_rules! kernel {
    ($simd:expr, $body:expr) => {
        $simd.enter(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use kernel;
