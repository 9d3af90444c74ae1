"""A GCN with the Laplacian penalty. Usage: gcn.py [PLANETOID_ROOT]"""

import sys

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GCN

from pyg_augprop import AugmentationGraph, LaplacianReg, PoissonPropagation, fit, laplacian_penalty


def train(data: Data, x: torch.Tensor) -> torch.Tensor:
    x, y = F.normalize(x), data.y[data.train_mask]
    model = GCN(x.size(1), 16, 2, int(y.max()) + 1, dropout=0.5, cached=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    regularizer = LaplacianReg(normalization="class")
    for epoch in range(200):
        logits = model(x, data.edge_index)
        data.prob = logits.softmax(dim=1)
        weight = min(1, epoch / 100)  # The labels decide first which cluster is which class.
        loss = F.cross_entropy(logits[data.train_mask], y)
        optimizer.zero_grad()
        (loss + weight * regularizer(data).laplacian_reg).backward()
        optimizer.step()
    return model.eval()(x, data.edge_index).argmax(dim=1)


def propagate(data: Data) -> torch.Tensor:
    layer = PoissonPropagation(unanchored="abstain")
    return layer(data.y, data.edge_index, data.train_mask, data.edge_weight)


def joins_like_nodes(data: Data) -> bool:
    """Asks if edges leave the classes that features suggest clearly less often than by chance."""
    guess = F.one_hot(propagate(AugmentationGraph(cosine=True)(data)).argmax(dim=1))
    return bool(laplacian_penalty(guess.float(), data.edge_index, normalization="class") < 0.75)


torch.manual_seed(0)
data = Planetoid(sys.argv[1] if sys.argv[1:] else "datasets/planetoid", "Cora")[0]
if data.x is None:
    label = train(data, propagate(data))  # Propagated labels stand in for features.
elif joins_like_nodes(data):
    label = train(data, data.x)
else:
    print("The edges may join unlike nodes, so fit decides how far to trust them.")
    label = torch.tensor(fit(data).probabilities.idxmax(axis=1).tolist())

accuracy = (label == data.y)[data.test_mask].float().mean()
print(f"test accuracy {accuracy:.1%}")
