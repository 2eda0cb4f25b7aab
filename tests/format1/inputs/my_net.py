import torch
from torch import Tensor, nn


class Net(nn.Module):
    """Splits each item among the bidders and the seller, and charges a share of what each bidder wins."""

    def __init__(self, bidders: int, items: int, width: int = 32) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(bidders * items, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
        )
        self.scores = nn.Linear(width, (bidders + 1) * items)
        self.shares = nn.Linear(width, bidders)

    def forward(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        batch, bidders, items = bids.shape
        features = self.body(4 * bids.flatten(1) - 2)
        allocation = self.scores(features).view(batch, bidders + 1, items).softmax(1)[:, :bidders]
        payments = torch.sigmoid(self.shares(features)) * (allocation * bids).sum(2)
        return allocation, payments
