//! Our kernels beside rten-gemm's on one core: `cargo bench`. It prints a Markdown table.
//!
//! Our times run from floats to floats. rten-gemm gets its bytes ready-made and leaves its sums as
//! integers, so the table flatters it.

use std::hint::black_box;
use std::time::Instant;

use evoae_core::compute::grid::Grid;
use evoae_core::compute::products::{Factor, Precision, column_groups, multiply};
use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::NdTensorView;

/// Rows, depth and columns: micro-batches, a GA's batches, a sweep's two products, and a small layer.
const SHAPES: [(usize, usize, usize); 7] = [
    (16, 784, 512),
    (16, 256, 32),
    (64, 784, 512),
    (256, 784, 512),
    (64, 256, 64),
    (256, 64, 64),
    (128, 333, 449),
];

/// The least microseconds that a call takes, over several rounds.
fn microseconds(mut work: impl FnMut()) -> f64 {
    let mut round = || {
        let clock = Instant::now();
        (0..20).for_each(|_| work());
        clock.elapsed().as_secs_f64() * 1e6 / 20.0
    };
    (0..30).map(|_| round()).fold(f64::MAX, f64::min)
}

fn grid(rows: usize, columns: usize) -> Grid {
    let mut grid = Grid::default();
    grid.fill(rows, columns, |index, row| {
        row.iter_mut().zip(index * columns..).for_each(|(value, at)| *value = (at as f32).cos());
    });
    grid
}

/// With the right factor packed beforehand, and packed in each call.
fn ours((rows, depth, columns): (usize, usize, usize), precision: Precision) -> [f64; 2] {
    let (left, right, mut out) = (grid(rows, depth), grid(depth, columns), Grid::default());
    let mut factor = Factor::default();
    let pack = |factor: &mut Factor| {
        for (panel, group) in factor.reshape(depth, columns).iter_mut().zip(column_groups(columns))
        {
            panel.pack(precision, (depth, group.len()), |row| right.from(row, group.start));
        }
    };
    let packing = microseconds(|| {
        pack(&mut factor);
        multiply(&left, &factor, black_box(&mut out));
    });
    [microseconds(|| multiply(&left, &factor, black_box(&mut out))), packing]
}

fn rten((rows, depth, columns): (usize, usize, usize)) -> [f64; 2] {
    let (left, right, mut out) =
        (vec![3u8; rows * depth], vec![-5i8; depth * columns], vec![0i32; rows * columns]);
    let left = NdTensorView::from_data([rows, depth], &left[..]);
    let right = NdTensorView::from_data([depth, columns], &right[..]);
    let gemm = GemmExecutor::<u8, i8, i32>::new();
    let packed = gemm.prepack_b(right);
    [GemmInputB::Packed(&packed), GemmInputB::Unpacked(right)].map(|right| {
        microseconds(|| {
            gemm.gemm(&mut out, GemmInputA::Unpacked(left), right, GemmOptions::default()).unwrap()
        })
    })
}

fn main() {
    println!("| Shape | int8, packed | rten-gemm | int8, packing | rten-gemm | float32, packed |");
    println!("|---|---|---|---|---|---|");
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
        for shape @ (rows, depth, columns) in SHAPES {
            let (bytes, theirs, floats) =
                (ours(shape, Precision::Int8), rten(shape), ours(shape, Precision::Float32));
            let speeds = [bytes[0], theirs[0], bytes[1], theirs[1], floats[0]]
                .map(|time| format!("{:.0}", 2e-3 * (rows * depth * columns) as f64 / time));
            println!("| {rows} x {depth} x {columns} | {} |", speeds.join(" | "));
        }
    });
}
