//! Every product against a plain twin in f64, in both precisions.

mod common;

use common::*;
use evoae_core::compute::grid::Grid;
use evoae_core::compute::products::covariances::{
    blend_covariances, covariance_values, sweep_weights,
};
use evoae_core::compute::products::{
    Contest, Factor, Inputs, Precision, Use, column_groups, gather, multiply, multiply_plain,
    sweep, transpose,
};
use evoae_core::compute::threads::Stop;
use fearless_simd::prelude::*;
use proptest::prelude::*;

const PRECISIONS: [Precision; 2] = [Precision::Float32, Precision::Int8];

/// What a sum of this many products of values within -1 to 1 may be off by.
fn tolerance(precision: Precision, terms: usize) -> f64 {
    (terms as f64).sqrt() * if precision == Precision::Int8 { 0.02 } else { 5e-6 }
}

#[track_caller]
fn assert_near(found: f32, wanted: f64, tolerance: f64) {
    assert!((f64::from(found) - wanted).abs() <= tolerance, "{found} is not {wanted}");
}

fn dot(a: impl Iterator<Item = f32>, b: impl Iterator<Item = f32>) -> f64 {
    a.zip(b).map(|(a, b)| f64::from(a) * f64::from(b)).sum()
}

fn column(grid: &Grid, index: usize) -> impl Iterator<Item = f32> + Clone {
    (0..grid.rows()).map(move |row| grid.row(row)[index])
}

fn packed(right: &Grid, offsets: &[f32], precision: Precision) -> Factor {
    let mut factor = Factor::default();
    for (panel, group) in
        factor.reshape(right.rows(), right.columns()).iter_mut().zip(column_groups(right.columns()))
    {
        panel.pack(precision, (right.rows(), group.len()), |row| right.from(row, group.start));
        panel.offsets[..group.len()].copy_from_slice(&offsets[group]);
    }
    factor
}

fn laid_out(values: &Grid, precision: Precision, purpose: Use) -> Inputs {
    let (mut inputs, counts) = ([Inputs::default()], [values.columns()].into_iter());
    Inputs::fill_all(
        &mut inputs,
        counts,
        (values.rows(), precision, purpose),
        &Stop::default(),
        |_, row, first| values.from(row, first),
    );
    let [inputs] = inputs;
    inputs
}

/// Takes given steps, and notes what it is told at each input.
struct Recorder {
    steps: Grid,
    told: Vec<(usize, Vec<f32>, f32)>,
}

impl Contest for Recorder {
    fn prefetch(&self, _: usize) {}

    fn choose<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        input: usize,
        dots: [S::f32s; V],
        norm: f32,
    ) -> [S::f32s; V] {
        self.told.push((
            input,
            dots.iter().flat_map(|dots| dots.as_slice()).copied().collect(),
            norm,
        ));
        evoae_core::compute::products::load_row(simd, self.steps.from(input, 0))
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_product_and_its_transpose_match_their_twins(
        rows in 1usize..22, depth in prop_oneof![1usize..70, 120usize..600], columns in 1usize..140, density in 0.0..1.0, seed: u64,
    ) {
        let (left, right) = (grid(rows, depth, density, seed), grid(depth, columns, 1.0, seed ^ 1));
        let (offsets, above, mut out) = (values(columns, 1.0, seed ^ 2), grid(rows, columns, density, seed ^ 3), Grid::default());
        let check = |out: &Grid, tolerance| for (row, index) in pairs(rows, columns) {
            let wanted = dot(left.row(row).iter().copied(), column(&right, index)) + f64::from(offsets[index]);
            assert_near(out.row(row)[index], wanted, tolerance);
        };
        let plain = ndarray::Array2::from_shape_fn((depth, columns), |(row, index)| right.row(row)[index]);
        multiply_plain(&left, plain.view(), &offsets, &mut out);
        check(&out, tolerance(Precision::Float32, depth));
        for precision in PRECISIONS {
            let (factor, mut transposed) = ([packed(&right, &offsets, precision)], [Factor::default()]);
            multiply(&left, &factor[0], &mut out);
            check(&out, tolerance(precision, depth));
            transpose(&factor, &mut transposed);
            multiply(&above, &transposed[0], &mut out);
            for (row, index) in pairs(rows, depth) {
                let weights = right.row(index).iter().copied();
                assert_near(out.row(row)[index], dot(above.row(row).iter().copied(), weights.clone()), tolerance(precision, columns));
                assert_near(transposed[0].norms().row(0)[index], dot(weights.clone(), weights), tolerance(precision, columns));
            }
        }
    }

    #[test]
    fn a_row_has_the_same_product_alone_and_beside_a_wild_one(depth in 1usize..200, columns in 1usize..70, seed: u64) {
        let (alone, right) = (grid(1, depth, 0.3, seed), grid(depth, columns, 1.0, seed ^ 1));
        let (mut both, mut outs) = (Grid::default(), [Grid::default(), Grid::default()]);
        both.fill(2, depth, |index, row| if index == 0 { row.fill(1e6) } else { row.copy_from_slice(alone.row(0)) });
        for precision in PRECISIONS {
            let factor = packed(&right, &vec![0.0; columns], precision);
            multiply(&alone, &factor, &mut outs[0]);
            multiply(&both, &factor, &mut outs[1]);
            prop_assert_eq!(outs[0].row(0), outs[1].row(1));
        }
    }

    #[test]
    fn dots_over_a_batch_match_their_twin(rows in 1usize..70, count in 1usize..150, columns in 1usize..65, seed: u64) {
        let columns = column_groups(columns).next().unwrap().len();
        let (mut values, errors) = (grid(rows, count, 0.6, seed), grid(rows, columns, 1.0, seed ^ 1));
        (0..rows).for_each(|row| values.row_mut(row)[0] = 0.7);
        for precision in PRECISIONS {
            let mut seen = 0;
            laid_out(&values, precision, Use::Dots).dots(&errors, |first, dots| {
                for (input, index) in pairs(dots.rows(), columns) {
                    assert_near(dots.row(input)[index], dot(column(&values, first + input), column(&errors, index)), tolerance(precision, rows));
                }
                seen += dots.rows();
            });
            prop_assert_eq!(seen, count);
        }
    }

    #[test]
    fn a_sweep_prices_each_input_after_all_the_steps_before_it(
        rows in 2usize..50, count in 1usize..200, neurons in 1usize..65, centred: bool, seed: u64,
    ) {
        let neurons = column_groups(neurons).next().unwrap().len();
        let (values, start, mut steps) = (grid(rows, count, 0.6, seed), grid(rows, neurons, 1.0, seed ^ 1), grid(count, neurons, 1.0, seed ^ 2));
        // Steps are small beside the residual, as winning ones are, so that its bytes are not cut off.
        let size = |neuron| column(&start, neuron).fold(0f32, |most, value| most.max(value.abs()));
        pairs(count, neurons).for_each(|(input, neuron)| steps.row_mut(input)[neuron] *= 0.007 * size(neuron));
        for precision in PRECISIONS {
            let inputs = laid_out(&values, precision, if centred { Use::CentredSweep } else { Use::Sweep });
            let order: Vec<usize> = (0..inputs.block_count()).rev().collect();
            let mut recorder = Recorder { steps: steps.clone(), told: Vec::new() };
            let shifts = sweep(&inputs, &order, &mut start.clone(), &mut recorder);
            let mut visited: Vec<usize> = recorder.told.iter().map(|told| told.0).collect();
            visited.sort_unstable();
            prop_assert_eq!(visited, (0..count).collect::<Vec<_>>());
            for neuron in 0..neurons {
                let (mut residual, mut shift): (Vec<f32>, _) = (column(&start, neuron).collect(), 0.0);
                for (input, dots, norm) in &recorder.told {
                    let mean = if centred { column(&values, *input).sum::<f32>() / rows as f32 } else { 0.0 };
                    let (direction, step) = (column(&values, *input).map(|value| value - mean), steps.row(*input)[neuron]);
                    assert_near(dots[neuron], dot(direction.clone(), residual.iter().copied()), tolerance(precision, rows));
                    assert_near(*norm, dot(direction.clone(), direction.clone()), 1.5 * tolerance(precision, rows));
                    residual.iter_mut().zip(direction).for_each(|(value, along)| *value += step * along);
                    shift += f64::from(step * mean);
                }
                assert_near(shifts[neuron], shift, 0.01 * tolerance(precision, count));
            }
        }
    }
}

/// Bytes at both ends of their ranges would saturate AVX2's instruction, and many would overflow a sum.
#[test]
fn the_largest_bytes_add_up_exactly_over_the_longest_sum() {
    let depth = (1..20)
        .map(|power| 1 << power)
        .rfind(|&terms| Precision::Int8.for_sums_of(terms) == Precision::Int8)
        .unwrap();
    let [mut left, mut right, mut out]: [Grid; 3] = Default::default();
    left.fill(1, depth, |_, row| row.fill(1.0));
    right.fill(depth, 2, |_, row| row.copy_from_slice(&[1.0, -1.0]));
    multiply(&left, &packed(&right, &[0.0; 2], Precision::Int8), &mut out);
    assert_near(out.row(0)[0] / depth as f32, 1.0, 0.005);
    assert_near(out.row(0)[1] / depth as f32, -1.0, 0.005);
}

/// Steps by a fixed share of each dot, and notes what it was told.
struct Noting(Vec<(f32, f32)>);

impl Contest for Noting {
    fn prefetch(&self, _: usize) {}

    fn choose<S: Simd, const V: usize>(
        &mut self,
        _: S,
        _: usize,
        dots: [S::f32s; V],
        norm: f32,
    ) -> [S::f32s; V] {
        self.0.push((dots[0].as_slice()[0], norm));
        dots.map(|dot| dot * -0.1)
    }
}

#[test]
fn a_sweep_of_weights_is_priced_by_the_covariances_within_each_stretch() {
    for count in [1, 37, 130, 1100] {
        let (rows, mut batch) = (24, [Inputs::default()]);
        let given = grid(rows, count, 1.0, count as u64);
        let layout = (rows, Precision::Float32, Use::CentredSweep);
        Inputs::fill_all(
            &mut batch,
            [count].into_iter(),
            layout,
            &Stop::default(),
            |_, row, column| given.from(row, column),
        );
        let (mut covariances, mut values) =
            (vec![0.0; covariance_values(count, count)], Grid::default());
        for columns in column_groups(count) {
            gather(&mut values, (rows, columns.len()), |row| given.from(row, columns.start));
            let own = &mut covariances[covariance_values(count, columns.start)..]
                [..covariance_values(count, columns.len())];
            blend_covariances(&batch[0], (columns.start, &values), 0.5, own);
        }
        let (mut weights, mut contest) = (grid(count, 3, 1.0, 0), Noting(Vec::new()));
        let mut plain: Vec<f64> = (0..count).map(|input| weights.row(input)[0].into()).collect();
        sweep_weights(&covariances, &mut weights, &mut contest);

        let column = |input: usize| {
            (0..rows).map(|row| f64::from(given.row(row)[input])).collect::<Vec<_>>()
        };
        let centred: Vec<Vec<f64>> = (0..count)
            .map(column)
            .map(|own| {
                own.iter().map(|value| value - own.iter().sum::<f64>() / rows as f64).collect()
            })
            .collect();
        let covariance = |a: usize, b: usize| {
            0.5 * centred[a].iter().zip(&centred[b]).map(|(a, b)| a * b).sum::<f64>() / rows as f64
        };
        for (input, (dot, norm)) in contest.0.into_iter().enumerate() {
            let stretch = (0..count).filter(|other| other / 1024 == input / 1024);
            let wanted: f64 = stretch.map(|other| covariance(input, other) * plain[other]).sum();
            plain[input] -= 0.1 * wanted;
            assert!((f64::from(dot) - wanted).abs() < 1e-4, "{count}, {input}: {dot} for {wanted}");
            assert_close(norm.into(), covariance(input, input), 1e-4);
            assert!((f64::from(weights.row(input)[0]) - plain[input]).abs() < 1e-4);
        }
    }
}
