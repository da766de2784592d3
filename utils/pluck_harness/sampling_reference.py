"""`pluck.sample` on one row, in f64 and by sorting."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .types import Array

# What a sum may be wrong by, as a share of the total.
SLACK = 1e-5


def _clamp(x: float, most: float) -> float:
    return min(float(x), most) if x > 0 else 0.0


@dataclass(frozen=True)
class Request:
    logits: Array
    uniform: float
    temperature: float = 1
    top_k: int = 0
    top_p: float = 1
    min_p: float = 0

    def _weigh(self) -> tuple[Array, Array]:
        x = self.logits.astype(np.float64)
        x[np.isnan(x)] = -np.inf
        peak = x.max(initial=-np.inf)
        if np.isinf(peak) or not self.temperature > 0:
            return x, (x == peak).astype(np.float64)
        with np.errstate(all="ignore"):
            return x, np.nan_to_num(np.exp((x / 2 - peak / 2) / float(self.temperature) * 2))

    def find_cutoff(self, slack: float = 0) -> float:
        """The least kept logit. A positive `slack` keeps what a rounding error might."""
        x, weights = self._weigh()
        kept = x > -np.inf
        if not kept.any() or not self.temperature > 0:
            return float(x.max(initial=-np.inf))
        kept &= (weights >= _clamp(self.min_p, 1) * (1 - slack)) | (x == x.max())
        if 0 < self.top_k < len(x):
            kept &= x >= np.partition(x, -self.top_k)[-self.top_k]
        values, places = np.unique(x[kept], return_inverse=True)
        if (share := _clamp(self.top_p, 1)) == 1:
            return float(values[0])
        sums = np.bincount(places, weights[kept])[::-1].cumsum()
        return float(values[::-1][: 1 + np.sum(sums[:-1] < (share + slack) * sums[-1])][-1])

    def sum_from(self, cutoff: float) -> Array:
        """The running sum of the weights from this logit on, as a share of their total."""
        x, weights = self._weigh()
        sums = np.cumsum(weights * (x >= cutoff))
        return np.asarray(sums / sums[-1])

    def _share(self) -> float:
        return _clamp(self.uniform, 1 - 2.0**-24) * (self.temperature > 0)

    def draw(self) -> int:
        cutoff = self.find_cutoff()
        return -1 if cutoff == -np.inf else int(np.argmax(self.sum_from(cutoff) > self._share()))

    def allows(self, token: int, cutoff: float | None = None) -> bool:
        """Whether these could be the results, with sums that are within `SLACK`."""
        x, weights = self._weigh()
        low, high = self.find_cutoff(SLACK), self.find_cutoff(-SLACK)
        if high == -np.inf:
            return token == -1 and cutoff in (None, high)
        if not 0 <= token < len(x) or weights[token] == 0:
            return False
        slack = SLACK * (self.temperature > 0)
        for each in np.unique(x[(x >= low) & (x <= high)]):
            if cutoff in (None, each) and x[token] >= each:
                before, after = np.append(0, self.sum_from(each))[token : token + 2]
                if before - slack <= self._share() <= after + slack:
                    return True
        return False


def list_requests(logits: Array, uniform: Array, **clauses: Array) -> list[Request]:
    return [
        Request(row, uniform[i], **{name: x[i] for name, x in clauses.items()})
        for i, row in enumerate(logits)
    ]
