"""Exact and repeatable top-k, sampling, embeddings, sparse attention and MoE routing.

Each function takes NumPy arrays, PyTorch tensors or others with DLPack, runs on their device, and
gives the kind of its first argument. `pluck.torch` has the same functions as custom ops, and
`pluck.compat` has the signatures of other libraries.
"""

from ._attention import selected_attention, sparse_attention, sparse_attention_grad
from ._deploy import deploy
from ._embeddings import (
    embedding_adagrad,
    embedding_adagrad_,
    embedding_bag,
    embedding_bag_grad,
    embedding_bag_sparse_grad,
    embedding_bag_weights_grad,
    embedding_lookup,
    embedding_lookup_grad,
    embedding_lookup_sparse_grad,
    embedding_renorm,
    embedding_renorm_,
    embedding_update,
    embedding_update_,
)
from ._errors import ArgumentError, CompileError, DeviceError, Error, FaultError
from ._moe import (
    moe_combine,
    moe_combine_grad,
    moe_combine_weights_grad,
    moe_dispatch,
    moe_gate,
    moe_re_routing,
)
from ._program import Function, Program, check, compile
from ._sample import sample
from ._threads import set_num_threads
from ._top_k import top_k

__all__ = [
    "ArgumentError",
    "CompileError",
    "DeviceError",
    "Error",
    "FaultError",
    "Function",
    "Program",
    "check",
    "compile",
    "deploy",
    "embedding_adagrad",
    "embedding_adagrad_",
    "embedding_bag",
    "embedding_bag_grad",
    "embedding_bag_sparse_grad",
    "embedding_bag_weights_grad",
    "embedding_lookup",
    "embedding_lookup_grad",
    "embedding_lookup_sparse_grad",
    "embedding_renorm",
    "embedding_renorm_",
    "embedding_update",
    "embedding_update_",
    "moe_combine",
    "moe_combine_grad",
    "moe_combine_weights_grad",
    "moe_dispatch",
    "moe_gate",
    "moe_re_routing",
    "sample",
    "selected_attention",
    "set_num_threads",
    "sparse_attention",
    "sparse_attention_grad",
    "top_k",
]
