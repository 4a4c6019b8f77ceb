//! The thesis's method: the steady-state GA, with the loss on a batch as fitness.

use super::settings::Settings;
use super::{Generation, Method, Outcome};
use crate::Result;
use crate::compute::buffer::Buffer;
use crate::ga::population::Diversity;
use crate::ga::steady_state::{Operators, SteadyState};
use crate::network::Network;

/// The default span, in starting deviations of a layer's weights. It acts as the step size.
const SPAN: f32 = 0.5;
/// How far the members of a warm start stray from it, in starting deviations.
const JITTER: f32 = 0.01;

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
        warm: Option<&[f32]>,
    ) -> Result<Self> {
        let span = span.or(bounds.map(|(low, high)| high - low));
        let domain =
            settings.domain(network, span, super::genewise::knob("ssga_span", SPAN), bounds)?;
        let ga = SteadyState::new(operators.clone(), domain, settings.seed, |member, genome| {
            settings.draw(network, member, genome);
            let j = super::genewise::knob("jitter", 0.0);
            if j > 0.0 {
                let mut f = genome.to_vec();
                settings.draw(network, 0, &mut f);
                genome.iter_mut().zip(f).for_each(|(g, f)| *g = f + j * (*g - f));
            }
            if let Some(warm) = warm {
                let jitter = if member == 0 { 0.0 } else { JITTER };
                genome.iter_mut().zip(warm).for_each(|(gene, warm)| *gene = warm + jitter * *gene);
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
