from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric.typing import Adj, OptTensor

from pyg_augprop.checks import check_positive
from pyg_augprop.functional.adjacency import checked_weights, to_csr
from pyg_augprop.functional.checks import (
    check_class_columns,
    check_finite,
    check_probabilities,
    full_precision,
    working_dtype,
)
from pyg_augprop.functional.graph import UndirectedGraph
from pyg_augprop.functional.labels import check_non_negative, label_matrix, normalize_rows
from pyg_augprop.functional.neighbors import nearest_neighbors
from pyg_augprop.functional.transformable import transformable
from pyg_augprop.nn.sparse_sum import SparseSum

_Fields = tuple[Tensor, Tensor, Tensor, Tensor, str]  # Those of `PseudoLabels`.


@dataclass(frozen=True)
class PseudoLabels:
    """What :class:`PseudoLabel` assigned. Each tensor has shape ``[N]``.

    Attributes:
        label: The given or assigned class, or -1.
        confidence: The winner's share in the node's last vote, or 1 for a given label.
        weight: 1 for a given label, the pseudo-label weight for an assigned one, else 0.
        round: The round that assigned the label, 0 for a given one, else -1.
        status: Why it stopped: ``"all-labelled"``, ``"nothing-assigned"`` or ``"max-rounds"``.
    """

    label: Tensor
    confidence: Tensor
    weight: Tensor
    round: Tensor
    status: str

    @property
    def assigned(self) -> Tensor:
        """Marks the nodes that took a pseudo-label."""
        return self.round > 0


class PseudoLabel(SparseSum):
    r"""Self-training by votes. In each round, an unlabelled node :math:`i` takes the class

    .. math::
        \arg\max_c \frac{\sum_j W_{ji} v_j [y_j = c]}{\sum_j W_{ji} v_j}

    if that share meets the threshold, where :math:`v_j` is 1 for a given label,
    ``pseudo_weight`` for an assigned one, and 0 otherwise. It votes from the next round on, and
    is never relabelled. A tie goes to the lowest class. Nothing is differentiable, but for
    ``confidence`` under an explainer's edge mask.

    Args:
        threshold: The least share that assigns a label, from 0 to 1.
        pseudo_weight: What a pseudo-label's vote counts.
        max_rounds: The cap on rounds.

    Returns:
        Calling it returns :class:`PseudoLabels`. See :meth:`forward` for the arguments.

    Example:
        >>> import torch
        >>> from pyg_augprop import PseudoLabel
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> PseudoLabel(max_rounds=2)(torch.tensor([1, -1, -1]), edge_index).round
        tensor([0, 1, 2])
    """

    def __init__(
        self, threshold: float = 0.8, pseudo_weight: float = 1.0, max_rounds: int = 1
    ) -> None:
        super().__init__()
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be from 0 to 1 (got {threshold!r})")
        if not 0 <= pseudo_weight < torch.inf:
            raise ValueError(f"pseudo_weight must be non-negative (got {pseudo_weight!r})")
        check_positive(max_rounds=max_rounds)
        self.threshold, self.pseudo_weight, self.max_rounds = threshold, pseudo_weight, max_rounds

    @torch.compiler.disable
    def forward(
        self,
        y: Tensor,
        edge_index: Adj | UndirectedGraph,
        mask: OptTensor = None,
        edge_weight: OptTensor = None,
    ) -> PseudoLabels:
        """Votes over a graph's incoming edges.

        Args:
            y: Class ids ``[N]``, or a non-negative float matrix ``[N, C]``.
            edge_index: Any directed graph.
            mask: The labelled nodes. Without it, ids below 0 and zero rows are unlabelled.
            edge_weight: Non-negative weights, of shape ``[E]``.

        Returns:
            The given and assigned labels.
        """
        edges = self._masked_edges(edge_index, edge_weight, len(y))
        return PseudoLabels(*self._vote_on_edges(y, mask, *edges, bool(self.explain)))

    @torch.compiler.disable
    def from_features(
        self, y: Tensor, x: Tensor, mask: OptTensor = None, k: int = 5, *, cosine: bool = False
    ) -> PseudoLabels:
        """Votes among each point's ``k`` nearest labelled points, found anew in each round.

        Args:
            y: As in :meth:`forward`.
            x: Points, of shape ``[N, D]`` or ``[N]``.
            mask: As in :meth:`forward`.
            k: The number of voters.
            cosine: Ranks by cosine similarity and not by Euclidean distance.

        Returns:
            The given and assigned labels.

        Example:
            >>> import torch
            >>> from pyg_augprop import PseudoLabel
            >>> y, x = torch.tensor([0, 1, -1]), torch.tensor([0.0, 5.0, 4.0])
            >>> PseudoLabel().from_features(y, x, k=1).label
            tensor([0, 1, 1])
        """
        return PseudoLabels(*self._vote_on_features(y, mask, x, k, cosine))

    @torch.compiler.disable
    def from_probabilities(
        self, prob: Tensor, y: OptTensor = None, mask: OptTensor = None
    ) -> PseudoLabels:
        """Thresholds a model's probabilities, in one round.

        Args:
            prob: ``[N, C]`` probabilities, with a column for each class.
            y: Given labels, which are kept.
            mask: As in :meth:`forward`.

        Returns:
            The given and assigned labels.

        Example:
            >>> import torch
            >>> from pyg_augprop import PseudoLabel
            >>> PseudoLabel(0.9).from_probabilities(torch.tensor([[0.05, 0.95], [0.6, 0.4]])).label
            tensor([ 1, -1])
        """
        return PseudoLabels(*self._threshold(prob.detach(), y, mask))

    @transformable
    def _vote_on_edges(
        self, y: Tensor, mask: OptTensor, edge_index: Tensor, edge_weight: OptTensor, explain: bool
    ) -> _Fields:
        weight = checked_weights(edge_index, edge_weight, len(y))
        target, order = edge_index[1].sort()
        values = (weight if explain else weight.detach())[order].double()
        adj_t = to_csr(target, edge_index[0, order], values.detach(), len(y))
        return self._vote(
            y,
            mask,
            lambda ballots, _: self.neighbor_sum(adj_t, ballots, values),
            working_dtype(y, weight),
        )

    @transformable
    def _vote_on_features(
        self, y: Tensor, mask: OptTensor, x: Tensor, k: int, cosine: bool
    ) -> _Fields:
        if len(x) != len(y):
            raise ValueError(f"x has {len(x)} rows, but y has {len(y)}")
        check_finite(x, "x")

        def count(ballots: Tensor, waiting: Tensor) -> Tensor:
            voters, queries = (~waiting).nonzero().squeeze(1), waiting.nonzero().squeeze(1)
            found = voters[nearest_neighbors(x[voters], x[queries], k, cosine=cosine)]
            ones = torch.ones(found.numel(), dtype=torch.float64, device=x.device)
            adj_t = to_csr(queries.repeat_interleave(found.size(1)), found.flatten(), ones, len(x))
            return self.neighbor_sum(adj_t, ballots)

        return self._vote(y, mask, count, working_dtype(y, x))

    @transformable
    def _threshold(self, prob: Tensor, y: OptTensor, mask: OptTensor) -> _Fields:
        check_class_columns(prob, "prob")
        check_probabilities(prob, "prob")
        if y is None:
            y = torch.full((len(prob),), -1, device=prob.device)
        elif len(y) != len(prob):
            raise ValueError(f"prob has {len(prob)} rows, but y has {len(y)}")
        _, label, confidence, round_ = self._start(y, mask, prob.dtype)
        share, winner = prob.max(dim=1)
        accept = (label < 0) & (share >= self.threshold)
        confidence = torch.where(label < 0, share, confidence).to(working_dtype(prob))
        label, round_ = torch.where(accept, winner, label), round_.masked_fill(accept, 1)
        return self._result(label, confidence, round_, bool(accept.any()))

    def _vote(
        self,
        y: Tensor,
        mask: OptTensor,
        count: Callable[[Tensor, Tensor], Tensor],
        dtype: torch.dtype,
    ) -> _Fields:
        """Runs the rounds. ``count(ballots, waiting)`` sums the votes for the waiting nodes."""
        ballots, label, confidence, round_ = self._start(y, mask, torch.float64)
        progress = False
        for number in range(1, self.max_rounds + 1):
            waiting = label < 0
            if waiting.all() or not waiting.any():
                break
            with full_precision(y):
                share, winner = normalize_rows(count(ballots, waiting)).max(dim=1)
            confidence = torch.where(waiting, share, confidence)
            # The slack forgives only the rounding of the sums.
            accept = waiting & (share > 0) & (share >= self.threshold - 1e-12)
            if not (progress := bool(accept.any())):
                break
            label[accept], round_[accept] = winner[accept], number
            ballots[accept, winner[accept]] = self.pseudo_weight
        return self._result(label, confidence.to(dtype), round_, progress)

    @staticmethod
    def _start(y: Tensor, mask: OptTensor, dtype: torch.dtype) -> tuple[Tensor, ...]:
        """Returns the given labels' ballots, classes, confidence and round."""
        ballots, mask = label_matrix(y.detach(), mask, dtype)
        if y.is_floating_point():
            check_class_columns(ballots, "A float y")
            check_non_negative(ballots, "A vote")
        round_ = mask.long() - 1
        label = torch.where(mask, ballots.argmax(dim=1), -1) if ballots.size(1) else round_.clone()
        return ballots, label, mask.to(dtype), round_

    def _result(self, label: Tensor, confidence: Tensor, round_: Tensor, progress: bool) -> _Fields:
        weight = (round_ == 0).to(confidence.dtype).masked_fill(round_ > 0, self.pseudo_weight)
        status = "max-rounds" if progress else "nothing-assigned"
        return label, confidence, weight, round_, "all-labelled" if (label >= 0).all() else status

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("threshold", "pseudo_weight", "max_rounds")}
