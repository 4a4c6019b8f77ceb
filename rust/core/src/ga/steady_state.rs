//! The steady-state loop, as ask and tell.

use super::Domain;
use super::crossover::MAX_PARENTS;
use super::operators::Operators;
use super::population::{Diversity, Population};
use super::selection::Selector;
use crate::compute::buffer::Buffer;
use crate::compute::threads::{TOUCH, parallel_for};
use crate::random::{Key, Purpose};
use crate::{Result, require};

/// A population and its losses. The caller scores what it is asked to, and tells the losses.
pub struct SteadyState {
    operators: Operators,
    selector: Selector,
    domain: Domain,
    seed: u64,
    population: Population,
    /// A loss per member, oldest first; during replacement also one per child.
    losses: Vec<f64>,
    parents: Vec<usize>,
}

impl SteadyState {
    /// A population whose members `found` fills from their index. Score them before breeding.
    pub fn new(
        operators: Operators,
        domain: Domain,
        seed: u64,
        found: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Result<Self> {
        let Operators { population: size, parents, pairs, .. } = operators;
        require!(
            (1..=MAX_PARENTS).contains(&parents),
            "parents must be from 1 to {MAX_PARENTS}, not {parents}"
        );
        require!(
            pairs >= 1 && pairs <= size / 2,
            "a population of {size} cannot take {pairs} pairs of children"
        );
        require!(operators.tournament_size >= 1, "a tournament needs at least one entrant");
        let population = Population::new(size, 2 * pairs, domain.genes(), |index, genome| {
            found(index, genome);
            domain.clamp(genome);
        });
        Ok(Self {
            selector: operators.selector(),
            operators,
            domain,
            seed,
            population,
            losses: vec![f64::INFINITY; size],
            parents: vec![0; parents * pairs],
        })
    }

    /// The members, oldest first.
    pub fn members(&self) -> &[Buffer] {
        self.population.members()
    }

    /// The members' losses.
    pub fn losses(&self) -> &[f64] {
        &self.losses
    }

    /// The members and their losses, for saving and restoring.
    pub fn state(&mut self) -> (&mut [Buffer], &mut [f64]) {
        (self.population.split().0, &mut self.losses)
    }

    /// The index of the member with the least loss; among equals, the oldest.
    pub fn best(&self) -> usize {
        (0..self.losses.len())
            .min_by(|&a, &b| self.losses[a].total_cmp(&self.losses[b]))
            .unwrap_or(0)
    }

    /// The members' diversity.
    pub fn diversity(&self) -> Diversity {
        self.population.diversity(&self.domain)
    }

    /// Takes a new loss for each member.
    pub fn tell_members(&mut self, losses: &[f64]) {
        self.losses.iter_mut().zip(losses).for_each(|(kept, &loss)| *kept = ranked(loss));
    }

    /// Breeds the children of a generation. Asking again before telling gives the same ones.
    pub fn ask(&mut self, generation: u64) -> &[Buffer] {
        let key = |purpose| Key::new(self.seed, purpose).at(generation);
        let (count, crossover, mutation) =
            (self.operators.parents, self.operators.crossover(), self.operators.mutation());
        let mut rng = key(Purpose::Selection).rng();
        for parents in self.parents.chunks_mut(count) {
            self.selector.select(&self.losses, &mut rng, parents);
        }
        let ((members, children), domain) = (self.population.split(), &self.domain);
        let matings =
            children.as_chunks_mut().0.iter_mut().zip(self.parents.chunks(count)).zip(0u64..);
        let tasks = matings.flat_map(|(([first, second], parents), pair)| {
            let twins = domain.split(first).zip(domain.split(second));
            domain
                .blocks()
                .iter()
                .zip(twins)
                .map(move |(block, twins)| (pair, parents, block, twins))
        });
        let (crossing, mutating) = (key(Purpose::Crossover), key(Purpose::Mutation));
        parallel_for(
            self.parents.len() * domain.genes() * TOUCH / 4,
            tasks,
            |(pair, parents, block, (first, second))| {
                // A parent that was chosen twice is read once.
                let distinct = (0..count)
                    .filter(|&i| !parents[..i].contains(&parents[i]))
                    .map(|i| &members[parents[i]][..]);
                crossover.mate(distinct, block, crossing.at(pair), [first, second]);
                let key = mutating.at(pair).at(block.genes.start as u64);
                mutation.apply(block, key.at(0), first);
                mutation.apply(block, key.at(1), second);
            },
        );
        self.population.children()
    }

    /// Takes a loss for each child of [`SteadyState::ask`], and lets them compete for a place.
    pub fn tell(&mut self, generation: u64, losses: &[f64]) {
        let children = self.population.children().len();
        assert_eq!(losses.len(), children, "a loss per child");
        let Operators { replacement, tournament_size, .. } = self.operators;
        let mut rng = Key::new(self.seed, Purpose::Replacement).at(generation).rng();
        self.losses.extend(losses.iter().map(|&loss| ranked(loss)));
        for _ in 0..children {
            let leaver = replacement.leaver(&self.losses, children, tournament_size, &mut rng);
            self.losses.remove(leaver);
            self.population.remove(leaver);
        }
    }
}

/// NaN ranks last.
pub fn ranked(loss: f64) -> f64 {
    if loss.is_nan() { f64::INFINITY } else { loss }
}
