"""Generations a second of the steady-state GA on the reference network."""

from functools import partial

from bench import ga_peers
from bench.common import NETWORKS, medians, our_rate, print_table

PEERS = {
    "JAX": ga_peers.jax_rate,
    "JAX, bfloat16": partial(ga_peers.jax_rate, bfloat16=True),
    "PyTorch": ga_peers.torch_rate,
    "NumPy": ga_peers.numpy_rate,
}


def main(options):
    same_work = {
        "population": ga_peers.POPULATION,
        "parents": ga_peers.PARENTS,
        "batch_generations": ga_peers.BATCH_GENERATIONS,
        "tournament_size": 2,
    }
    rows = []
    for batch in (64, 256):
        ours = partial(
            our_rate,
            options.data,
            method="ssga",
            batch_size=batch,
            span=ga_peers.SPAN,
            **same_work,
            **NETWORKS["reference"],
        )
        contestants = {
            "ours": partial(ours, threads=options.threads),
            "float32": partial(ours, threads=options.threads, precision="float32"),
            "alone": partial(ours, threads=1),
        }
        contestants |= {
            name: partial(peer, options.data, batch, options.threads, 2.0)
            for name, peer in PEERS.items()
        }
        rates = medians(contestants, options.repeats)
        fastest = max(rates[name] for name in PEERS)
        rows.append([str(batch), *rates.values(), rates["ours"] / fastest])
    print_table(
        "ssga, generations a second",
        ["batch", "evoae-rs", "in float32", "on one thread", *PEERS, "to the fastest"],
        rows,
    )
