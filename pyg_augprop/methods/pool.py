"""All that needs no label. Each part is built on first use, and then serves every fit."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, cast

import torch
from torch import Tensor

from pyg_augprop import progress
from pyg_augprop.functional import UndirectedGraph
from pyg_augprop.functional.sampling import sample, seeded
from pyg_augprop.machine import CPU
from pyg_augprop.methods import ledger, tuning
from pyg_augprop.methods.copies import copy_groups, has_copy
from pyg_augprop.methods.graph import GraphSettings
from pyg_augprop.methods.head import Normalizer
from pyg_augprop.methods.metric import Metric, learn_metric

_ROWS_AT_ONCE = 1024  # They stay in a CPU's cache.
_SPREAD_SAMPLE = 5000


def _once[Build: Callable[..., Any]](build: Build) -> Build:
    """Keeps a part. Every fit that uses it is charged for it, so costs do not depend on order."""

    @wraps(build)
    def kept(pool: Pool, *args: Hashable) -> Any:
        key = (build.__name__, *args)
        if key not in pool._parts:
            with ledger.opened() as cost:
                part = build(pool, *args)
            pool._parts[key] = part, cost.shared | {key: cost.own}
        part, shared = pool._parts[key]
        ledger.current().shared |= shared
        return part

    return cast(Build, kept)


@dataclass(eq=False)
class Space:
    """The pool's ``[N, R]`` points in a metric, and their kNN graph."""

    points: Tensor
    graph: UndirectedGraph


@dataclass(eq=False, repr=False)
class Pool:
    """The examples to learn from. A method reads ``x``, ``views`` and ``graph``, and edits none.

    Args:
        raw: The ``[N, D]`` embeddings of the plain view, and then of each augmented one.
        settings: How graphs are built.
        device: Where the parts are kept, and methods run.
        standardize: Gives every column the same spread.
        is_spectral: The columns are axes in order of importance, so their spreads must stay.
    """

    raw: list[Tensor]
    settings: GraphSettings = field(default_factory=GraphSettings)
    device: torch.device = CPU
    standardize: bool = False
    is_spectral: bool = False
    _parts: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.raw[0])

    def __getstate__(self) -> dict[str, Any]:
        """Leaves the parts out of a pickle, which then opens on any machine."""
        return vars(replace(self, device=CPU))

    @property
    def is_built(self) -> bool:
        return ("views",) in self._parts

    @property
    @_once
    def normalizer(self) -> Normalizer:
        return Normalizer.fit(self.raw[0].to(self.device), self.standardize)

    @property
    @_once
    def views(self) -> Tensor:
        """The ``[V + 1, N, D]`` views, centred and of nearly unit length."""
        views = self.raw[0].new_empty(len(self.raw), *self.raw[0].shape, device=self.device)
        for view, out in zip(self.raw, views, strict=True):
            for rows in out.copy_(view).split(_ROWS_AT_ONCE):
                rows.copy_(self.normalizer(rows))
        return views

    @property
    @_once
    def x(self) -> Tensor:
        """Each example's mean view, ``[N, D]``."""
        return self.views[0] if len(self.raw) == 1 else self.views.mean(dim=0)

    @property
    @_once
    def graph(self) -> UndirectedGraph:
        """The kNN graph of ``x``, which every layer takes in place of ``edge_index``."""
        return self._graph_of(self.x)

    @property
    @_once
    def standardized(self) -> Pool | None:
        """The same rows with standardised columns, if the columns differ much in scale."""
        spread = self.raw[0][:: max(1, len(self) // _SPREAD_SAMPLE)].std(dim=0, correction=0)
        spread = spread[spread > 0]
        differ = len(spread) > 1 and spread.max() > tuning.UNLIKE_SPREADS * spread.median()
        return replace(self, standardize=True) if differ and not self.is_spectral else None

    @property
    def appearance(self) -> Tensor:
        """The ``[N, D]`` rows by which copies are known."""
        return self.views[0]

    def views_of(self, rows: Tensor) -> Tensor:
        """Returns ``views[:, rows]``, without normalising the other rows."""
        picked = torch.stack([view[rows.to(view.device)] for view in self.raw])
        return self.normalizer(picked.to(self.device))

    @_once
    def metric(self, learn: bool) -> Metric:
        """Returns the learned metric, or else the principal axes."""
        if len(self) <= tuning.METRIC_SAMPLE:
            return learn_metric(self.views, self.graph if learn else None)
        views = self.views[:, sample(len(self), tuning.METRIC_SAMPLE, seeded(0), self.device)]
        return learn_metric(views, self._graph_of(views.mean(dim=0)) if learn else None)

    def space(self, num_classes: int) -> Space:
        """Returns the pool on as many of the metric's axes as these classes need."""
        axes = tuning.GRAPH_AXES_STEP * math.ceil(2 * num_classes / tuning.GRAPH_AXES_STEP)
        return self._space(max(tuning.GRAPH_AXES, axes))

    @_once
    def _space(self, axes: int) -> Space:
        points = self.metric(True).graph_space(self.x, axes)
        return Space(points, self._graph_of(points))

    def graphs(self, num_classes: int) -> list[UndirectedGraph]:
        """Returns the metric's graph, and the plain one where learning the metric has built it.

        The metric drops directions that tell some classes apart, above all in text.
        """
        learned = self.space(num_classes).graph
        return [learned, self.graph] if len(self) <= tuning.METRIC_SAMPLE else [learned]

    def joint_graph(self, num_classes: int) -> UndirectedGraph:
        """Returns the sum of :meth:`graphs`."""
        return self._joined(*self.graphs(num_classes))

    @_once
    def _joined(self, first: UndirectedGraph, *others: UndirectedGraph) -> UndirectedGraph:
        if not others:
            return first
        edges = torch.cat([graph.edge_index for graph in (first, *others)], dim=1)
        weights = torch.cat([graph.edge_weight for graph in (first, *others)])
        return UndirectedGraph(edges, weights, len(self))

    def copies(self, num_classes: int) -> Tensor:
        """Returns ``[N]`` ids that are equal for near-copies."""
        return self._copies(self.space(num_classes))

    @_once
    def _copies(self, space: Space) -> Tensor:
        return copy_groups(self.appearance, space.graph)

    @_once
    def copies_among(self, other: Tensor) -> Tensor:
        """Marks the rows of other ``[M, D]`` embeddings that have a near-copy here."""
        return has_copy(self.normalizer(other.to(self.device)), self.views[0]).cpu()

    @progress.stage("neighbours")
    def _graph_of(self, points: Tensor) -> UndirectedGraph:
        data = self.settings.build(points)
        return UndirectedGraph(data.edge_index, data.edge_weight, len(points))
