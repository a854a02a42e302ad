"""The sample that `make test` runs changes with its seed, and a seed repeats it."""

from tests.support.sampling import share_of


class Case:
    function = None

    def __init__(self, number):
        self.name = f"test[{number}]"

    def get_closest_marker(self, name):
        return None


CASES = [Case(number) for number in range(200)]


def test_a_seed_repeats_its_sample_in_any_order():
    sample = share_of(CASES, 0.15, seed=7)
    assert len(sample) == 30
    assert sample == share_of(CASES[::-1], 0.15, seed=7)


def test_pooled_tests_share_one_sample():
    cases = [Case(0) for _ in range(20)]
    for number, case in enumerate(cases):
        case.function, case.nodeid = number, f"test_{number}"
    assert len(share_of(cases, 0.1, seed=7)) == 20
    for case in cases:
        case.get_closest_marker = "pooled".__eq__
    samples = [share_of(cases, 0.1, seed) for seed in range(100)]
    assert {len(sample) for sample in samples} == {2}
    assert set().union(*samples) == set(cases)


def test_successive_seeds_reach_every_case():
    assert set().union(*(share_of(CASES, 0.15, seed) for seed in range(60))) == set(CASES)
