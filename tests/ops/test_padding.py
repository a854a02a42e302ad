"""Padding, lengths and the ends of segments: what the table of cases cannot express."""

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import shoal
from shoal._runtime.cpu import queue
from tests.cases import lengths as conversions, padding
from tests.support.assertions import assert_rejected
from tests.support.checks import assert_same, refused
from tests.support.streams import SideStream

# Each takes four rows and the offsets of three segments.
WITH_OFFSETS = {
    "to_padded": lambda x, offsets: shoal.to_padded(x, offsets=offsets, max_length=2),
    "longest": lambda x, offsets: shoal.to_padded(x, offsets=offsets),
    "from_padded": lambda x, offsets: shoal.from_padded(x[:3], offsets=offsets, num_rows=4),
    "segment_count": lambda x, offsets: shoal.segment_count(x, offsets=offsets),
    "segment_last": lambda x, offsets: shoal.segment_last(x, offsets=offsets),
    "offsets_to_lengths": lambda x, offsets: shoal.offsets_to_lengths(offsets),
    "offsets_to_ids": lambda x, offsets: shoal.offsets_to_ids(offsets, 4),
}
# The size that each must read, and a call on three rows and three integers.
OMITTED = {
    "to_padded": ("max_length", lambda x, ids: shoal.to_padded(x, offsets=ids)),
    "from_padded": ("num_rows", lambda x, ids: shoal.from_padded(x[:2], offsets=ids)),
    "offsets_to_ids": ("num_rows", lambda x, ids: shoal.offsets_to_ids(ids)),
    "lengths_to_ids": ("num_rows", lambda x, ids: shoal.lengths_to_ids(ids)),
    "ids_to_offsets": ("num_segments", lambda x, ids: shoal.ids_to_offsets(ids)),
}


@pytest.mark.parametrize("name", WITH_OFFSETS)
def test_offsets_that_decrease_are_rejected(backend, name):
    def call(backend):
        data = backend.array(np.ones((4, 1), "float32"))
        return WITH_OFFSETS[name](data, backend.array([0, 3, 1, 4]))

    assert_rejected(backend, call, "offsets must not decrease")


@pytest.mark.parametrize("name", ["from_padded", "offsets_to_ids"])
def test_an_omitted_size_does_not_hide_a_final_decrease(backend, name):
    def call(backend):
        data = backend.array(np.ones((3, 1), "float32"))
        return OMITTED[name][1](data, backend.array([0, 5, 3]))

    assert_rejected(backend, call, "offsets must not decrease")


def test_the_mask_is_not_taken_for_a_segment():
    data, ids = np.float32([5, 9, 2, 7]), np.array([0, 1, 0, 1])
    with refused(shoal.UnsupportedError, "from_padded", "both results of to_padded"):
        shoal.from_padded(shoal.to_padded(data, ids), ids)


@pytest.mark.parametrize(
    ("lengths", "words"),
    [
        ([2, -1, 3], "lengths must not be negative"),
        ([2**61, 2**61], "sum"),
        ([2**61] * 8 + [1], "sum"),  # This wraps all the way, to 1.
    ],
)
def test_lengths_that_make_no_offsets_are_rejected(backend, lengths, words):
    assert_rejected(backend, lambda each: shoal.lengths_to_offsets(each.array(lengths)), words)


@pytest.mark.backends("cpu")
@pytest.mark.frameworks("jax")
def test_32_bit_results_never_wrap(backend):
    with backend.library.enable_x64(False):
        lengths = backend.array([2**30, 2**30 - 1, 1], "int32")
        assert_same(
            np.array(shoal.lengths_to_offsets(lengths[:2])), np.int32([0, 2**30, 2**31 - 1])
        )
        with refused(shoal.InvalidProblemError, "lengths_to_offsets", "int32"):
            shoal.lengths_to_offsets(lengths)
        offsets = backend.array([0, 2**32 - 1], "uint32")
        assert shoal.offsets_to_lengths(offsets).tolist() == [2**32 - 1]


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.frameworks("torch", "jax")
@pytest.mark.parametrize("name", OMITTED)
def test_an_omitted_size_is_named_under_tracing(backend, name):
    (size, call), arrays = OMITTED[name], (backend.array(np.ones((3, 1))), backend.array([0, 1, 3]))
    trace = backend.library.jit if backend.framework == "jax" else make_fx
    with refused(shoal.InvalidProblemError, name, f"pass {size}"):
        trace(call)(*arrays)


@pytest.mark.backends("cuda")
@pytest.mark.frameworks
@pytest.mark.parametrize("name", OMITTED)
def test_an_omitted_size_is_named_under_capture(backend, name):
    (size, call), arrays = OMITTED[name], (backend.array(np.ones((3, 1))), backend.array([0, 1, 3]))
    call(*arrays)

    def work():
        with refused(shoal.InvalidProblemError, name, f"pass {size}"):
            call(*arrays)
        return arrays[0] + 1  # A graph must not be empty.

    SideStream(backend).capture(work)


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("from_padded", {"padded": [[1.0]], "segment_ids": [0, 1]}, "segment_ids[1] is 1"),
        ("from_padded", {"padded": [[1.0]], "offsets": [0, 2], "num_rows": 1}, "offsets[1] is 2"),
        ("segment_first", {"data": [1.0], "segment_ids": [-1]}, "segment_ids[0] is -1"),
        ("offsets_to_lengths", {"offsets": [-1, 2]}, "offsets[0] is -1"),
        ("offsets_to_ids", {"offsets": [0, 2], "num_rows": 1}, "offsets[1] is 2"),
        ("lengths_to_offsets", {"lengths": [1, -2]}, "lengths[1] is -2"),
        ("lengths_to_ids", {"lengths": [1, 2], "num_rows": 2}, "sum 3"),
        ("ids_to_offsets", {"segment_ids": [0, 2], "num_segments": 2}, "segment_ids[1] is 2"),
    ],
)
def test_check_indices(backend, name, arguments, words):
    given = {key: backend.array(x) if type(x) is list else x for key, x in arguments.items()}
    with shoal.options(check_indices=True), refused(shoal.InvalidProblemError, name, words):
        getattr(shoal, name)(**given)


def test_groups_must_have_the_segments_of_the_padded_array(backend):
    groups = shoal.group(backend.array([0, 1]), 3)
    with refused(shoal.InvalidProblemError, "from_padded", "3 segments", "padded has 2"):
        shoal.from_padded(backend.array(np.ones((2, 1))), groups)
    with refused(shoal.UnsupportedError, "offsets_to_ids", "Groups"):
        shoal.offsets_to_ids(groups)


@pytest.mark.backends("cpu", "cuda")
@pytest.mark.frameworks("torch", "jax")
def test_vmap_maps_the_mask_too(backend):
    batch, ids = np.arange(6, dtype="float32").reshape(2, 3), backend.array([1, 0, 1])
    pad = backend.library.vmap(lambda x: shoal.to_padded(x, ids, 2, max_length=2))
    padded, mask = pad(backend.array(batch))
    assert padded.tolist() == [[[1, 0], [0, 2]], [[4, 0], [3, 5]]]
    assert mask.tolist() == [[[True, False], [True, True]]] * 2


@pytest.mark.parametrize("seed", range(12))
def test_random_segments_survive_the_round_trip(backend, seed, retune):
    retune(queue, BYTES_PER_THREAD=64)  # Threads then begin and end inside segments.
    rng = np.random.default_rng(seed)
    lengths = np.minimum(rng.zipf(1.7, rng.integers(1, 300)) - 1, 150)
    ids = np.repeat(np.arange(len(lengths)), lengths)
    data = rng.normal(size=(len(ids), *[(), (3,), (8,)][seed % 3])).astype("float32")
    with shoal.options(threads=5):
        offsets = shoal.lengths_to_offsets(backend.array(lengths))
        assert_same(backend.numpy(offsets), conversions.lengths_to_offsets(lengths))
        assert_same(backend.numpy(shoal.offsets_to_ids(offsets)), ids)
        segments = {"offsets": offsets}
        if seed % 2:
            ids = rng.permutation(ids)
            segments = {"segment_ids": backend.array(ids), "num_segments": len(lengths)}
        results = shoal.to_padded(backend.array(data), **segments)
        expected = padding.to_padded(data, segment_ids=ids, num_segments=len(lengths))
        for result, wanted in zip(results, expected, strict=True):
            assert_same(backend.numpy(result), wanted)
        assert_same(backend.numpy(shoal.from_padded(results.padded, **segments)), data)


@pytest.mark.backends("cpu", "cuda")
def test_a_scan_of_lengths_whose_parts_have_several_tiles(backend):
    lengths = np.random.default_rng(0).integers(0, 100, 5_000_001, "int8")
    offsets = backend.numpy(shoal.lengths_to_offsets(backend.array(lengths)))
    assert_same(offsets, np.append(0, lengths.cumsum(dtype="int64")))


@pytest.mark.large
@pytest.mark.backends("cuda")
@pytest.mark.parametrize("columns", [(), (3,)])
def test_more_than_2_to_the_31_elements(backend, columns):
    count = (2**31 + 1000) // (columns[0] if columns else 1)
    data = torch.randint(1, 100, (count, *columns), dtype=torch.int8, device=backend.device)
    offsets = backend.array([0, count - 7, count])
    padded, mask = shoal.to_padded(data, offsets=offsets)
    assert torch.equal(padded[0], data[:-7])
    assert torch.equal(padded[1, :7], data[-7:])
    assert not padded[1, 7:].any()
    assert mask[0].all()
    assert mask[1, :7].all()
    assert not mask[1, 7:].any()
    assert torch.equal(shoal.from_padded(padded, offsets=offsets), data)
    assert torch.equal(shoal.segment_last(data, offsets=offsets), data[[-8, -1]])
    assert shoal.segment_count(data, offsets=offsets).reshape(2, -1)[0, 0] == count - 7
