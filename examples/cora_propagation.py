"""Labels a graph without training. Usage: cora_propagation.py [PLANETOID_ROOT]"""

import sys

from torch_geometric.datasets import Planetoid

from pyg_augprop import AugmentationGraph, PoissonPropagation

data = Planetoid(sys.argv[1] if sys.argv[1:] else "datasets/planetoid", "Cora")[0]
if data.x is not None:  # Where edges join unlike nodes, do not keep them.
    data = AugmentationGraph(cosine=True, keep_edges=True)(data)
layer = PoissonPropagation(unanchored="abstain")
solution = layer.solve(data.y, data.edge_index, data.train_mask, data.edge_weight)
right = (solution.value.argmax(dim=1) == data.y) & solution.anchored
accuracy = right[data.test_mask].float().mean()
print(f"{solution.status}: {solution.anchored.sum()} nodes reached, test accuracy {accuracy:.1%}")
