//! The one way in which this method chooses: a line search that only compares fitness values.

use fearless_simd::prelude::*;

use crate::compute::simd::splat;

/// Tries up, down and staying put at the distance `first`, keeps the fittest, and does the same at
/// half the distance, `probes` times in all. Returns the moves.
///
/// `N` searches run side by side. `fitness` takes the index of one, and a move. Ties go to staying.
#[inline(always)]
pub fn line_search<S: Simd, const N: usize>(
    simd: S,
    first: [S::f32s; N],
    probes: usize,
    fitness: impl Fn(usize, S::f32s) -> S::f32s,
) -> [S::f32s; N] {
    let (mut moves, mut least, mut distances) = ([splat(simd, 0.0); N], first, first);
    for i in 0..N {
        least[i] = fitness(i, moves[i]);
    }
    for _ in 0..probes {
        for i in 0..N {
            let (up, down) = (moves[i] + distances[i], moves[i] - distances[i]);
            let (above, below) = (fitness(i, up), fitness(i, down));
            let (rival, score) = (above.simd_lt(below).select(up, down), above.min(below));
            moves[i] = score.simd_lt(least[i]).select(rival, moves[i]);
            least[i] = least[i].min(score);
            distances[i] *= 0.5;
        }
    }
    moves
}
