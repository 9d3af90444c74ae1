"""Learns which features should decide an edge's weight, by differentiating through the solve.

Some labels judge what the others propagate, so this needs several labels a class.
"""

import torch
import torch.nn.functional as F
from torch_geometric.utils import to_undirected

from pyg_augprop import HarmonicPropagation, knn_graph

torch.manual_seed(0)
y = torch.arange(600) % 2
x = torch.randn(600, 10) * 3
x[:, 0] = 3 * y + 0.6 * torch.randn(600)  # One feature knows the class; nine are louder noise.
labelled = torch.arange(600) < 80

edge_index = to_undirected(knn_graph(x, k=15))
gaps = (x[edge_index[0]] - x[edge_index[1]]).square()
log_scale = torch.full((10,), -4.0, requires_grad=True)
optimizer = torch.optim.Adam([log_scale], lr=0.2)
propagate = HarmonicPropagation(num_classes=2)


def predict(boundary: torch.Tensor) -> torch.Tensor:
    return propagate(y, edge_index, boundary, torch.exp(-gaps @ log_scale.exp()) + 1e-6)


def accuracy_now() -> float:
    return float((predict(labelled).argmax(dim=1) == y)[~labelled].float().mean())


before = accuracy_now()
for _ in range(40):
    # Half of the labels propagate, and the other half judge the result.
    boundary = labelled & (torch.rand(600) < 0.5)
    judges = labelled & ~boundary
    optimizer.zero_grad()
    F.nll_loss((predict(boundary)[judges] + 1e-6).log(), y[judges]).backward()
    optimizer.step()

accuracy = accuracy_now()
print(f"accuracy {before:.1%} before learning, and {accuracy:.1%} after")
