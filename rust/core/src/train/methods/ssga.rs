//! The thesis's method: the steady-state GA, with the loss on a batch as fitness.

use serde::Deserialize;

use super::{Census, Footprint, Generation, Method, Outcome, Recipe, Setup};
use crate::Result;
use crate::ga::operators::Operators;
use crate::ga::steady_state::SteadyState;
use crate::network::Network;
use crate::network::init::Init;
use crate::train::state::Part;

/// The default span of the first layer, the middle ones and the last, in starting deviations of
/// their weights. It acts as the step size.
const SPANS: [f32; 3] = [0.5, 0.2, 0.75];
/// How far members stray from a shared founder and from a warm start, as a share of a fresh draw.
const JITTER: (f32, f32) = (0.05, 0.01);
/// Members that are this many starting deviations apart differ by several steps of 8-bit rounding.
const COARSE: f64 = 0.05;

/// The settings of `ssga`. docs/options.md describes each.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[serde(flatten)]
    operators: Operators,
    span: Option<f32>,
    bounds: Option<(f32, f32)>,
}

struct Ssga {
    ga: SteadyState,
    losses: Vec<f64>,
    /// The least span of a layer, in starting deviations of its weights.
    least_span: f32,
}

impl Recipe for Settings {
    fn footprint(&self, _: &Network, _: usize) -> Footprint {
        let Operators { population, pairs, .. } = self.operators;
        Footprint { stored_genomes: population, working_genomes: 2 * pairs, rows: 0 }
    }

    fn start(&self, setup: Setup) -> Result<Box<dyn Method>> {
        let (Setup { network, run, founder, warm, .. }, Self { operators, bounds, .. }) =
            (setup, self);
        let span = self.span.or(bounds.map(|(low, high)| high - low));
        let last = network.layers.len() - 1;
        let relative = |index: usize| SPANS[if index == last { 2 } else { index.min(1) }];
        let domain = run.domain(network, span, relative, *bounds)?;
        let in_deviations =
            |index| span.map_or(relative(index), |span| span / run.start.deviation(network, index));
        let least_span = (0..=last).map(in_deviations).fold(f32::MAX, f32::min);
        // Crossing unrelated networks averages their signals away, so `auto` starts from one.
        let jitter = if warm { JITTER.1 } else { JITTER.0 };
        let related = warm || run.start.init == Init::Auto;
        let ga = SteadyState::new(operators.clone(), domain, run.seed, |member, genome| {
            if member == 0 {
                return genome.copy_from_slice(founder);
            }
            run.draw(network, member, genome);
            if related {
                genome
                    .iter_mut()
                    .zip(&*founder)
                    .for_each(|(gene, own)| *gene = own + jitter * (*gene - own));
            }
        })?;
        founder.copy_from_slice(&ga.members()[0]);
        Ok(Box::new(Ssga { ga, losses: vec![0.0; operators.population], least_span }))
    }
}

impl Method for Ssga {
    fn step(&mut self, generation: Generation) -> Result<Outcome> {
        let Generation { network, number, precision, batch, scorer, stop, .. } = generation;
        let mut evaluations = 0;
        if generation.fresh_batch {
            scorer.score(
                network,
                (self.ga.members(), precision),
                &batch,
                stop,
                &mut self.losses,
            )?;
            self.ga.tell_members(&self.losses);
            evaluations += self.losses.len();
        }
        let children = self.ga.ask(number);
        let losses = &mut self.losses[..children.len()];
        scorer.score(network, (children, precision), &batch, stop, losses)?;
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

    fn state(&mut self) -> Vec<(&'static str, Part<'_>)> {
        let (members, losses) = self.ga.state();
        vec![("population", Part::Genomes(members)), ("losses", Part::Numbers(losses))]
    }

    fn census(&self, _: &Network) -> Option<Census> {
        let losses = self.ga.losses();
        let mean_loss = losses.iter().sum::<f64>() / losses.len() as f64;
        Some(Census { mean_loss, diversity: self.ga.diversity() })
    }

    fn bears_rounding(&self, census: Option<Census>) -> bool {
        census.is_some_and(|census| census.diversity.mean * f64::from(self.least_span) >= COARSE)
    }
}
