"""The usual networks. With validation labels, each stops at its best epoch."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import APPNP, CorrectAndSmooth, GCNConv

from benchmarks.planetoid.graphs import Citations
from benchmarks.planetoid.sparse import SparseInput, drop
from pyg_augprop import laplacian_penalty
from pyg_augprop.evaluation.measures import accuracy

EPOCHS = 200


class Network(nn.Module):
    """A two-layer MLP, GCN or APPNP, of the sizes in their papers."""

    def __init__(self, graph: Citations, kind: str) -> None:
        super().__init__()
        self.kind, self.edge_index, hidden = kind, graph.edge_index, 16 if kind == "gcn" else 64
        self.first = SparseInput(graph.words, hidden, dropout=0.5)
        if kind == "gcn":
            self.hop = APPNP(1, alpha=0.0, cached=True)  # Completes the first GCN layer.
            self.last = GCNConv(hidden, graph.classes, cached=True)
        else:
            self.last = nn.Linear(hidden, graph.classes)
            self.hop = APPNP(10 if kind == "appnp" else 0, alpha=0.1, cached=True)

    def forward(self) -> Tensor:
        x, dropout = self.first(), 0.5 * self.training
        if self.kind == "gcn":
            return self.last(drop(self.hop(x, self.edge_index).relu(), dropout), self.edge_index)
        return self.hop(self.last(drop(x.relu(), dropout)), self.edge_index)


def _logits(
    graph: Citations, y: Tensor, valid: Tensor | None, kind: str, decay: float, penalty: str = ""
) -> Tensor:
    model, rows, seen = Network(graph, kind), y >= 0, []
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=decay, fused=True)
    for epoch in range(1, EPOCHS + 1):
        logits = model.train()()
        loss = F.cross_entropy(logits[rows], y[rows])
        if penalty:
            term = laplacian_penalty(logits.softmax(dim=1), graph.edge_index, normalization=penalty)
            loss = loss + min(1, 2 * epoch / EPOCHS) * term
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if epoch % (EPOCHS if valid is None else 4) == 0:
            seen.append(model.eval()().detach())
    return _best(seen, valid)


def _best(scores: list[Tensor], valid: Tensor | None) -> Tensor:
    """Returns the scores that validate best, or else the last."""
    return scores[-1] if valid is None else max(scores, key=lambda s: accuracy(s.argmax(1), valid))


def network(graph: Citations, y: Tensor, valid: Tensor | None, **settings) -> Tensor:
    """Trains a ``kind`` of network. A ``penalty`` rises to weight 1 over half of the epochs."""
    return _logits(graph, y, valid, **settings).argmax(dim=1)


def correct_and_smooth(graph: Citations, y: Tensor, valid: Tensor | None, decay: float) -> Tensor:
    prob, mask = _logits(graph, y, valid, "mlp", decay).softmax(dim=1), y >= 0
    options = []
    for correction, smoothing in ((0.5, 0.8), (0.9, 0.95), (0.9, 0.8)):
        layer = CorrectAndSmooth(50, correction, 50, smoothing)
        corrected = layer.correct(prob, y[mask], mask, graph.edge_index)
        options.append(layer.smooth(corrected, y[mask], mask, graph.edge_index))
    return _best(options, valid).argmax(dim=1)
