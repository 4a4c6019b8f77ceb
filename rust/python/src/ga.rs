//! The genetic algorithm and its operators, for any function of real numbers.

use evoae_core::compute::buffer::{Buffer, zeros};
use evoae_core::compute::threads::{TOUCH, WORTH_SHARING};
use evoae_core::ga::crossover::{Crossover, MAX_PARENTS};
use evoae_core::ga::operators::Operators;
use evoae_core::ga::stopping::Stopping;
use evoae_core::ga::{Domain, Segment, steady_state};
use evoae_core::random::{Key, Purpose};
use numpy::{PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::convert::{at_once, exception, filled, invalid, matrix, parse};
use crate::run::interruptible;

/// Reads a row of (span, low, high) per gene. Equal neighbours become one segment.
fn domain(limits: &PyReadonlyArray2<f32>) -> PyResult<Domain> {
    let (limits, mut end) = (matrix(limits)?.values.as_chunks::<3>().0, 0);
    let segments = limits.chunk_by(|a, b| a == b).map(|run| {
        let [span, low, high] = run[0];
        end += run.len();
        Segment { genes: end - run.len()..end, span, low, high }
    });
    Domain::new(segments).map_err(exception)
}

fn stacked<'py>(py: Python<'py>, genomes: &[Buffer]) -> PyResult<Bound<'py, PyArray2<f32>>> {
    filled(py, [genomes.len(), genomes[0].len()], |out| {
        out.chunks_mut(genomes[0].len())
            .zip(genomes)
            .for_each(|(row, genome)| row.copy_from_slice(genome));
        Ok(())
    })
}

/// The two children of these parents.
#[pyfunction]
pub fn mate<'py>(
    py: Python<'py>,
    crossover: &str,
    parents: PyReadonlyArray2<f32>,
    limits: PyReadonlyArray2<f32>,
    seed: u64,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let (crossover, parents, domain): (Crossover, _, _) =
        (parse(crossover)?, matrix(&parents)?, domain(&limits)?);
    if !(1..=MAX_PARENTS).contains(&parents.rows()) || parents.columns != domain.genes() {
        return Err(invalid(format!(
            "there must be from 1 to {MAX_PARENTS} parents, and limits for each gene"
        )));
    }
    let rows: Vec<&[f32]> = parents.values.chunks(parents.columns).collect();
    filled(py, [2, parents.columns], |out| {
        let (first, second) = out.split_at_mut(parents.columns);
        for (block, (first, second)) in
            domain.blocks().iter().zip(domain.split(first).zip(domain.split(second)))
        {
            crossover.mate(
                rows.iter().copied(),
                block,
                Key::new(seed, Purpose::Crossover),
                [first, second],
            );
        }
        Ok(())
    })
}

/// The indices of `count` parents.
#[pyfunction]
pub fn select(operators: &str, losses: Vec<f64>, count: usize, seed: u64) -> PyResult<Vec<usize>> {
    let mut selector = parse::<Operators>(operators)?.selector();
    let mut parents = at_once(|| Ok(zeros(count)))?;
    if losses.is_empty() || selector.tournament_size == 0 {
        return Err(invalid("there is no one to select"));
    }
    let losses: Vec<f64> = losses.into_iter().map(steady_state::ranked).collect();
    selector.select(&losses, &mut Key::new(seed, Purpose::Selection).rng(), &mut parents);
    Ok(parents)
}

/// A population that is asked for children and told their losses.
#[pyclass(module = "evoae_rs._core")]
pub struct SteadyState {
    inner: steady_state::SteadyState,
    children: usize,
    threads: usize,
    stopping: Stopping,
    was_diverse: bool,
}

#[pymethods]
impl SteadyState {
    #[new]
    fn new(
        operators: &str,
        members: PyReadonlyArray2<f32>,
        limits: PyReadonlyArray2<f32>,
        seed: u64,
        threads: usize,
    ) -> PyResult<Self> {
        let (operators, members, domain): (Operators, _, _) =
            (parse(operators)?, matrix(&members)?, domain(&limits)?);
        if members.rows() != operators.population || members.columns != domain.genes() {
            return Err(invalid("there must be a row per member, and limits for each gene"));
        }
        let children = operators.pairs.saturating_mul(2);
        let inner = at_once(|| {
            steady_state::SteadyState::new(operators, domain, seed, |index, genome| {
                genome.copy_from_slice(members.row(index))
            })
        })?;
        Ok(Self { inner, children, threads, stopping: Stopping::default(), was_diverse: false })
    }

    /// Takes the stopping rules, as JSON.
    fn stop_at(&mut self, stopping: &str) -> PyResult<()> {
        self.stopping = parse(stopping)?;
        Ok(())
    }

    /// Why the search ends, if it does, with a best `loss` that is `stale` generations old.
    fn stop_reason(&mut self, generation: u64, loss: f64, stale: u64) -> Option<String> {
        let diversity = self.stopping.stop_on_convergence.then(|| self.inner.diversity());
        let reason = self.stopping.rule_met(loss, stale, diversity, &mut self.was_diverse);
        let reason = reason.or(self.stopping.budget_spent(generation, 0.0))?;
        serde_json::to_value(reason).ok()?.as_str().map(String::from)
    }

    /// The members, oldest first.
    fn members<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f32>>> {
        stacked(py, self.inner.members())
    }

    /// The members' losses.
    fn losses(&self) -> Vec<f64> {
        self.inner.losses().to_vec()
    }

    /// Takes a loss for each member.
    fn tell_members(&mut self, losses: Vec<f64>) {
        self.inner.tell_members(&losses);
    }

    /// The children of a generation.
    fn ask<'py>(
        &mut self,
        py: Python<'py>,
        generation: u64,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let inner = &mut self.inner;
        if self.children * inner.members()[0].len() * TOUCH < 10 * WORTH_SHARING {
            return stacked(py, inner.ask(generation));
        }
        stacked(py, interruptible(py, self.threads, None, move |_| Ok(inner.ask(generation)))?)
    }

    /// Takes a loss for each child.
    fn tell(&mut self, generation: u64, losses: Vec<f64>) -> PyResult<()> {
        if losses.len() != self.children {
            return Err(invalid(format!(
                "expected {} losses, got {}",
                self.children,
                losses.len()
            )));
        }
        self.inner.tell(generation, &losses);
        Ok(())
    }
}
