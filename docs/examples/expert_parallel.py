"""An MoE layer whose experts are spread over MPI ranks, checked against one process.

Run it as `mpirun -n 4 python3 expert_parallel.py`.
"""

import numpy as np
from mpi4py import MPI

import pluck

WIDTH, LOCAL, K = 64, 3, 2
world = MPI.COMM_WORLD


def exchange(rows, sent, received):
    """An all-to-all. Rank r gets the next `sent[r]` rows, and sends `received[r]`."""
    arrived = np.empty((received.sum(), WIDTH), rows.dtype)
    world.Alltoallv([rows, sent * WIDTH], [arrived, received * WIDTH])
    return arrived


def layer(tokens, router, matrices):
    """Takes this rank's tokens, and the matrices of its own experts."""
    weights, experts = pluck.moe_gate(tokens @ router, K, "sqrt_softplus", renormalize=True)
    # Sorted by expert, the rows are sorted by the rank that they go to as well.
    rows, slots, per_expert = pluck.moe_dispatch(tokens, experts, world.size * LOCAL)
    sent = per_expert.reshape(world.size, LOCAL)
    received = np.empty_like(sent)
    world.Alltoall(sent, received)
    arrived = exchange(rows, sent.sum(1), received.sum(1))

    # They arrive sorted by sender. Row i moves to `index[i]`, among those of its expert.
    routed, index, ends = pluck.moe_re_routing(arrived, received, None, "scatter", cumulative=True)
    parts = np.split(routed, ends[:-1])
    results = np.concatenate([np.tanh(x @ w) for x, w in zip(parts, matrices, strict=True)])

    # The way back. A lookup by that index is the inverse of re-routing.
    by_sender = pluck.embedding_lookup(results, index, offset=0)
    returned = exchange(by_sender, received.sum(1), sent.sum(1))
    return pluck.moe_combine(returned, slots, weights)


def layer_in_one_process(tokens, router, matrices):
    """In NumPy alone: every expert takes every token, and all but K get the weight 0."""
    scores = np.sqrt(np.logaddexp(tokens @ router, 0))
    scores *= scores >= np.sort(scores)[:, -K, None]
    return np.einsum(
        "te,etw->tw", scores / scores.sum(1, keepdims=True), np.tanh(tokens @ matrices)
    )


# All ranks draw the same model. Their batches differ in size, and that of rank 1 is empty.
model = np.random.default_rng(0)
router = model.standard_normal((WIDTH, world.size * LOCAL), np.float32) / 8
matrices = model.standard_normal((world.size * LOCAL, WIDTH, WIDTH), np.float32) / 8
batch = (20 * abs(world.rank - 1), WIDTH)
tokens = np.random.default_rng([1, world.rank]).standard_normal(batch, np.float32)

found = layer(tokens, router, np.split(matrices, world.size)[world.rank])
agrees = np.allclose(found, layer_in_one_process(tokens, router, matrices), atol=1e-5)
agree = world.allreduce(int(agrees))
if world.rank == 0:
    print(f"{agree} of {world.size} ranks agree with the layer in one process")
raise SystemExit(agree != world.size)
