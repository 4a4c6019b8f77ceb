//! The CBLAS symbol that ndarray calls, forwarded to a Fortran `sgemm` found at run time.
//!
//! SciPy publishes its BLAS as function pointers, so no system package is needed.

use std::ffi::{c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// An integer argument. SciPy is built with 32-bit or with 64-bit ones, and Fortran takes each by
/// address. A size in 64 little-endian bits reads the same in both ways.
type Integer = *const i64;

#[cfg(all(feature = "blas", target_endian = "big"))]
compile_error!("BLAS's integers are passed in a form that needs a little-endian processor");

/// The Fortran signature of `sgemm`.
pub type Sgemm = unsafe extern "C" fn(
    *const c_char,
    *const c_char,
    Integer,
    Integer,
    Integer,
    *const f32,
    *const f32,
    Integer,
    *const f32,
    Integer,
    *const f32,
    *mut f32,
    Integer,
);

const ROW_MAJOR: c_int = 101;
const NO_TRANSPOSE: c_int = 111;

static SGEMM: OnceLock<Sgemm> = OnceLock::new();
static CALLS: AtomicU64 = AtomicU64::new(0);

/// Names the routine that does every later product. Call it before any product.
///
/// # Safety
///
/// `sgemm` must do what BLAS specifies, on any number of threads at once, and stay loaded.
pub unsafe fn install(sgemm: Sgemm) {
    SGEMM.get_or_init(|| sgemm);
}

/// How many products have reached BLAS. ndarray skips it in silence for some operands.
pub fn calls() -> u64 {
    CALLS.load(Ordering::Relaxed)
}

/// C = alpha A B + beta C.
///
/// # Safety
///
/// The matrices must match their sizes, as CBLAS specifies.
#[cfg_attr(feature = "blas", unsafe(no_mangle))]
#[allow(clippy::too_many_arguments)]
pub unsafe extern "C" fn cblas_sgemm(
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
    let [m, n, k, lda, ldb, ldc] = [m, n, k, lda, ldb, ldc].map(i64::from);
    let flag = |transpose| if transpose == NO_TRANSPOSE { b'N' } else { b'T' } as c_char;
    let (left, right) = ((flag(transpose_a), m, a, lda), (flag(transpose_b), n, b, ldb));
    // Fortran is column-major, where a row-major C = A B reads as C' = B' A'.
    let ((flag_a, m, a, lda), (flag_b, n, b, ldb)) =
        if layout == ROW_MAJOR { (right, left) } else { (left, right) };
    CALLS.fetch_add(1, Ordering::Relaxed);
    // SAFETY: the caller vouches for the matrices, and the caller of `install` for `sgemm`.
    unsafe { sgemm(&flag_a, &flag_b, &m, &n, &k, &alpha, a, &lda, b, &ldb, &beta, c, &ldc) }
}

#[cfg(all(test, not(feature = "blas")))]
mod tests {
    use super::*;

    /// Writes its six integers to C, first read as 32 bits and then as 64.
    unsafe extern "C" fn echo(
        _: *const c_char,
        _: *const c_char,
        m: Integer,
        n: Integer,
        k: Integer,
        _: *const f32,
        _: *const f32,
        lda: Integer,
        _: *const f32,
        ldb: Integer,
        _: *const f32,
        c: *mut f32,
        ldc: Integer,
    ) {
        for (place, integer) in [m, n, k, lda, ldb, ldc].into_iter().enumerate() {
            // SAFETY: the test's C has room for twelve values.
            unsafe {
                *c.add(place) = *integer.cast::<i32>() as f32;
                *c.add(6 + place) = *integer as f32;
            }
        }
    }

    #[test]
    fn builds_with_either_width_of_integer_read_the_same_sizes() {
        let (mut c, none, plain) = ([0.0; 12], std::ptr::null(), NO_TRANSPOSE);
        // SAFETY: `echo` reads no matrix, and nothing else in this process calls BLAS.
        unsafe {
            install(echo);
            let out = c.as_mut_ptr();
            cblas_sgemm(ROW_MAJOR, plain, plain, 2, 3, 4, 1.0, none, 5, none, 6, 0.0, out, 7);
        }
        assert_eq!(c.as_chunks::<6>().0, [[3.0, 2.0, 4.0, 6.0, 5.0, 7.0]; 2]);
    }
}
