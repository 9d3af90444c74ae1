"""Labels a graph by propagation. Usage: cora_propagation.py [PLANETOID_ROOT]"""

import sys

import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid

from pyg_augprop import AugmentationGraph, PoissonPropagation, fit, laplacian_penalty


def propagate(data: Data) -> torch.Tensor:
    layer = PoissonPropagation(unanchored="abstain")
    return layer(data.y, data.edge_index, data.train_mask, data.edge_weight)


def joins_like_nodes(data: Data) -> bool:
    """Asks if edges leave the classes that features suggest clearly less often than by chance."""
    guess = F.one_hot(propagate(AugmentationGraph(cosine=True)(data)).argmax(dim=1))
    return bool(laplacian_penalty(guess.float(), data.edge_index, normalization="class") < 0.75)


data = Planetoid(sys.argv[1] if sys.argv[1:] else "datasets/planetoid", "Cora")[0]
if data.x is None:
    label = propagate(data).argmax(dim=1)
elif joins_like_nodes(data):
    label = propagate(AugmentationGraph(cosine=True, keep_edges=True)(data)).argmax(dim=1)
else:
    print("The edges may join unlike nodes, so fit decides how far to trust them.")
    label = torch.tensor(fit(data).probabilities.idxmax(axis=1).tolist())

accuracy = (label == data.y)[data.test_mask].float().mean()
print(f"test accuracy {accuracy:.1%}")
