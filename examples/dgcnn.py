"""DGCNN (Wang et al., 2019) tells spheres, cubes and cylinders apart, with no compiled package."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import MLP, EdgeConv, global_mean_pool

from pyg_augprop import knn_graph  # In place of torch_geometric.nn's.


def clouds(count: int) -> Batch:
    """Draws noisy surfaces of 64 points. Each shape is the unit ball of a norm."""
    y, pos = torch.randint(3, (count,)), torch.randn(count, 64, 3)
    cylinder = pos[..., :2].norm(dim=2).maximum(pos[..., 2].abs())
    norms = torch.stack([pos.norm(dim=2), pos.abs().amax(dim=2), cylinder])
    pos = pos / norms[y, torch.arange(count)].unsqueeze(2) + 0.02 * torch.randn_like(pos)
    return Batch.from_data_list([Data(pos=p, y=c) for p, c in zip(pos, y, strict=True)])


class DGCNN(nn.Module):
    def __init__(self, k: int = 8) -> None:
        super().__init__()
        self.convs = nn.ModuleList(EdgeConv(MLP([2 * width, 32, 32])) for width in (3, 32))
        self.k, self.head = k, nn.Linear(32, 3)

    def forward(self, x: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
        for conv in self.convs:  # Each layer finds its neighbours anew, among its own input.
            x = conv(x, knn_graph(x, self.k, batch, loop=True))
        return self.head(global_mean_pool(x, batch))


torch.manual_seed(0)
model = DGCNN()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, 150)  # Lets batch norm settle.
for _ in range(150):
    data = clouds(16)
    optimizer.zero_grad()
    F.cross_entropy(model(data.pos, data.batch), data.y).backward()
    optimizer.step()
    schedule.step()

data = clouds(200)
accuracy = (model.eval()(data.pos, data.batch).argmax(dim=1) == data.y).float().mean()
print(f"accuracy on new clouds {accuracy:.1%}")
