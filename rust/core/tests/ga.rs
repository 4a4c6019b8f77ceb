//! The genetic algorithm's operators. The Python tests hold the crossovers to their intervals.

mod common;

use common::*;
use evoae_core::ga::crossover::Crossover;
use evoae_core::ga::mutation::{Distribution, Mutation};
use evoae_core::ga::population::Population;
use evoae_core::ga::replacement::Replacement;
use evoae_core::ga::{Domain, Segment};
use evoae_core::random::{Key, Purpose};
use evoae_core::vectorized;
use proptest::prelude::*;

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn mmx_matches_its_plain_twin(genes in 1usize..70, count in 1usize..9, span in 0.1f32..10.0, seed: u64) {
        let (parents, key) = (values(genes * count, 1.0, seed), Key::new(seed, Purpose::Crossover));
        let (mut first, mut second) = (vec![0.0; genes], vec![0.0; genes]);
        Crossover::Mmx(PHI).mate(parents.chunks(genes), &Segment::new(0..genes, span, None), key, [&mut first, &mut second]);
        for gene in 0..genes {
            let column = widened(&parents).into_iter().skip(gene).step_by(genes);
            let (low, high) = (column.clone().fold(f64::MAX, f64::min), column.fold(f64::MIN, f64::max));
            let (g, [a, b, c, d]) = (((high - low) / f64::from(span)).min(1.0), PHI.map(f64::from));
            let phi = if g < c { a + g * (b - a) / c } else { d * (g - c) / (1.0 - c) };
            let offset = f64::from(vectorized!(simd => key.uniform(simd, gene)[0])) * ((high - low) / 2.0 - f64::from(span) * phi);
            assert_close(first[gene].into(), (low + high) / 2.0 + offset, 1e-5);
            assert_close(second[gene].into(), (low + high) / 2.0 - offset, 1e-5);
        }
    }

    #[test]
    fn diversity_matches_its_plain_twin(genes in 1usize..70, size in 1usize..20, seed: u64) {
        let all = values(genes * size, 1.0, seed);
        let population = Population::new(size, 0, genes, |member, genome| genome.copy_from_slice(&all[member * genes..][..genes]));
        let found = population.diversity(&Domain::new([Segment::new(0..genes, 2.0, None)]).unwrap());
        let ranges = (0..genes).map(|gene| {
            let column = all[gene..].iter().step_by(genes).copied();
            f64::from(column.clone().fold(f32::MIN, f32::max) - column.fold(f32::MAX, f32::min)) / 2.0
        });
        assert_close(found.mean, ranges.clone().sum::<f64>() / genes as f64, 1e-5);
        assert_close(found.widest.into(), ranges.fold(0.0, f64::max), 1e-6);
    }
}

#[test]
fn a_large_genome_breeds_as_a_small_one_does_at_any_alignment() {
    let (genes, key) = (1 << 19, Key::new(0, Purpose::Crossover));
    let (parents, block) = (values(3 * genes, 1.0, 0), Segment::new(5..106, 1.0, None));
    let breed = |length: usize, shift: usize| {
        let (mut first, mut second) = (vec![0.0; 101 + shift], vec![0.0; 101]);
        let parents = parents.chunks(genes).map(|parent| &parent[..length]);
        let out = [&mut first[shift..], &mut second[..]];
        Crossover::Mmx(PHI).mate(parents, &block, key, out);
        (first.split_off(shift), second)
    };
    (0..4).for_each(|shift| assert_eq!(breed(genes, shift), breed(106, 0)));
}

#[test]
fn each_replacement_rule_picks_its_own_leaver() {
    let (losses, mut rng) = ([2.0, 5.0, 1.0, 3.0, 9.0], Key::default().rng());
    let rules = [Replacement::Elitist, Replacement::Worst, Replacement::Oldest];
    assert_eq!(rules.map(|rule| rule.leaver(&losses, 2, 2, &mut rng)), [4, 1, 0]);
    let mut counts = [0.0; 5];
    (0..20_000).for_each(|_| {
        counts[Replacement::InverseTournament.leaver(&losses, 2, 2, &mut rng)] += 1.0 / 20_000.0
    });
    for (found, ninths) in counts.into_iter().zip([3.0, 5.0, 1.0, 0.0, 0.0]) {
        assert_close(found, ninths / 9.0, 0.01);
    }
}

#[test]
fn mutation_has_its_rate_and_size_and_keeps_to_bounds() {
    for (distribution, variance) in
        [(Distribution::Gaussian, 1.0), (Distribution::Uniform, 1.0 / 3.0)]
    {
        for rate in [0.1, 1.0] {
            let (mutation, mut genes) =
                (Mutation { rate, scale: 0.25, distribution }, vec![0.0; 100_000]);
            mutation.apply(&Segment::new(0..genes.len(), 4.0, None), Key::default(), &mut genes);
            let changed = genes.iter().filter(|&&gene| gene != 0.0).count() as f64;
            assert_close(changed / 1e5, rate, 0.003);
            assert_close(
                widened(&genes).iter().map(|gene| gene * gene).sum::<f64>() / changed,
                variance,
                0.02,
            );
            genes.fill(0.0);
            mutation.apply(
                &Segment::new(0..genes.len(), 4.0, Some((-0.1, 0.2))),
                Key::default(),
                &mut genes,
            );
            assert!(genes.iter().all(|gene| (-0.1..=0.2).contains(gene)));
        }
    }
}
