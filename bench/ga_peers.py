"""The steady-state GA in NumPy, PyTorch and JAX, on the reference network.

All three do what `ssga` does: binary tournaments, MMX over seven parents, two children that
compete with the worst members, and the whole population scored again on each new batch. Each
function returns generations a second.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from itertools import pairwise
from operator import matmul

import numpy as np

from bench.common import NETWORKS, rate_of, start_of, trainer_for

POPULATION, PARENTS, BATCH_GENERATIONS, SPAN = 30, 7, 50, 0.03
A, B, C, D = -0.001, -0.133, 0.54, 0.226
WIDTHS = (784, 512, 256, 32, 256, 512, 784)
ACTIVATIONS = ("relu", "relu", "linear", "relu", "relu", "logistic")


def _set_up(data):
    rows, rng = start_of(trainer_for(data, **NETWORKS["reference"]))[2][0], np.random.default_rng(0)
    genes = sum((inputs + 1) * outputs for inputs, outputs in pairwise(WIDTHS))
    return rows, 0.05 * rng.standard_normal((POPULATION, genes), np.float32), rng


def layers_of(genome):
    """Yield each layer's weights and biases as views of a genome."""
    start = 0
    for inputs, outputs in pairwise(WIDTHS):
        middle, end = start + inputs * outputs, start + (inputs + 1) * outputs
        yield genome[start:middle].reshape(inputs, outputs), genome[middle:end]
        start = end


def network_loss(layers, batch, functions, product=matmul):
    """Return the mean squared error, in whichever library `functions` come from."""
    signal = batch
    for (weights, biases), activation in zip(layers, ACTIVATIONS, strict=True):
        signal = functions[activation](product(signal, weights) + biases)
    return ((signal - batch) ** 2).mean()


def twins(xp, parents, uniform):
    """Return the children of MMX, computed by the array library `xp`."""
    low, high = reduce(xp.minimum, parents), reduce(xp.maximum, parents)
    extent = high - low
    g = xp.clip(extent * (1 / SPAN), None, 1.0)
    phi = xp.where(g < C, A + g * ((B - A) / C), (g - C) * (D / (1 - C)))
    centre, offset = low + 0.5 * extent, (2 * uniform - 1) * (0.5 * extent - SPAN * phi)
    return centre + offset, centre - offset


def _rate(members, take, rows, batch_size, breed, score, seconds):
    """Run the loop that the peers share. Genomes change places without being copied."""
    rng = np.random.default_rng(0)

    def losses_of(genomes, batch):
        return [float(loss) for loss in [score(genome, batch) for genome in genomes]]

    def spell():
        batch = take(rng.integers(rows, size=batch_size))
        losses = np.array([*losses_of(members[:POPULATION], batch), 0, 0])
        for _ in range(BATCH_GENERATIONS):
            entrants = rng.integers(POPULATION, size=(2, PARENTS))
            winners = np.where(losses[entrants[0]] < losses[entrants[1]], *entrants)
            members[POPULATION:] = breed(
                [members[winner] for winner in set(winners)], members[POPULATION:]
            )
            losses[POPULATION:] = losses_of(members[POPULATION:], batch)
            order = losses.argsort()
            members[:], losses = [members[place] for place in order], losses[order]

    return BATCH_GENERATIONS * rate_of(spell, seconds)


def numpy_rate(data, batch_size, threads, seconds):
    """Crossover runs in cache-sized blocks on a thread pool, and products on OpenBLAS's threads."""
    rows, members, rng = _set_up(data)
    functions = {
        "relu": lambda x: np.maximum(x, 0, out=x),
        "linear": lambda x: x,
        "logistic": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    }
    blocks = [slice(start, start + 65_536) for start in range(0, members.shape[1], 65_536)]
    pool, generators = ThreadPoolExecutor(threads), rng.spawn(len(blocks))

    def breed(parents, spares):
        first, second = spares

        def one(block, generator):
            uniform = generator.random(len(first[block]), np.float32)
            first[block], second[block] = twins(np, [parent[block] for parent in parents], uniform)

        list(pool.map(one, blocks, generators))
        return spares

    score = partial(genome_loss, functions=functions)
    return _rate(
        [*members, *members[:2].copy()],
        rows.__getitem__,
        len(rows),
        batch_size,
        breed,
        score,
        seconds,
    )


def torch_rate(data, batch_size, threads, seconds):
    """Crossover is one kernel fused by torch.compile."""
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    rows, members, rng = _set_up(data)
    functions = {"relu": torch.relu_, "linear": lambda x: x, "logistic": torch.sigmoid_}
    uniform = torch.empty(members.shape[1])

    @torch.compile
    def fused(parents, uniform, first, second):
        for child, twin in zip((first, second), twins(torch, parents, uniform), strict=True):
            child.copy_(twin)

    def breed(parents, spares):
        # NumPy's generator is several times as fast as PyTorch's. Views keep the graph the same.
        rng.random(dtype=np.float32, out=uniform.numpy())
        fused([parent.view(-1) for parent in (parents * PARENTS)[:PARENTS]], uniform, *spares)
        return spares

    score = partial(genome_loss, functions=functions)
    genomes = [torch.tensor(member) for member in (*members, *members[:2])]
    return _rate(
        genomes, torch.from_numpy(rows).__getitem__, len(rows), batch_size, breed, score, seconds
    )


def jax_rate(data, batch_size, threads, seconds, bfloat16=False):
    """Crossover and scoring are compiled, and children reuse the buffers of those who left.

    XLA copies a population that is one array, so genomes are kept apart. JAX's own generator costs
    more than the rest of a generation, so draws come from an integer hash, as ours do.
    """
    import jax
    import jax.numpy as jnp

    rows, members, rng = _set_up(data)
    functions = {"relu": jax.nn.relu, "linear": lambda x: x, "logistic": jax.nn.sigmoid}

    def product(signal, weights):
        factors = (
            factor.astype(jnp.bfloat16) if bfloat16 else factor for factor in (signal, weights)
        )
        return jnp.matmul(*factors, preferred_element_type=jnp.float32)

    score = jax.jit(partial(network_loss, functions=functions, product=product))

    def uniform(like, seed):
        x = (jnp.arange(like.size, dtype=jnp.uint32).reshape(like.shape) ^ seed) * jnp.uint32(
            0x9E3779B1
        )
        x = (x ^ (x >> 15)) * jnp.uint32(0x85EBCA6B)
        return ((x ^ (x >> 13)) >> 8).astype(jnp.float32) / 2**24

    @partial(jax.jit, donate_argnums=1, keep_unused=True)
    def mate(parents, spares, seed):
        def children(*genes):
            return twins(jnp, genes, uniform(genes[0], seed + genes[0].size))

        pairs = jax.tree.map(children, *parents)
        return [[(weights[which], biases[which]) for weights, biases in pairs] for which in (0, 1)]

    def breed(parents, spares):
        return mate((parents * PARENTS)[:PARENTS], spares, np.uint32(rng.integers(2**31)))

    genomes = [
        jax.tree.map(jnp.array, list(layers_of(member))) for member in (*members, *members[:2])
    ]
    return _rate(
        genomes,
        lambda chosen: jnp.asarray(rows[chosen]),
        len(rows),
        batch_size,
        breed,
        score,
        seconds,
    )


def genome_loss(genome, batch, functions):
    """Return `network_loss` of a genome that is one vector."""
    return network_loss(layers_of(genome), batch, functions)
