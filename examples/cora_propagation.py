"""Labels Cora from its citations alone. Usage: cora_propagation.py [PLANETOID_ROOT]"""

import sys

from torch_geometric.datasets import Planetoid

from pyg_augprop import HarmonicPropagation

data = Planetoid(sys.argv[1] if sys.argv[1:] else "datasets/planetoid", "Cora")[0]
layer = HarmonicPropagation(unanchored="abstain", class_mass=True)
solution = layer.solve(data.y, data.edge_index, data.train_mask)
right = (solution.value.argmax(dim=1) == data.y) & solution.anchored
accuracy = right[data.test_mask].float().mean()
print(f"{solution.status}: {solution.anchored.sum()} nodes reached, test accuracy {accuracy:.1%}")
