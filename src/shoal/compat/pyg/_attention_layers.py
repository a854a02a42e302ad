"""PyTorch Geometric's attention layers, which build nothing of the size of edges by channels."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric import nn, utils

from shoal._core.errors import InvalidProblemError
from shoal._interop.torch.internals import may_need_grad
from shoal._ops.attention.op import MAX_HEAD_DIM, Score
from shoal.compat.pyg._attention import Edges, dropout_mask, fused_attention
from shoal.compat.pyg._fused import Features, FusedLayer, OptionalSize, as_pair
from shoal.compat.pyg._graph import Graph, Size, can_cache
from shoal.compat.pyg._modules import has_hooks


class AttentionLayer(FusedLayer):
    """The steps that the three layers share."""

    def _can_fuse(self, x: Any, edge_index: Any) -> bool:
        return self.node_dim == 0 and super()._can_fuse(x, edge_index)

    def _project(self, linear: torch.nn.Module, x: Tensor) -> Tensor:
        projected: Tensor = linear(x)
        return projected.view(-1, self.heads, self.out_channels)

    def _checked_size(self, x: Features, edge_index: Tensor | Graph, size: Any = None) -> Size:
        found = self._size(x, edge_index, size)
        for features in as_pair(x):
            if features is not None and features.ndim != 2:
                raise InvalidProblemError(
                    f"{type(self).__name__}: x has shape {tuple(features.shape)}; it must have "
                    "shape [nodes, channels]"
                )
        return found

    def _attend(
        self,
        score: Score,
        operands: tuple[Tensor, Tensor, Tensor | None],
        edge_index: Tensor | Graph,
        loops: int | None,
        dtype: torch.dtype,
        vector: Tensor | None = None,
    ) -> Tensor:
        """Run fused attention on a query, a key and a value. PyG's weights would have `dtype`."""
        cacheable, size = can_cache(), (operands[1].shape[0], operands[0].shape[0])
        graph = self._graph(edge_index, size, cacheable, loops)
        edges = graph._checked_targets(), graph._by_source._array
        rate, keep = float(self.dropout) if self.training else 0.0, None
        if rate:
            compacts = cacheable and loops is not None and not operands[0].is_meta
            keep = dropout_mask(graph, self.heads, rate, dtype, compacts)
        slope = 0.0 if score == "dot" else float(self.negative_slope)
        out = fused_attention(score, *operands, *edges, vector, keep, slope, rate)
        return out if out.dtype is dtype else out.to(dtype)

    def _edges(
        self, edge_index: Tensor | Graph, edge_attr: Tensor | None, size: Size, loops: int | None
    ) -> tuple[Edges, Tensor, Tensor | None]:
        """Return the edges with PyG's self-loops: grouped, as a tensor, and their features."""
        if isinstance(edge_index, Graph):
            self._check_graph(edge_index, size)
            edge_index = edge_index._edge_index()
        if loops is not None:
            edge_index, edge_attr = utils.remove_self_loops(edge_index, edge_attr)
            edge_index, edge_attr = utils.add_self_loops(
                edge_index, edge_attr, self.fill_value, loops
            )
        assert isinstance(edge_index, Tensor)
        return Edges.of(edge_index, size, self.flow == "target_to_source"), edge_index, edge_attr

    def _project_edges(self, edge_attr: Tensor) -> Tensor:
        return self._project(
            self.lin_edge, edge_attr[:, None] if edge_attr.ndim == 1 else edge_attr
        )

    def _dropout(self, weights: Tensor) -> Tensor:
        return functional.dropout(weights, self.dropout, self.training)

    def _join_heads(self, out: Tensor, *terms: Tensor | None) -> Tensor:
        """Concatenate or average the heads, and add each term that is not None."""
        joined = out = out.flatten(1) if self.concat or self.heads == 1 else out.mean(1)
        for term in terms:
            out = out if term is None else out + term
        # The backward pass reads attention's output, and the caller may write to the result.
        return out.clone() if out is joined and may_need_grad(out) else out


def _weights_dtype(x: Tensor, vector: Tensor | None = None) -> torch.dtype:
    """Return the dtype of PyG's attention weights. On a GPU, autocast runs a softmax in float32."""
    dtype = x.dtype if vector is None else torch.promote_types(x.dtype, vector.dtype)
    if dtype.itemsize == 2 and x.is_cuda and torch.is_autocast_enabled():
        return torch.float32
    return dtype


def _head_products(x: Tensor, *vectors: Tensor) -> tuple[Tensor, ...]:
    """Return `(x * vector).sum(-1)` for each vector, by one block-diagonal matrix product."""
    _, heads, channels = x.shape
    blocks = torch.cat(vectors).unsqueeze(2)
    if heads > 1:
        blocks = blocks * torch.eye(heads, dtype=x.dtype, device=x.device).unsqueeze(2)
    matrix = blocks.view(len(vectors) * heads, heads * channels)
    if matrix.dtype is not x.dtype:
        matrix = matrix.to(x.dtype)
    if torch.is_autocast_enabled(device := "cuda" if x.is_cuda else "cpu"):
        with torch.autocast(device, enabled=False):
            return functional.linear(x.flatten(1), matrix).chunk(len(vectors), 1)
    return functional.linear(x.flatten(1), matrix).chunk(len(vectors), 1)


class GATConv(AttentionLayer, nn.GATConv):
    """PyG's graph attention layer, fused so that it builds no scores and no messages.

    It has the arguments and the `state_dict` of `torch_geometric.nn.GATConv`. `edge_index` may also
    be a `Graph`. With `edge_attr` or `return_attention_weights`, it builds the scores.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import GATConv
    >>> GATConv(8, 4, heads=2)(torch.ones(3, 8), torch.tensor([[0, 1, 2], [1, 2, 1]])).shape
    torch.Size([3, 8])
    """

    def forward(
        self,
        x: Features,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        size: OptionalSize = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        """Return the new features of the targets. `x` is a pair for a bipartite graph."""
        neighbors, roots = as_pair(x)
        if not self._can_fuse(x, edge_index):
            edge_index, size = self._for_pyg(x, edge_index, size)
            return super().forward(x, edge_index, edge_attr, size, return_attention_weights)
        size = self._checked_size(x, edge_index, size)
        residual = None if self.res is None or roots is None else self.res(roots)
        query, key, value = self._operands(neighbors, roots, size[1])
        loops = torch.sym_min(*size) if self.add_self_loops else None
        uses_attr = edge_attr is not None and self.lin_edge is not None
        if not (uses_attr or return_attention_weights or self.out_channels > MAX_HEAD_DIM):
            out = self._attend("additive", (query, key, value), edge_index, loops, value.dtype)
            return self._join_heads(out, residual, self.bias)

        edges, edge_index, edge_attr = self._edges(edge_index, edge_attr, size, loops)
        scores = edges.at_sources(key) + edges.at_targets(query)
        if edge_attr is not None and uses_attr and scores.shape[0]:
            projected = self._project_edges(edge_attr).to(scores.dtype)
            scores = scores + _head_products(projected, self.att_edge)[0]
        weights = self._dropout(edges.softmax(functional.leaky_relu(scores, self.negative_slope)))
        out = self._join_heads(edges.sum(value, weights), residual, self.bias)
        return (out, (edge_index, weights)) if return_attention_weights else out

    def _operands(
        self, neighbors: Tensor, roots: Tensor | None, num_targets: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the targets' and the sources' terms of the scores, and the values."""
        is_shared = self.lin is not None
        value = self._project(self.lin if is_shared else self.lin_src, neighbors)
        if value.dtype is not (dtype := _weights_dtype(value, self.att_src)):
            value = value.to(dtype)
        if is_shared and roots is neighbors:
            query, key = _head_products(value, self.att_dst, self.att_src)
            return query, key, value
        (key,) = _head_products(value, self.att_src)
        if roots is None:
            return key.new_zeros(num_targets, self.heads), key, value
        projected = self._project(self.lin if is_shared else self.lin_dst, roots).to(dtype)
        return _head_products(projected, self.att_dst)[0], key, value


class GATv2Conv(AttentionLayer, nn.GATv2Conv):
    """PyG's GATv2 layer, fused so that it builds no scores and no messages.

    It has the arguments and the `state_dict` of `torch_geometric.nn.GATv2Conv`. `edge_index` may
    also be a `Graph`. With `edge_attr` or `return_attention_weights`, it builds the scores from an
    array of edges by channels.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import GATv2Conv
    >>> GATv2Conv(8, 4, heads=2)(torch.ones(3, 8), torch.tensor([[0, 1, 2], [1, 2, 1]])).shape
    torch.Size([3, 8])
    """

    def forward(
        self,
        x: Features,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        """Return the new features of the targets. `x` is a pair for a bipartite graph."""
        neighbors, roots = as_pair(x)
        lacks_operand = roots is None or (edge_attr is not None and self.lin_edge is None)
        if lacks_operand or not self._can_fuse(x, edge_index):
            edge_index, _ = self._for_pyg(x, edge_index)
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        assert roots is not None
        size = self._checked_size(x, edge_index)
        residual = None if self.res is None else self.res(roots)
        key = self._project(self.lin_l, neighbors)
        is_shared = self.share_weights and isinstance(x, Tensor)
        query = key if is_shared else self._project(self.lin_r, roots)
        loops = torch.sym_min(*size) if self.add_self_loops else None
        if edge_attr is None and not (return_attention_weights or self.out_channels > MAX_HEAD_DIM):
            vector = self.att.to(torch.promote_types(key.dtype, torch.float32))
            dtype = _weights_dtype(key, self.att)
            out = self._attend("gatv2", (query, key, None), edge_index, loops, dtype, vector)
            return self._join_heads(out, residual, self.bias)

        edges, edge_index, edge_attr = self._edges(edge_index, edge_attr, size, loops)
        sums = edges.at_targets(query) + edges.at_sources(key)
        if edge_attr is not None:
            sums = sums + self._project_edges(edge_attr)
        scores = (functional.leaky_relu(sums, self.negative_slope) * self.att).sum(-1)
        weights = self._dropout(edges.softmax(scores))
        out = self._join_heads(edges.sum(key, weights), residual, self.bias)
        return (out, (edge_index, weights)) if return_attention_weights else out


class TransformerConv(AttentionLayer, nn.TransformerConv):
    """PyG's graph transformer layer, fused so that it builds no scores and no messages.

    It has the arguments and the `state_dict` of `torch_geometric.nn.TransformerConv`. `edge_index`
    may also be a `Graph`. With `return_attention_weights` it builds the scores, and with
    `edge_attr` also a key and a value for each edge.

    Examples
    --------
    >>> import torch
    >>> from shoal.compat.pyg import TransformerConv
    >>> TransformerConv(8, 4, heads=2)(torch.ones(3, 8), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 8])
    """

    def forward(
        self,
        x: Features,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Any:
        """Return the new features of the targets. `x` is a pair for a bipartite graph."""
        neighbors, roots = as_pair(x)
        is_unusual = roots is None or (edge_attr is None) != (self.lin_edge is None)
        if is_unusual or not self._can_fuse(x, edge_index):
            edge_index, _ = self._for_pyg(x, edge_index)
            return super().forward(x, edge_index, edge_attr, return_attention_weights)
        assert roots is not None
        size = self._checked_size(x, edge_index)
        # This comes first so that its gradient is built last, after attention's arrays are freed.
        # But the hook of a lazy layer draws random weights, and must do so last, as in PyG.
        skip = self.lin_skip(roots) if self.root_weight and not has_hooks(self.lin_skip) else None
        query = self._project(self.lin_query, roots)
        key = self._project(self.lin_key, neighbors)
        value = self._project(self.lin_value, neighbors)
        dtype = _weights_dtype(query)
        returns_weights = isinstance(return_attention_weights, bool)  # PyG does so even for False.
        if edge_attr is None and not (returns_weights or self.out_channels > MAX_HEAD_DIM):
            out = self._attend("dot", (query, key, value), edge_index, None, dtype)
            return self._gate(out, roots, skip)

        edges, edge_index, _ = self._edges(edge_index, None, size, None)
        if edge_attr is None:
            scores = edges.dot(query, key).to(dtype)
        else:
            projected = self._project(self.lin_edge, edge_attr)
            scores = (edges.at_targets(query) * (edges.at_sources(key) + projected)).sum(-1)
            value = edges.at_sources(value) + projected
        weights = edges.softmax(scores * self.out_channels**-0.5)
        out = edges.sum(value, self._dropout(weights), edge_attr is not None)
        out = self._gate(out, roots, skip)
        return (out, (edge_index, weights)) if returns_weights else out

    def _gate(self, out: Tensor, roots: Tensor, skip: Tensor | None) -> Tensor:
        """Join the heads, and add the skip connection or blend it in."""
        if skip is None and self.root_weight:
            skip = self.lin_skip(roots)
        if skip is None or self.lin_beta is None:
            return self._join_heads(out, skip)
        out = self._join_heads(out)
        gate: Tensor = self.lin_beta(torch.cat([out, skip, out - skip], -1)).sigmoid()
        return gate * skip + (1 - gate) * out
