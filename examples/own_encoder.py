"""Your own encoder and loop, with a graph over each minibatch's augmented views."""

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn
from torch_geometric.data import Data
from torch_geometric.transforms import Compose

from pyg_augprop import AugmentationGraph, LaplacianReg

torch.manual_seed(0)
x, y = map(torch.tensor, load_digits(return_X_y=True))
x = x.float() / 16
labelled = torch.cat([(y == digit).nonzero()[:5, 0] for digit in range(10)])

encoder, head = nn.Sequential(nn.Linear(64, 128), nn.ReLU()), nn.Linear(128, 10)
optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()], lr=0.003)
penalty = Compose([AugmentationGraph(k=5), LaplacianReg(normalization="class")])


def augment(batch: torch.Tensor) -> torch.Tensor:
    return batch + 0.1 * torch.randn_like(batch)


for step in range(150):
    supervised = F.cross_entropy(head(encoder(augment(x[labelled]))), y[labelled])
    # The encoder learns from the labels alone, so the views' embeddings carry no gradient.
    with torch.no_grad():
        views = encoder(augment(x[torch.randperm(len(x))[:256]].repeat(2, 1)))
    graph = penalty(Data(x=views, prob=head(views).softmax(dim=1)))
    optimizer.zero_grad()
    (supervised + min(1, step / 75) * graph.laplacian_reg).backward()
    optimizer.step()

unlabelled = torch.ones(len(x), dtype=torch.bool).index_fill(0, labelled, False)
accuracy = (head(encoder(x)).argmax(dim=1) == y)[unlabelled].float().mean()
print(f"accuracy on the unlabelled digits {accuracy:.1%}")
