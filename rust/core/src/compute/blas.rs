//! The CBLAS symbol that ndarray calls, forwarded to a Fortran `sgemm` found at run time.
//!
//! SciPy publishes its BLAS as function pointers, so no system package is needed.

use std::ffi::{c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// The Fortran signature of `sgemm`.
pub type Sgemm = unsafe extern "C" fn(
    *const c_char,
    *const c_char,
    *const c_int,
    *const c_int,
    *const c_int,
    *const f32,
    *const f32,
    *const c_int,
    *const f32,
    *const c_int,
    *const f32,
    *mut f32,
    *const c_int,
);

const ROW_MAJOR: c_int = 101;
const NO_TRANSPOSE: c_int = 111;

static SGEMM: OnceLock<Sgemm> = OnceLock::new();
static CALLS: AtomicU64 = AtomicU64::new(0);

/// Names the routine that does every later product. Call it before any product.
pub fn install(sgemm: Sgemm) {
    SGEMM.get_or_init(|| sgemm);
}

/// How many products have reached BLAS. ndarray skips it in silence for some operands.
pub fn calls() -> u64 {
    CALLS.load(Ordering::Relaxed)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cblas_sgemm(
    layout: c_int,
    transpose_a: c_int,
    transpose_b: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: f32,
    a: *const f32,
    lda: c_int,
    b: *const f32,
    ldb: c_int,
    beta: f32,
    c: *mut f32,
    ldc: c_int,
) {
    let sgemm = SGEMM.get().expect("BLAS is installed before the first product");
    let flag = |transpose| if transpose == NO_TRANSPOSE { b'N' } else { b'T' } as c_char;
    let (left, right) = ((flag(transpose_a), m, a, lda), (flag(transpose_b), n, b, ldb));
    // Fortran is column-major, where a row-major C = A B reads as C' = B' A'.
    let ((flag_a, m, a, lda), (flag_b, n, b, ldb)) =
        if layout == ROW_MAJOR { (right, left) } else { (left, right) };
    CALLS.fetch_add(1, Ordering::Relaxed);
    // SAFETY: ndarray passes matrices that match their sizes, and `sgemm` has this signature.
    unsafe { sgemm(&flag_a, &flag_b, &m, &n, &k, &alpha, a, &lda, b, &ldb, &beta, c, &ldc) }
}
