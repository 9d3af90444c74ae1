"""A GCN with the Laplacian penalty. Usage: gcn.py [PLANETOID_ROOT]"""

import sys

import torch
import torch.nn.functional as F
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GCN

from pyg_augprop import LaplacianReg, PoissonPropagation

torch.manual_seed(0)
data = Planetoid(sys.argv[1] if sys.argv[1:] else "datasets/planetoid", "Cora")[0]
if data.x is None:  # Propagated labels stand in for features.
    data.x = PoissonPropagation("abstain")(data.y, data.edge_index, data.train_mask)
x, y = F.normalize(data.x), data.y[data.train_mask]

model = GCN(x.size(1), 16, 2, int(y.max()) + 1, dropout=0.5, cached=True)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
regularizer = LaplacianReg(normalization="class")

for epoch in range(200):
    logits = model(x, data.edge_index)
    data.prob = logits.softmax(dim=1)
    weight = min(1, epoch / 100)  # The labels decide first which cluster is which class.
    loss = F.cross_entropy(logits[data.train_mask], y) + weight * regularizer(data).laplacian_reg
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

right = model.eval()(x, data.edge_index).argmax(dim=1) == data.y
accuracy = right[data.test_mask].float().mean()
print(f"test accuracy {accuracy:.1%}")
