"""The derivatives of routing for a mixture of experts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from ._autograd import Derivatives, Tensors

ops = torch.ops.pluck


# Below this, a logit's softplus is its exponential, to the last bit of a float64.
_FAR_BELOW = -40


def _log_softplus(x: Tensor) -> Tensor:
    return x.where(x < _FAR_BELOW, (-functional.logsigmoid(-x.clamp(min=_FAR_BELOW))).log())


def _log_scores(score: str, x: Tensor) -> Tensor:
    if score == "sqrt_softplus":
        return _log_softplus(x) / 2
    return x.log_softmax(-1) if score == "softmax" else functional.logsigmoid(x)


def _slopes(score: str, x: Tensor) -> Tensor:
    """Of the logarithms of scores that each depend on one logit."""
    if score == "sigmoid":
        return (-x).sigmoid()
    x = x.clamp(min=_FAR_BELOW)
    return x.sigmoid() / (-2 * functional.logsigmoid(-x))


class Gate(Derivatives):
    """It works on the scores' logarithms, whose ratios stay exact where the scores are tiny.

    The bias only changes which experts are chosen, so its gradient is zero.
    """

    results = ("weights", "experts")

    def reads(self) -> Mapping[str, str]:
        return {"logits": "logits experts"}

    def _recompute(self) -> tuple[Tensor, Tensor, Tensor]:
        """The logits, the experts, and the weights before `scale`."""
        a, experts = self.a, self.a.experts.long()
        x = a.logits.to(torch.promote_types(a.logits.dtype, torch.float32))
        # A token whose logits are all masked has weights of 0, and a softmax of NaN.
        is_masked = (x == -math.inf).all(-1, True)
        x = x.masked_fill(is_masked, 0)
        logs = _log_scores(a.score, x).gather(-1, experts).masked_fill(is_masked, -math.inf)
        if not a.renormalize:
            return x, experts, logs.exp()
        is_zero = logs.float().exp().sum(-1, True) == 0
        return x, experts, logs.masked_fill(is_zero, 0).softmax(-1).masked_fill(is_zero, 0)

    def _scaled(self, x: Tensor) -> Tensor:
        return x if self.a.scale is None else x * self.a.scale

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        if "logits" not in needed:
            return {}
        x, experts, weights = self._recompute()
        d_logs = weights * self._scaled(grads[0])
        if self.a.renormalize:
            d_logs = d_logs - weights * d_logs.sum(-1, True)
        spread = d_logs.new_zeros(x.shape).scatter(-1, experts, d_logs)
        if self.a.score == "softmax":
            return {"logits": spread - x.softmax(-1) * d_logs.sum(-1, True)}
        return {"logits": spread * _slopes(self.a.score, x)}

    def tangents(self, given: Tensors) -> Sequence[Any]:
        x, experts, weights = self._recompute()
        tangent = given["logits"] if "logits" in given else torch.zeros_like(x)
        if self.a.score == "softmax":
            logs = (tangent - (x.softmax(-1) * tangent).sum(-1, True)).gather(-1, experts)
        else:
            logs = (tangent * _slopes(self.a.score, x)).gather(-1, experts)
        if self.a.renormalize:
            logs = logs - (weights * logs).sum(-1, True)
        return [self._scaled(weights * logs).float()]


class _Move(Derivatives):
    """Moves the rows of `tokens` and of `scales` alike, to the places that `index` records."""

    results = ("moved_tokens", "index", "per_expert", "moved_scales")
    sources: ClassVar = {"moved_tokens": "tokens", "moved_scales": "scales"}
    linear_in = (("tokens", "scales"),)

    def reads(self) -> Mapping[str, str]:
        return {"tokens": "index", "scales": "index"}

    def _move_back(
        self, grads: Sequence[Any], needed: set[str], move: Callable[[Tensor], Tensor]
    ) -> Tensors:
        found = {}
        for name, grad in zip(("tokens", "scales"), grads[::3], strict=False):
            if name in needed and grad is not None:
                shape = getattr(self.a, name).shape
                found[name] = move(grad.reshape(grad.shape[0], math.prod(shape[1:]))).view(shape)
        return found


class Dispatch(_Move):
    def _refuse_quantized(self) -> None:
        if self.a.quantize is not None:
            raise NotImplementedError("moe_dispatch has no derivative with quantize")

    def tangents(self, given: Tensors) -> Sequence[Any]:
        self._refuse_quantized()
        return super().tangents(given)

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        self._refuse_quantized()
        return self._move_back(grads, needed, lambda grad: ops.moe_combine(grad, self.a.index))


class ReRouting(_Move):
    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        def move(grad: Tensor) -> Tensor:
            if self.a.idx_type == "scatter":
                return ops.embedding_lookup(grad, self.a.index, 0)
            return ops.embedding_lookup_grad(grad, self.a.index, grad.shape[0], 0)

        return self._move_back(grads, needed, move)


class Combine(Derivatives):
    linear_in = (("rows",), ("weights",))

    def reads(self) -> Mapping[str, str]:
        return {"rows": "slots weights", "weights": "slots rows"}

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        a, found = self.a, {}
        if "rows" in needed:
            found["rows"] = ops.moe_combine_grad(grads[0], a.slots, a.rows.shape[0], a.weights)
        if "weights" in needed:
            found["weights"] = ops.moe_combine_weights_grad(grads[0], a.rows, a.slots)
        return found


class CombineGrad(Derivatives):
    linear_in = (("grad",), ("weights",))

    def reads(self) -> Mapping[str, str]:
        return {"grad": "slots weights", "weights": "slots grad"}

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        a, found = self.a, {}
        if "grad" in needed:
            found["grad"] = ops.moe_combine(grads[0], a.slots, a.weights)
        if "weights" in needed:
            found["weights"] = ops.moe_combine_weights_grad(a.grad, grads[0], a.slots)
        return found


class CombineWeightsGrad(Derivatives):
    linear_in = (("grad",), ("rows",))

    def reads(self) -> Mapping[str, str]:
        return {"grad": "slots rows", "rows": "slots grad"}

    def backward(self, grads: Sequence[Any], needed: set[str]) -> Tensors:
        a, found = self.a, {}
        if "grad" in needed:
            found["grad"] = ops.moe_combine(a.rows, a.slots, grads[0])
        if "rows" in needed:
            found["rows"] = ops.moe_combine_grad(a.grad, a.slots, a.rows.shape[0], grads[0])
        return found
