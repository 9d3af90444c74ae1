from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.typing import Adj, OptTensor

from pyg_augprop.functional.adjacency import checked_weights, to_csr, to_edges
from pyg_augprop.functional.checks import (
    check_finite,
    check_positive,
    full_precision,
    working_dtype,
)
from pyg_augprop.functional.labels import label_matrix, normalize_rows
from pyg_augprop.functional.neighbors import nearest_neighbors
from pyg_augprop.nn.sparse_sum import SparseSum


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
    is never relabelled. A tie goes to the lowest class. Nothing is differentiable.

    Args:
        threshold: The least share that assigns a label, from 0 to 1.
        pseudo_weight: What a pseudo-label's vote counts.
        max_rounds: The cap on rounds.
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
        self, y: Tensor, edge_index: Adj, mask: OptTensor = None, edge_weight: OptTensor = None
    ) -> PseudoLabels:
        """Votes over a graph's incoming edges. The arguments are as for propagation."""
        edge_index, edge_weight = to_edges(edge_index, edge_weight, len(y))
        weight = checked_weights(edge_index, edge_weight, len(y)).detach()
        target, order = edge_index[1].sort()
        adj_t = to_csr(target, edge_index[0, order], weight[order].double(), len(y))
        return self._vote(y, mask, lambda _: adj_t, working_dtype(y, weight))

    @torch.compiler.disable
    def from_features(
        self, y: Tensor, x: Tensor, mask: OptTensor = None, k: int = 5, *, cosine: bool = False
    ) -> PseudoLabels:
        """Votes among each point's ``k`` nearest labelled points, found anew in each round."""
        if len(x) != len(y):
            raise ValueError(f"x has {len(x)} rows, but y has {len(y)}")
        check_finite(x, "x")

        def voters_graph(labelled: Tensor) -> Tensor:
            voters, queries = labelled.nonzero().squeeze(1), (~labelled).nonzero().squeeze(1)
            found = voters[nearest_neighbors(x[voters], x[queries], k, cosine=cosine)]
            ones = torch.ones(found.numel(), dtype=torch.float64, device=x.device)
            return to_csr(queries.repeat_interleave(found.size(1)), found.flatten(), ones, len(x))

        return self._vote(y, mask, voters_graph, working_dtype(y, x))

    @torch.compiler.disable
    def from_probabilities(
        self, prob: Tensor, y: OptTensor = None, mask: OptTensor = None
    ) -> PseudoLabels:
        """Thresholds a model's ``[N, C]`` probabilities, in one round. Given labels are kept."""
        prob = prob.detach()
        if prob.dim() != 2 or not ((prob >= 0) & (prob <= 1 + 1e-3)).all():
            raise ValueError("prob must be an [N, C] matrix of probabilities. Apply a softmax.")
        if y is None:
            y = torch.full((len(prob),), -1, device=prob.device)
        label, confidence, round_ = self._start(*label_matrix(y, mask, prob.dtype))
        share, winner = prob.max(dim=1)
        accept = (label < 0) & (share >= self.threshold)
        confidence = torch.where(label < 0, share, confidence).to(working_dtype(prob))
        label, round_ = torch.where(accept, winner, label), round_.masked_fill(accept, 1)
        return self._result(label, confidence, round_, bool(accept.any()))

    def _vote(
        self, y: Tensor, mask: OptTensor, graph: Callable[[Tensor], Tensor], dtype: torch.dtype
    ) -> PseudoLabels:
        ballots, mask = label_matrix(y.detach(), mask, torch.float64)
        label, confidence, round_ = self._start(ballots, mask)
        progress = False
        for number in range(1, self.max_rounds + 1):
            waiting = label < 0
            if waiting.all() or not waiting.any():
                break
            with full_precision(y):
                share, winner = normalize_rows(self.neighbor_sum(graph(~waiting), ballots)).max(1)
            confidence = torch.where(waiting, share, confidence)
            # The slack forgives only the rounding of the sums.
            accept = waiting & (share > 0) & (share >= self.threshold - 1e-12)
            if not (progress := bool(accept.any())):
                break
            label[accept], round_[accept] = winner[accept], number
            ballots[accept, winner[accept]] = self.pseudo_weight
        return self._result(label, confidence.to(dtype), round_, progress)

    @staticmethod
    def _start(labels: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        round_ = mask.long() - 1
        label = torch.where(mask, labels.argmax(dim=1), -1) if labels.size(1) else round_.clone()
        return label, mask.to(labels.dtype), round_

    def _result(
        self, label: Tensor, confidence: Tensor, round_: Tensor, progress: bool
    ) -> PseudoLabels:
        weight = (round_ == 0).to(confidence.dtype).masked_fill(round_ > 0, self.pseudo_weight)
        status = "max-rounds" if progress else "nothing-assigned"
        return PseudoLabels(
            label, confidence, weight, round_, "all-labelled" if (label >= 0).all() else status
        )

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(threshold={self.threshold}, "
            f"pseudo_weight={self.pseudo_weight}, max_rounds={self.max_rounds})"
        )
