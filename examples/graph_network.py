"""Train a graph neural network to classify the nodes of a random graph by community."""

import argparse

import torch
from torch import Tensor

from shoal.compat.pyg import GCNConv, SAGEConv

COMMUNITIES, FEATURES, DEGREE = 4, 16, 12


def communities(nodes: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return noisy features, edges that mostly stay inside a community, and the node labels."""
    labels = torch.arange(nodes) % COMMUNITIES
    sources, targets = torch.randint(nodes - COMMUNITIES, (2, DEGREE * nodes))
    inside = targets + (sources - targets) % COMMUNITIES
    targets = inside.where(torch.rand(len(sources)) < 0.8, targets)
    features = torch.eye(COMMUNITIES, FEATURES)[labels] + torch.randn(nodes, FEATURES)
    return features, torch.stack([sources, targets]), labels


class Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = SAGEConv(FEATURES, 32), GCNConv(32, COMMUNITIES)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        scores: Tensor = self.second(self.first(x, edge_index).relu(), edge_index)
        return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()

    torch.manual_seed(0)
    x, edge_index, labels = (each.to(args.device) for each in communities(args.nodes))
    network, train_nodes = Network().to(args.device), args.nodes // 2
    optimiser = torch.optim.Adam(network.parameters(), lr=0.02)
    for _ in range(30):
        optimiser.zero_grad()
        scores = network(x, edge_index)
        torch.nn.functional.cross_entropy(scores[:train_nodes], labels[:train_nodes]).backward()
        optimiser.step()
    accuracy = (scores.argmax(1) == labels)[train_nodes:].float().mean()
    print(f"{accuracy:.0%} of the nodes that were held out are in the right community")


if __name__ == "__main__":
    main()
