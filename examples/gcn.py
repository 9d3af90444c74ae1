"""A GCN with the Laplacian penalty and pseudo-labels. Usage: gcn.py [PLANETOID_ROOT]"""

import sys

import torch
import torch.nn.functional as F
from torch_geometric.datasets import Planetoid
from torch_geometric.nn import GCN

from pyg_augprop import LaplacianReg, PseudoLabel

torch.manual_seed(0)
dataset = Planetoid(sys.argv[1] if sys.argv[1:] else "datasets/planetoid", "Cora")
data = dataset[0]
model = GCN(dataset.num_features, 32, 2, dataset.num_classes, dropout=0.5, cached=True)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-3)
regularizer, labeller = LaplacianReg(normalization="weight"), PseudoLabel(0.9, pseudo_weight=0.1)

for _ in range(100):
    logits = model(data.x, data.edge_index)
    data.prob = logits.softmax(dim=1)
    # Given labels weigh 1, confident predictions 0.1, and the other nodes nothing.
    labels = labeller.from_probabilities(data.prob, data.y, data.train_mask)
    losses = F.cross_entropy(logits, labels.label, ignore_index=-1, reduction="none")
    loss = losses @ labels.weight / labels.weight.sum() + regularizer(data).laplacian_reg
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

right = model.eval()(data.x, data.edge_index).argmax(dim=1) == data.y
accuracy = right[data.test_mask].float().mean()
print(f"test accuracy {accuracy:.1%}")
