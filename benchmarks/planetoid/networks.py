"""Methods with training. Each stops at its best epoch on the validation labels."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import APPNP, CorrectAndSmooth, GCNConv

from benchmarks.planetoid.graphs import Citations
from benchmarks.planetoid.propagation import joined_scores
from benchmarks.planetoid.sparse_input import SparseInput
from pyg_augprop import LaplacianReg, PseudoLabel, normalize_class_mass
from pyg_augprop.evaluation.measures import accuracy

HIDDEN = 64
EPOCHS = 200


class Network(nn.Module):
    """A two-layer MLP, GCN or APPNP. Returns ``[N, views, C]`` logits of noisy views."""

    def __init__(
        self, graph: Citations, kind: str, hops: int = 10, drop_nodes: float = 0.0
    ) -> None:
        super().__init__()
        self.kind, self.edge_index, self.drop_nodes = kind, graph.edge_index, drop_nodes
        self.first = SparseInput(graph.tf_idf(), HIDDEN, dropout=0.5)
        if kind == "gcn":
            self.hop = APPNP(1, alpha=0.0, cached=True)  # Completes the first GCN layer.
            self.last = GCNConv(HIDDEN, graph.classes, cached=True)
        else:
            self.last = nn.Linear(HIDDEN, graph.classes)
            self.hop = APPNP(hops if kind == "appnp" else 0, alpha=0.1, cached=True)

    def forward(self, views: int = 1) -> Tensor:
        if self.kind == "gcn":
            hidden = self._drop(self.hop(self.first(), self.edge_index).relu(), 0.5)
            return self.last(hidden, self.edge_index).unsqueeze(1)
        logits = [self.last(self._drop(self.first().relu(), 0.5)) for _ in range(views)]
        logits = [view * self._drop(torch.ones(len(view), 1), self.drop_nodes) for view in logits]
        return self.hop(torch.cat(logits, dim=1), self.edge_index).unflatten(1, (views, -1))

    def _drop(self, x: Tensor, share: float) -> Tensor:
        return x * ((torch.rand_like(x) >= share) / (1 - share)) if self.training and share else x


def _train(model: Network, loss: Callable[[int], Tensor], valid: Tensor, decay: float):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=decay, fused=True)
    best = (-1.0, None)
    for epoch in range(EPOCHS):
        model.train()
        optimizer.zero_grad()
        loss(epoch).backward()
        optimizer.step()
        if epoch % 4 == 3:
            with torch.no_grad():
                logits = model.eval()()[:, 0]
            best = max(best, (accuracy(logits.argmax(dim=1), valid), logits), key=lambda b: b[0])
    return best[1]


def _supervised(graph: Citations, y: Tensor, valid: Tensor, kind: str, decay: float) -> Tensor:
    model = Network(graph, kind)
    return _train(model, lambda _: _cross_entropy(model(), y), valid, decay)


def _cross_entropy(logits: Tensor, y: Tensor) -> Tensor:
    rows = y >= 0
    if not rows.any():
        return logits.new_zeros(())
    return F.cross_entropy(logits[rows].mT, y[rows].unsqueeze(1).expand(-1, logits.size(1)))


def peer(graph: Citations, y: Tensor, valid: Tensor, kind: str, decay: float) -> Tensor:
    return _supervised(graph, y, valid, kind, decay).argmax(dim=1)


def correct_and_smooth(graph: Citations, y: Tensor, valid: Tensor, decay: float) -> Tensor:
    prob, mask = _supervised(graph, y, valid, "mlp", decay).softmax(dim=1), y >= 0
    options = []
    for correction, smoothing in ((0.5, 0.8), (0.9, 0.8), (0.9, 0.95)):
        layer = CorrectAndSmooth(50, correction, 50, smoothing)
        corrected = layer.correct(prob, y[mask], mask, graph.edge_index)
        options.append(layer.smooth(corrected, y[mask], mask, graph.edge_index).argmax(dim=1))
    return max(options, key=lambda label: accuracy(label, valid))


def regularized(
    graph: Citations,
    y: Tensor,
    valid: Tensor,
    decay: float,
    penalty: float = 0.0,
    pseudo: float = 0.0,
    class_mass: bool = False,
) -> Tensor:
    """Trains APPNP on two noisy views, with the penalty and pseudo-labels.

    Args:
        penalty: The coefficient on the joined graph, and on edges between a node's two views.
        pseudo: The coefficient of the pseudo-labels' loss.
        class_mass: Gives the classes equal mass before pseudo-labelling.
    """
    model = Network(graph, "appnp", hops=6, drop_nodes=0.5)
    regularizer, labeller = LaplacianReg("weight"), PseudoLabel(threshold=0.8)
    joined, ties = Data(), Data(edge_index=torch.arange(2 * graph.size).view(-1, 2).T)
    joined.edge_index, joined.edge_weight = graph.joined(2, 20, 4.0)
    belief = joined_scores(graph, y, 4, 100, 4.0, 0.9) if pseudo else None

    def loss(epoch: int) -> Tensor:
        nonlocal belief
        logits = model(views=2)
        prob, extra = logits.softmax(dim=2), 0.0
        joined.prob, ties.prob = prob.flatten(1), prob.flatten(0, 1)
        if penalty:
            extra += penalty * sum(regularizer(data).laplacian_reg for data in (joined, ties))
        if pseudo:
            # A running mean over epochs, which starts at propagation's answer.
            belief = belief.lerp(prob.detach().mean(dim=1), 0.05)
            target = F.normalize(belief.square(), p=1)
            if class_mass:
                target = normalize_class_mass(target, torch.ones(graph.classes))
            label = labeller.from_probabilities(target, y).label
            extra += pseudo * (label >= 0).float().mean() * _cross_entropy(logits, label)
        return _cross_entropy(logits, y) + min(1.0, epoch / 50) * extra

    return _train(model, loss, valid, decay).argmax(dim=1)
