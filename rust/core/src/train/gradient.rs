//! Gradient descent: the baseline that evolution is held to.

use super::backward::Backward;
use super::optimizer::Optimizer;
use super::settings::{Rate, Settings};
use super::{Generation, Method, Outcome};
use crate::Result;
use crate::compute::buffer::Buffer;
use crate::compute::threads::{TOUCH, spread};
use crate::compute::tiles::lanes_in;
use crate::network::Network;
use crate::network::loss::Loss;
use crate::network::pass::draw_mask;
use crate::random::{Key, Purpose};

/// A larger batch goes through in parts of this many rows, which bounds memory and Ctrl-C's wait.
const PART_ROWS: usize = 1024;

pub(super) struct Gradient {
    seed: u64,
    loss: Loss,
    optimizer: Optimizer,
    rate: Rate,
    dropconnect: f32,
    /// The genome, then the optimizer's averages.
    state: Vec<Buffer>,
    /// The gradient of a batch's earlier parts; empty if a batch has one part.
    sum: Buffer,
    /// Dropconnect's factor for each gene, and the genome times it; empty without dropconnect.
    mask: Buffer,
    thinned: Buffer,
    backward: Backward,
}

impl Gradient {
    pub fn new(
        settings: &Settings,
        optimizer: Optimizer,
        rate: Rate,
        dropconnect: f32,
        founder: &[f32],
    ) -> Self {
        let mut state = vec![Buffer::zeros(founder.len()); 1 + optimizer.averages()];
        state[0].copy_from_slice(founder);
        let mask = Buffer::zeros(if dropconnect > 0.0 { founder.len() } else { 0 });
        let (seed, loss, thinned) = (settings.seed, settings.loss, mask.clone());
        Self {
            seed,
            loss,
            optimizer,
            rate,
            dropconnect,
            state,
            sum: Buffer::default(),
            mask,
            thinned,
            backward: Backward::default(),
        }
    }

    /// Draws dropconnect's mask, which spares the biases, and applies it.
    fn thin(&mut self, network: &Network, key: Key) {
        let tasks = network
            .panels()
            .zip(network.split(&mut self.mask).zip(network.split(&mut self.thinned)));
        spread(network.genes() * TOUCH, tasks, |((index, panel), (mask, thinned))| {
            let layer = &network.layers[index];
            let (weights, biases) =
                mask.split_at_mut(layer.inputs * lanes_in(layer.outputs, panel));
            draw_mask(self.dropconnect, key.at(index as u64).at(panel as u64), weights);
            biases.fill(1.0);
            let genes = self.state[0][layer.panel(panel)].iter().zip(mask);
            thinned
                .iter_mut()
                .zip(genes)
                .for_each(|(thinned, (gene, factor))| *thinned = gene * *factor);
        });
    }

    /// Adds the last part's gradient to the sum or, given a rate and a step number, takes the step.
    fn absorb(&mut self, network: &Network, rows: usize, step: Option<(f32, u64)>) {
        let mut state = self.state.iter_mut().map(|buffer| &mut buffer[..]);
        let [genes, first, second] =
            [(); 3].map(|()| network.split(state.next().unwrap_or_default()));
        let tasks =
            network.panels().zip(network.split(&mut self.sum)).zip(genes.zip(first).zip(second));
        let work = rows.max(TOUCH) * network.genes();
        spread(work, tasks, |(((index, panel), sum), ((genes, first), second))| {
            self.backward.with_gradient(network, index, panel, |gradient| {
                gradient.iter_mut().zip(sum.iter()).for_each(|(slope, earlier)| *slope += earlier);
                let Some((rate, number)) = step else { return sum.copy_from_slice(gradient) };
                let mask = self.mask.get(network.layers[index].panel(panel)).unwrap_or_default();
                gradient.iter_mut().zip(mask).for_each(|(slope, factor)| *slope *= factor);
                self.optimizer.step(rate, number, gradient, [genes, first, second]);
            });
        });
    }
}

impl Method for Gradient {
    fn step(&mut self, generation: Generation) -> Result<Outcome> {
        let Generation { network, number, progress, batch, stop, .. } = generation;
        let (rows, parts) = (batch.rows.len(), batch.parts(PART_ROWS));
        let (last, weight) =
            (parts.len() - 1, 1.0 / (rows * self.loss.values_per_row(network.top())) as f32);
        if self.dropconnect > 0.0 {
            self.thin(network, Key::new(self.seed, Purpose::Dropconnect).at(number));
        }
        self.sum.resize(if last > 0 { network.genes() } else { 0 });
        self.sum.fill(0.0);
        let mut loss = 0.0;
        for (index, part) in parts.enumerate() {
            let genome = if self.dropconnect > 0.0 { &self.thinned } else { &self.state[0] };
            loss += self.backward.run(network, genome, &part, self.loss, weight);
            stop.check()?;
            self.absorb(
                network,
                part.rows.len(),
                (index == last).then(|| (self.rate.at(progress), number)),
            );
        }
        Ok(Outcome {
            loss,
            evaluations: 1,
            flops: (2.0 + network.share_above_first()) * network.flops(rows),
        })
    }

    fn write_model(&self, _: &Network, genome: &mut [f32]) {
        genome.copy_from_slice(&self.state[0]);
    }

    fn state(&mut self) -> (&mut [Buffer], &mut [f64]) {
        (&mut self.state, &mut [])
    }
}
