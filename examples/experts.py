"""Route tokens in a mixture of experts with plans, and capture the routing in a CUDA graph."""

import argparse
from collections.abc import Callable

import torch

from shoal import plans

EXPERTS, CHOICES = 64, 2


class Router:
    """A top-k router that allocates all its buffers up front, as graph capture requires.

    Write `logits`, call `route`, and read the other tensors. A slot is one (token, choice) pair.
    """

    def __init__(self, tokens: int, device: str) -> None:
        slots = tokens * CHOICES
        with torch.device(device):
            self.logits = torch.zeros(tokens, EXPERTS)
            self.gates = torch.empty(tokens, CHOICES)  # These are each token's top logits.
            self.experts = torch.empty(tokens, CHOICES, dtype=torch.int32)
            self.loads = torch.empty(EXPERTS, dtype=torch.int32)
            self.order = torch.empty(slots, dtype=torch.int32)  # It sorts the slots by expert.
        best = plans.TopkDescriptor(tokens, EXPERTS, CHOICES, largest=True, element="float32")
        count = plans.BincountDescriptor(slots, EXPERTS, element="int32")
        sort = plans.ArgsortDescriptor(1, slots, descending=False, element="int32")
        self._plans = (
            plans.TopkPlan.select(best, device=device),
            plans.BincountPlan.select(count, device=device),
            plans.ArgsortPlan.select(sort, device=device),
        )
        size = max(plan.workspace_size() for plan in self._plans)
        self._workspace = torch.empty(size, dtype=torch.uint8, device=device)

    def route(self) -> None:
        choose, count, sort = self._plans
        best = plans.TopkArgs(input=self.logits, values=self.gates, indices=self.experts)
        choose.run(best, self._workspace)
        slots = self.experts.view(-1)
        count.run(plans.BincountArgs(input=slots, output=self.loads), self._workspace)
        sort.run(plans.ArgsortArgs(input=slots, indices=self.order), self._workspace)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=16_384)
    parser.add_argument("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    args = parser.parse_args()

    router = Router(args.tokens, args.device)
    route: Callable[[], None] = router.route
    if router.logits.is_cuda:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            router.route()
        route = graph.replay
    for favorite in range(3):
        router.logits.normal_()[:, favorite] += 2
        route()
        busiest = int(router.loads.argmax())
        print(
            f"expert {busiest} got the most: {router.loads[busiest]} of {len(router.order)} slots"
        )


if __name__ == "__main__":
    main()
