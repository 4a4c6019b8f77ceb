//! The forward and backward passes against plain twins.

mod common;

use common::*;
use evoae_core::compute::products::Precision;
use evoae_core::compute::simd::{exp, load, softplus};
use evoae_core::compute::threads::Stop;
use evoae_core::network::Network;
use evoae_core::network::activation::Activation;
use evoae_core::network::loss::Loss;
use evoae_core::network::pass::{Genes, Pass};
use evoae_core::network::rows::{Batch, Disturbance, Examples, Matrix};
use evoae_core::network::weights::Weights;
use evoae_core::random::Key;
use evoae_core::train::backward::Backward;
use evoae_core::vectorized;
use proptest::prelude::*;

fn with_batch<T>(
    inputs: Matrix,
    targets: Matrix,
    disturbance: &Disturbance,
    work: impl FnOnce(&Batch) -> T,
) -> T {
    let rows: Vec<u32> = (0..inputs.rows() as u32).collect();
    work(&Batch {
        examples: Examples { inputs, targets: Some(targets) },
        rows: &rows,
        disturbance,
        key: Key::default(),
        series: None,
    })
}

fn packed(network: &Network, genome: &[f32], precision: Precision) -> Weights {
    let mut weights = Weights::default();
    weights.pack(network, genome, precision);
    weights.transpose();
    weights
}

/// The gradient of the total loss on a batch, in the order of the genome.
fn gradient(
    network: &Network,
    genome: &[f32],
    batch: &Batch,
    loss: Loss,
    precision: Precision,
) -> Vec<f32> {
    let (mut backward, mut found) = (Backward::default(), vec![f32::NAN; genome.len()]);
    let weights = packed(network, genome, precision);
    backward.run(network, (&weights, precision), batch, (loss, 1.0), &Stop::default()).unwrap();
    for group in network.groups() {
        backward.gradient(network, &group, |first, part| {
            for row in 0..part.rows() {
                let start = network.layers[group.layer].gene(first + row, group.neurons.start);
                found[start..][..part.columns()].copy_from_slice(part.row(row));
            }
        });
    }
    found
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn forward_pass_and_losses_match_their_twins(
        widths in [1usize..300, 1..70, 1..70], rows in 1usize..70, kinds in [0usize..7, 0..7], density in 0.0..1.0, seed: u64,
    ) {
        let network = Network::new(&widths, &kinds.map(|kind| ACTIVATIONS[kind])).unwrap();
        let genome: Vec<f32> = values(network.genes(), 1.0, seed).iter().map(|gene| 0.3 * gene).collect();
        let (inputs, targets) = (values(rows * widths[0], density, seed ^ 1), values(rows * widths[2], 1.0, seed ^ 2));
        let (inputs, targets) = (Matrix { values: &inputs, columns: widths[0] }, Matrix { values: &targets, columns: widths[2] });
        let (mut pass, top) = (Pass::default(), network.top().activation);
        with_batch(inputs, targets, &Disturbance::default(), |batch| pass.forward(&network, Genes::Packed(&packed(&network, &genome, Precision::Float32)), batch));
        let mut totals = [Loss::Mse, Loss::L1, Loss::CrossEntropy].map(|loss| (loss, 0.0));
        for row in 0..rows {
            let wanted = forward(&network, &widened(&genome), inputs.row(row), |_, _, _, out| out);
            for ((&found, wanted), &target) in pass.layer(1).outs.row(row).iter().zip(wanted).zip(targets.row(row)) {
                assert_close(found.into(), wanted, 2e-5);
                totals.iter_mut().for_each(|(loss, total)| *total += loss_of(*loss, top, wanted, target.into()));
            }
        }
        for (loss, total) in totals.into_iter().take(2 + usize::from(matches!(top, Activation::Logistic | Activation::Softmax))) {
            assert_close(pass.total_loss(&network, loss), total, 1e-4);
        }
    }

    #[test]
    fn vector_functions_are_accurate(x in -50f32..50.0) {
        let found = vectorized!(simd => [exp(simd, load(simd, &[x], 0))[0], softplus(simd, load(simd, &[x], 0))[0]]);
        assert_close(f64::from(found[0]) / f64::from(x).exp(), 1.0, 2e-6);
        assert_close(f64::from(found[1]) / f64::from(x).exp().ln_1p(), 1.0, 2e-6);
    }
}

#[test]
fn micro_batches_add_up_to_the_gradient_of_their_rows() {
    let network = Network::new(&[40, 70, 40], &[Activation::Relu, Activation::Linear]).unwrap();
    let (genome, rows) = (values(network.genes(), 1.0, 1), values(301 * 40, 0.3, 2));
    let of = |values: &[f32], precision| {
        let rows = Matrix { values, columns: 40 };
        with_batch(rows, rows, &Disturbance::default(), |batch| {
            gradient(&network, &genome, batch, Loss::Mse, precision)
        })
    };
    let parts: Vec<_> = rows.chunks(50 * 40).map(|part| of(part, Precision::Float32)).collect();
    let wanted: Vec<f64> = (0..genome.len())
        .map(|gene| parts.iter().map(|part| f64::from(part[gene])).sum())
        .collect();
    let length = wanted.iter().map(|slope| slope * slope).sum::<f64>().sqrt();
    for (precision, tolerance) in [(Precision::Float32, 1e-6), (Precision::Int8, 0.03)] {
        let gaps = of(&rows, precision)
            .into_iter()
            .zip(&wanted)
            .map(|(found, wanted)| (f64::from(found) - wanted).powi(2));
        assert!(gaps.sum::<f64>().sqrt() < tolerance * length);
    }
}

#[test]
fn each_phase_of_the_reference_network_has_work_for_sixteen_threads() {
    let network =
        Network::new(&[784, 512, 256, 32, 256, 512, 784], &[Activation::Relu; 6]).unwrap();
    assert!(256 / network.task_rows() >= 16);
    let genes =
        network.groups().map(|group| network.layers[group.layer].inputs * group.neurons.len());
    assert!(genes.max().unwrap() <= network.genes() / 16);
}

fn check_gradient(hidden: Activation, top: Activation, loss: Loss, dropout: f32) {
    let (network, rows) = (Network::new(&[5, 35, 3], &[hidden, top]).unwrap(), 6);
    let genome: Vec<f32> = values(network.genes(), 1.0, 1).iter().map(|gene| 0.4 * gene).collect();
    let (inputs, targets): (_, Vec<f32>) = (
        values(rows * 5, 0.8, 2),
        values(rows * 3, 1.0, 3).iter().map(|value| value.abs()).collect(),
    );
    let (inputs, targets) =
        (Matrix { values: &inputs, columns: 5 }, Matrix { values: &targets, columns: 3 });
    let (mut pass, disturbance) =
        (Pass::default(), Disturbance { dropout: vec![dropout], ..Disturbance::default() });
    let gradient = with_batch(inputs, targets, &disturbance, |batch| {
        pass.forward(&network, Genes::Plain(&genome), &batch.parts(rows).next().unwrap());
        gradient(&network, &genome, batch, loss, Precision::Float32)
    });
    let at =
        |grid: &evoae_core::compute::grid::Grid, row, place: usize| f64::from(grid.row(row)[place]);
    // A step unit keeps the bit that it had, and moves about it as its ramp does.
    let total = |genome: &[f64]| -> f64 {
        let row_loss = |row| {
            let outs = forward(&network, genome, inputs.row(row), |layer, place, net, out| {
                let (signals, step) = (pass.layer(layer), Activation::Step);
                let before = at(&signals.nets, row, place);
                let through = activate(step, before, false) + activate(step, net, true)
                    - activate(step, before, true);
                (if network.layers[layer].activation == step { through } else { out })
                    * signals.kept().map_or(1.0, |kept| at(kept, row, place))
            });
            outs.iter()
                .zip(targets.row(row))
                .map(|(&out, &target)| loss_of(loss, top, out, target.into()))
                .sum::<f64>()
        };
        (0..rows).map(row_loss).sum()
    };
    for gene in 0..genome.len() {
        let [mut up, mut down] = [widened(&genome), widened(&genome)];
        up[gene] += 1e-6;
        down[gene] -= 1e-6;
        assert_close(gradient[gene].into(), (total(&up) - total(&down)) / 2e-6, 1e-4);
    }
}

#[test]
fn gradients_match_finite_differences_for_every_activation_and_loss() {
    for (hidden, top) in
        ACTIVATIONS.into_iter().flat_map(|hidden| ACTIVATIONS.map(|top| (hidden, top)))
    {
        check_gradient(hidden, top, Loss::Mse, 0.0);
        check_gradient(hidden, top, Loss::L1, 0.3);
        if matches!(top, Activation::Logistic | Activation::Softmax) {
            check_gradient(hidden, top, Loss::CrossEntropy, 0.0);
        }
    }
}
