"""A subclass of the selection in PyG's top-k pooling, which runs on shoal's kernels.

`convert` gives this class to a model's modules, so pickled models refer to this module.
"""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn.pool import select

import shoal
from shoal._ops.indexing.api import check_bounds
from shoal.compat._sizes import max_plus_one
from shoal.compat.pyg._aggregators import sort_groups
from shoal.compat.pyg._modules import as_pyg
from shoal.compat.pyg._segments import Segments, can_run, normalize, plain, reduce

__all__ = ["SelectTopK"]

_TOLERANCE = 1e-7  # With `min_score`, PyG also keeps the nodes this close to their graph's best.


class SelectTopK(select.SelectTopK):
    """Selects the nodes of each graph that score highest."""

    __prepare_scriptable__ = as_pyg  # `torch.jit.script` compiles PyG's class.

    def forward(self, x: Tensor, batch: Tensor | None = None) -> Any:
        """Return PyG's `SelectOutput`."""
        if x.ndim > 2 or not can_run(x, batch, 0):
            return super().forward(x, batch)
        count = x.shape[0]
        if batch is None:
            ids, size = x.new_zeros(count, dtype=torch.int32), 1
        else:
            ids, size = plain(batch), max_plus_one(plain(batch), "batch", "the number of graphs")
        scores = ((x[:, None] if x.ndim == 1 else x) * self.weight).sum(-1)
        if self.min_score is None:
            scores = self.act(scores / self.weight.norm(dim=-1))
            nodes = _highest(scores.detach(), ids, size, self.ratio)
        else:
            by = Segments(ids, "sorted", size)
            scores = normalize(scores, by, 0)
            limits = (reduce("max", scores.detach(), by, 0) - _TOLERANCE).clamp(max=self.min_score)
            nodes = (scores > limits[ids]).nonzero()[:, 0]
        clusters = torch.arange(nodes.shape[0], device=x.device)
        return select.SelectOutput(nodes, count, clusters, nodes.shape[0], scores[nodes])


def _highest(scores: Tensor, ids: Tensor, size: int, ratio: float) -> Tensor:
    """Return the best nodes of each graph in turn: `ratio` of them, or that share if below 1."""
    if scores.is_cuda:
        order, offsets = sort_groups(scores, ids, "sorted", size, True)
    else:  # PyTorch's sort is not stable on a CPU, and only it knows which tied nodes PyG keeps.
        by_score = scores.argsort(descending=True)
        groups = shoal.group(check_bounds(ids, "batch", size)[by_score], size)
        order, offsets = by_score[groups.order], shoal.ids_to_offsets(groups)
    # PyG rounds a share in the dtype of the scores, and that decides how many nodes it keeps.
    kept = int(ratio) if ratio >= 1 else (ratio * offsets.diff().to(scores.dtype)).ceil().long()
    ends = (offsets[:-1] + kept)[shoal.offsets_to_ids(offsets, scores.shape[0])]
    return order[torch.arange(scores.shape[0], device=scores.device) < ends]
