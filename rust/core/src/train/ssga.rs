//! The thesis's method: the steady-state GA, with the loss on a batch as fitness.

use super::settings::Settings;
use super::{Generation, Method, Outcome};
use crate::Result;
use crate::compute::buffer::Buffer;
use crate::ga::population::Diversity;
use crate::ga::steady_state::{Operators, SteadyState};
use crate::network::Network;
use crate::network::init::Init;

/// The default span of the first layer, the middle ones and the last, in starting deviations of
/// their weights. It acts as the step size.
const SPANS: [f32; 3] = [0.5, 0.2, 0.75];
/// How far members stray from a shared founder and from a warm start, as a share of a fresh draw.
const JITTER: (f32, f32) = (0.05, 0.01);

pub struct Ssga {
    ga: SteadyState,
    losses: Vec<f64>,
}

impl Ssga {
    pub fn new(
        network: &Network,
        settings: &Settings,
        operators: &Operators,
        span: Option<f32>,
        bounds: Option<(f32, f32)>,
        founder: &[f32],
        warm: bool,
    ) -> Result<Self> {
        let span = span.or(bounds.map(|(low, high)| high - low));
        let last = network.layers.len() - 1;
        let relative = |index: usize| SPANS[if index == last { 2 } else { index.min(1) }];
        let domain = settings.domain(network, span, relative, bounds)?;
        // Crossing unrelated networks averages their signals away, so `auto` starts from one.
        let jitter = if warm { JITTER.1 } else { JITTER.0 };
        let related = warm || settings.start.init == Init::Auto;
        let ga = SteadyState::new(operators.clone(), domain, settings.seed, |member, genome| {
            if member == 0 {
                return genome.copy_from_slice(founder);
            }
            settings.draw(network, member, genome);
            if related {
                genome
                    .iter_mut()
                    .zip(founder)
                    .for_each(|(gene, own)| *gene = own + jitter * (*gene - own));
            }
        })?;
        Ok(Self { ga, losses: vec![0.0; operators.population] })
    }
}

impl Method for Ssga {
    fn step(&mut self, generation: Generation) -> Result<Outcome> {
        let Generation { network, number, batch, scorer, stop, .. } = generation;
        let mut evaluations = 0;
        if generation.fresh_batch {
            scorer.score(network, self.ga.members(), &batch, stop, &mut self.losses)?;
            self.ga.tell_members(&self.losses);
            evaluations += self.losses.len();
        }
        let children = self.ga.ask(number);
        let losses = &mut self.losses[..children.len()];
        scorer.score(network, children, &batch, stop, losses)?;
        self.ga.tell(number, losses);
        evaluations += losses.len();
        Ok(Outcome {
            loss: self.ga.losses()[self.ga.best()],
            evaluations: evaluations as u64,
            flops: evaluations as f64 * network.flops(batch.rows.len()),
        })
    }

    fn write_model(&self, _: &Network, genome: &mut [f32]) {
        genome.copy_from_slice(&self.ga.members()[self.ga.best()]);
    }

    fn state(&mut self) -> (&mut [Buffer], &mut [f64]) {
        self.ga.state()
    }

    fn census(&self) -> Option<(f64, Diversity)> {
        let losses = self.ga.losses();
        Some((losses.iter().sum::<f64>() / losses.len() as f64, self.ga.diversity()))
    }
}
