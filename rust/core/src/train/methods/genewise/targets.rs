//! Targets for every neuron: the moves of its net input that win their probes, from the top down.

use fearless_simd::prelude::*;

use super::search::line_search;
use super::tuning::Tuning;
use crate::compute::grid::{Band, Grid, sum};
use crate::compute::products::multiply;
use crate::compute::simd::{load, splat};
use crate::network::Network;
use crate::network::activation::Activation;
use crate::network::loss::Loss;
use crate::network::pass::{Pass, Signals};
use crate::network::weights::Weights;
use crate::{specialized, vectorized};

/// The probes of one layer. A move of m costs `penalty` m^2.
#[derive(Clone, Copy)]
struct Probes {
    first: f32,
    count: usize,
    penalty: f32,
}

impl Probes {
    #[inline(always)]
    fn search<S: Simd>(self, simd: S, fitness: impl Fn(usize, S::f32s) -> S::f32s) -> Band<S> {
        line_search(
            simd,
            [splat(simd, self.first); _],
            self.count,
            #[inline(always)]
            |row, step| (step * self.penalty).mul_add(step, fitness(row, step)),
        )
    }
}

/// What the targets of one generation follow from.
pub struct Targets<'a> {
    pub network: &'a Network,
    /// The centre's weights, with their transposes.
    pub weights: &'a Weights,
    pub loss: Loss,
    pub tuning: &'a Tuning,
    /// What this generation's probes are multiplied by, so that no move is always rounded one way.
    pub dither: f32,
}

impl Targets<'_> {
    /// Writes every layer's moves for the rows of a pass, and returns their total loss.
    pub fn find(&self, pass: &Pass, moves: &mut [Grid]) -> f64 {
        let (squared, top) = (pass.total_loss(self.network, Loss::Mse), moves.len() - 1);
        let error = (squared / (pass.targets().rows() * pass.targets().columns()) as f64).sqrt();
        let mut size = self.of_outputs(pass, error as f32, &mut moves[top]);
        for index in (0..top).rev() {
            let [own, above, ..] = &mut moves[index..] else { unreachable!("a layer is above") };
            size = self.of_hidden(index, pass.layer(index), (above, size), own);
        }
        if self.loss == Loss::Mse { squared } else { pass.total_loss(self.network, self.loss) }
    }

    /// Probes each output on its own against the loss, and returns the size of the moves.
    ///
    /// `error` is the root mean squared error.
    fn of_outputs(&self, pass: &Pass, error: f32, moves: &mut Grid) -> f32 {
        let (activation, loss, penalty) =
            (self.network.top().activation, self.loss, self.tuning.output_penalty(self.loss));
        let (unit, (count, first)) = (activation.unit(), self.tuning.output_probes);
        // The penalty is in proportion to how fast each loss rises about its least value.
        let curvature = match loss {
            Loss::Mse => 1.0 / (unit * unit),
            Loss::L1 => 0.5 / (unit * unit * error.max(f32::MIN_POSITIVE)),
            Loss::CrossEntropy => 0.5 / unit,
        };
        let probes = Probes {
            first: self.dither * first * error * unit / (1.0 + penalty),
            count,
            penalty: penalty * curvature,
        };
        let grids = [&pass.layer(self.network.layers.len() - 1).nets, pass.targets()];
        vectorized!(simd => match loss {
            Loss::Mse => specialized!(activation => probe_outputs(simd, probes, Loss::Mse, activation, grids, moves)),
            _ => probe_outputs(simd, probes, loss, activation, grids, moves),
        });
        rescale(moves, error * unit)
    }

    /// Probes each neuron of a hidden layer on its own, for what brings the layer above closer to its
    /// moves, which have the given size. Returns the size of this layer's.
    fn of_hidden(
        &self,
        index: usize,
        signals: &Signals,
        (above, size): (&Grid, f32),
        moves: &mut Grid,
    ) -> f32 {
        let (activation, tuning) = (self.network.layers[index].activation, self.tuning);
        let outgoing = self.weights.transposed(index + 1);
        let (neurons, norms) = (outgoing.columns() as f32, outgoing.norms());
        let total = vectorized!(simd => sum(simd, [norms], #[inline(always)] |[norm]| norm));
        let mean_norm = (total as f32 / neurons).max(f32::MIN_POSITIVE);
        // The move of one neuron that shifts the layer above by the size of its own moves.
        let lone = size * activation.unit() / mean_norm.sqrt();
        let probes = Probes {
            first: self.dither * tuning.hidden_probes.1 * lone / (1.0 + tuning.hidden_penalty),
            count: tuning.hidden_probes.0,
            penalty: tuning.hidden_penalty * mean_norm / activation.unit().powi(2),
        };
        multiply(above, outgoing, moves);
        vectorized!(simd => specialized!(activation => probe_hidden(simd, probes, activation, signals, norms, moves)));
        let size = tuning.handed_down * lone * (above.columns() as f32 / neurons).sqrt();
        rescale(moves, size)
    }
}

/// Gives moves this root mean square, unless all are zero, and returns it.
fn rescale(moves: &mut Grid, size: f32) -> f32 {
    let found = moves.root_mean_square();
    let factor = if found > 0.0 { size / found } else { 0.0 };
    vectorized!(simd => moves.update(simd, [], #[inline(always)] |_, step, []| step * factor));
    size
}

#[inline(always)]
fn probe_outputs<S: Simd>(
    simd: S,
    probes: Probes,
    loss: Loss,
    activation: Activation,
    grids: [&Grid; 2],
    moves: &mut Grid,
) {
    moves.shaped_like(grids[0]).update_bands(
        simd,
        grids,
        #[inline(always)]
        |_, _, [nets, targets]| {
            probes.search(
                simd,
                #[inline(always)]
                |row, step| {
                    let net = nets[row] + step;
                    loss.of_neuron(simd, net, activation.relaxed(simd, net), targets[row])
                },
            )
        },
    );
}

/// Replaces each neuron's dot product of its outgoing weights and the moves above with its own move.
///
/// If its output changes by c, the squared distance of the layer above from its targets changes by
/// c (c norm - 2 dot).
#[inline(always)]
fn probe_hidden<S: Simd>(
    simd: S,
    probes: Probes,
    activation: Activation,
    signals: &Signals,
    norms: &Grid,
    moves: &mut Grid,
) {
    let dropped = signals.kept().is_some();
    moves.update_bands(
        simd,
        [&signals.nets, signals.kept().unwrap_or(&signals.nets)],
        #[inline(always)]
        |column, dots, [nets, kept]| {
            let (norm, mut before, mut norms, mut pulls) =
                (load(simd, norms.from(0, 0), column), nets, dots, dots);
            for row in 0..nets.len() {
                let kept = if dropped { kept[row] } else { splat(simd, 1.0) };
                before[row] = activation.relaxed(simd, nets[row]);
                (norms[row], pulls[row]) = (norm * kept * kept, dots[row] * kept * -2.0);
            }
            probes.search(
                simd,
                #[inline(always)]
                |row, step| {
                    let change = activation.relaxed(simd, nets[row] + step) - before[row];
                    change * change.mul_add(norms[row], pulls[row])
                },
            )
        },
    );
}
