"""Generations a second on a network of 1,096 genes (64-8-64, digits), beside DEAP and pymoo.

The peers supply selection, replacement and the loop. MMX and the network are vectorised NumPy.
"""

from functools import partial

import numpy as np

from bench.common import medians, our_rate, print_table, rate_of, start_of, trainer_for
from bench.ga_peers import BATCH_GENERATIONS, PARENTS, POPULATION, twins

GENES, BATCH = 1096, 64


def _problem():
    rows, rng = start_of(trainer_for("digits"))[2][0], np.random.default_rng(0)

    def losses(genomes, batch):
        encoder, decoder = genomes[:, :520].reshape(-1, 65, 8), genomes[:, 520:].reshape(-1, 9, 64)
        nets = (batch @ encoder[:, :-1] + encoder[:, -1:]) @ decoder[:, :-1] + decoder[:, -1:]
        return np.square(0.5 + 0.5 * np.tanh(0.5 * nets) - batch).mean((1, 2))

    def mate(parents):
        return np.array(twins(np, [parents.min(0), parents.max(0)], rng.random(GENES, np.float32)))

    members = 0.1 * rng.standard_normal((POPULATION, GENES), np.float32)
    return members, losses, mate, lambda: rows[rng.integers(len(rows), size=BATCH)]


def deap_rate():
    from deap import base, creator, tools

    creator.create("Loss", base.Fitness, weights=(-1.0,))
    creator.create("Member", object, fitness=creator.Loss)
    members, losses, mate, next_batch = _problem()

    def scored(genomes, batch):
        for genome, loss in zip(genomes, losses(genomes, batch).tolist(), strict=True):
            member = creator.Member()
            member.genome, member.fitness.values = genome, (loss,)
            yield member

    population = list(scored(members, next_batch()))

    def spell():
        batch = next_batch()
        population[:] = scored(np.array([member.genome for member in population]), batch)
        for _ in range(BATCH_GENERATIONS):
            parents = np.array(
                [parent.genome for parent in tools.selTournament(population, PARENTS, 2)]
            )
            population[:] = tools.selBest([*population, *scored(mate(parents), batch)], POPULATION)

    return BATCH_GENERATIONS * rate_of(spell, 2.0)


def pymoo_rate():
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.crossover import Crossover
    from pymoo.core.problem import Problem
    from pymoo.operators.mutation.nom import NoMutation

    members, losses, mate, next_batch = _problem()
    batch = next_batch()

    class Network(Problem):
        def _evaluate(self, genomes, out, *_, **__):
            out["F"] = losses(genomes.astype(np.float32, copy=False), batch)

    class Mmx(Crossover):
        def _do(self, _, parents, **__):
            return mate(parents[:, 0])[:, None]

    ga = GA(
        POPULATION,
        members,
        crossover=Mmx(PARENTS, 2, prob=1.0),
        mutation=NoMutation(),
        n_offsprings=2,
        eliminate_duplicates=False,
    )
    ga.setup(Network(n_var=GENES), termination=("n_gen", 10**9), seed=0).next()

    def spell():
        batch[:] = next_batch()
        ga.pop.set("F", losses(ga.pop.get("X").astype(np.float32), batch)[:, None])
        for _ in range(BATCH_GENERATIONS):
            ga.next()

    return BATCH_GENERATIONS * rate_of(spell, 2.0)


def main(options):
    same_work = {
        "population": POPULATION,
        "parents": PARENTS,
        "batch_size": BATCH,
        "batch_generations": BATCH_GENERATIONS,
        "tournament_size": 2,
    }
    ours = partial(
        our_rate, "digits", 2.0, method="ssga", layers=8, threads=options.threads, **same_work
    )
    rates = medians({"evoae-rs": ours, "DEAP": deap_rate, "pymoo": pymoo_rate}, options.repeats)
    ratio = rates["evoae-rs"] / max(rates["DEAP"], rates["pymoo"])
    print_table(
        "ssga on 1,096 genes, generations a second", [*rates, "ratio"], [[*rates.values(), ratio]]
    )
