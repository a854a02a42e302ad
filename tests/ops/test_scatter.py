"""Behavior that is specific to gather and scatter."""

import numpy as np
import pytest
import torch

import shoal
from tests.cases.scatter import inputs
from tests.cases.scatter.reference import BY_OP, SCATTER_ADD
from tests.cases.segment.reference import OPS
from tests.support.backends import stored
from tests.support.checks import assert_matches, assert_same, bits, refused
from tests.support.memory import Guarded, allocating_under, poison

each_path = pytest.mark.parametrize("deterministic", [False, True])


def problem(op="add", shapes="middle", spread="wild", dtype="float32"):
    return inputs.arguments(np.random.default_rng(0), op, shapes, spread, dtype)


@each_path
@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.parametrize("shapes", ["middle", "rows"])
@pytest.mark.parametrize("op", OPS)
def test_elements_without_updates_keep_their_bits(backend, op, shapes, include_self, deterministic):
    """The elements include -0.0, a subnormal, a signalling NaN and a NaN with a payload."""
    arguments = problem(op, shapes)
    odd = np.array([0x80000000, 1, 0x7F800001, 0xFFC01234, 0xFF800000], "uint32").view("float32")
    arguments["input"] = before = np.resize(odd, arguments["input"].shape)
    index, axis = arguments["index"], arguments["axis"]
    arguments["index"] = np.broadcast_to(index[stored(index)] & -2, index.shape)
    options = {"include_self": include_self, "deterministic": deterministic}
    after = backend.numpy(BY_OP[op](**backend.arrays(arguments), **options))
    got, expected = (bits(x).swapaxes(0, axis)[1::2] for x in (after, before))
    assert_same(got, expected)


@pytest.mark.parametrize("shapes", ["middle", "rows"])
@pytest.mark.parametrize("op", ["max", "min"])
def test_first_of_two_zeros_wins(backend, op, shapes):
    arguments = problem(op, shapes, "uniform")
    rng = np.random.default_rng(0)
    for name in ("input", "updates"):
        arguments[name] = rng.choice(np.array([0.0, -0.0], "float32"), arguments[name].shape)
    result = BY_OP[op](**backend.arrays(arguments), deterministic=True)
    assert_same(bits(backend.numpy(result)), bits(arguments["input"]))


@pytest.mark.frameworks
def test_check_indices_names_the_first_bad_position(backend):
    input = backend.array(np.ones((2, 3), "float32"))
    with shoal.options(check_indices=True):
        assert shoal.gather(input, 1, [[2], [0]]).tolist() == [[1], [1]]
        with refused(shoal.InvalidProblemError, "gather", "index[1, 0] is 2", "0 to 1"):
            shoal.gather(input, 0, [[0, 1], [2, -1]])
        with refused(shoal.InvalidProblemError, "scatter_add", "index[0, 1] is -1"):
            shoal.scatter_add(input, 1, [[0, -1]], [[1, 1]], out=input)
    assert input.tolist() == [[1] * 3] * 2


@pytest.mark.frameworks
class TestOut:
    @pytest.mark.parametrize("in_place", [False, True])
    @pytest.mark.parametrize(
        ("op", "shapes"), [("add", "smaller"), ("add", "rows"), ("add", "sparse"), ("mean", "rows")]
    )
    def test_in_any_layout(self, backend, op, shapes, in_place):
        arguments = problem(op, shapes)
        expected, before = BY_OP[op].reference(**arguments), arguments["input"]
        layouts = ["", "offset", "strided", "transposed", "unaligned", "unaligned strided"]
        layouts += {"numpy": ["reversed", "byte-swapped"], "cupy": ["reversed"]}.get(
            backend.framework, []
        )
        for layout in layouts:
            out = Guarded(backend, before if in_place else poison(before.shape, "float32"), layout)
            given = backend.arrays(arguments) | ({"input": out.array} if in_place else {})
            assert BY_OP[op](**given, out=out.array) is out.array
            assert_same(out.read(), expected, BY_OP[op].ulps)
            assert in_place or backend.numpy(given["input"]).tobytes() == before.tobytes()

    def test_may_be_another_view_of_the_input(self, backend):
        input = backend.array([10, 20], "float32")
        shoal.scatter_add(input, 0, [1], [1], out=input[:])
        assert input.tolist() == [10, 21]

    @each_path
    def test_prefix_of_a_longer_buffer(self, backend, deterministic):
        buffer = backend.array([1, 2, 3, 4, 5], "float32")
        out = buffer[:3]
        shoal.scatter_add(out, 0, [3, 2, 4, -1], [10] * 4, out=out, deterministic=deterministic)
        assert buffer.tolist() == [1, 2, 13, 4, 5]

    def test_interleaved_views_do_not_overlap(self, backend):
        buffer = backend.array([[1, 10, 0], [2, 20, 0]], "float32")
        input, updates, out = buffer.T
        shoal.scatter_add(input, 0, [1, 1], updates, out=out)
        assert buffer.tolist() == [[1, 10, 1], [2, 20, 32]]
        shoal.scatter_add(input, 0, [0, 0], updates, out=input)
        assert buffer.tolist() == [[31, 10, 1], [2, 20, 32]]

    @pytest.mark.parametrize(
        ("name", "window"),
        [
            ("input", slice(1, 5)),
            ("input", slice(0, 8, 2)),
            ("updates", slice(0, 4)),
            ("updates", slice(3, 7)),
            ("index", slice(0, 4)),
            ("index", slice(3, 11, 2)),
        ],
        ids=str,
    )
    def test_overlap_is_refused(self, backend, name, window):
        buffer = backend.array(np.ones(12, "int64"))
        given = {each: backend.array([1, 1, 0, 0]) for each in ("input", "index", "updates")}
        with refused(shoal.InvalidProblemError, "scatter_add", f"out overlaps {name}"):
            shoal.scatter_add(**given | {name: buffer[window]}, axis=0, out=buffer[:4])
        assert buffer.tolist() == [1] * 12

    def test_input_that_is_also_the_updates_is_refused_only_in_place(self, backend):
        input = backend.array([1, 2], "float32")
        with refused(shoal.InvalidProblemError, "scatter_add", "out overlaps updates"):
            shoal.scatter_add(input, 0, [1, 0], input, out=input)
        assert shoal.scatter_add(input, 0, [1, 0], input).tolist() == [3, 3]

    @pytest.mark.parametrize(
        ("shape", "dtype", "layout", "error", "words"),
        [
            ((3, 11, 4), "float32", "", shoal.InvalidProblemError, ["(3, 11, 4)", "(3, 11, 5)"]),
            ((165,), "float32", "", shoal.InvalidProblemError, ["(165,)", "(3, 11, 5)"]),
            ((3, 11, 5), "float64", "", shoal.UnsupportedError, ["float64", "float32"]),
            ((3, 11, 5), "float32", "broadcast", shoal.InvalidProblemError, ["overlap itself"]),
        ],
    )
    def test_unusable_out_is_refused(self, backend, shape, dtype, layout, error, words):
        out = Guarded(backend, poison(shape, dtype), layout)
        with refused(error, "scatter_add", "out", *words):
            shoal.scatter_add(**backend.arrays(problem()), out=out.array)
        assert out.is_unchanged()

    @pytest.mark.frameworks("numpy")
    def test_read_only_out_is_refused(self, backend):
        out = Guarded(backend, poison((3, 11, 5), "float32"), "read-only")
        with refused(shoal.InvalidProblemError, "scatter_add", "out", "read-only"):
            shoal.scatter_add(**problem(), out=out.array)
        assert out.is_unchanged()

    def test_nothing_is_written_if_the_index_does_not_fit(self, backend):
        arguments, out = problem(), Guarded(backend, poison((3, 11, 5), "float32"))
        for names in (["index"], ["index", "updates"]):
            doubled = {name: np.tile(arguments[name], 2) for name in names}
            with refused(shoal.InvalidProblemError, "scatter_add", "index", "(3, 40, 10)"):
                shoal.scatter_add(**backend.arrays(arguments | doubled), out=out.array)
        assert out.is_unchanged()


@pytest.mark.frameworks("torch")
class TestTorch:
    @pytest.mark.parametrize("in_place", [False, True])
    @pytest.mark.parametrize("op", ["add", "max", "prod"])
    def test_gradients_pass_through_out(self, backend, op, in_place):
        arguments, operation = problem(op), BY_OP[op]
        given = backend.arrays(arguments)
        leaves = {name: given[name].requires_grad_() for name in operation.derivatives}
        input = leaves["input"] * 1
        out = input if in_place else torch.empty_like(input)
        operation(**given | {"input": input}, out=out)
        assert_matches(backend, out, operation, arguments)
        out.sum().backward()
        for name, leaf in leaves.items():
            expected = operation.derivatives[name].vjp(np.ones(out.shape), **arguments)
            assert_same(backend.numpy(leaf.grad), expected.astype("float32"), operation.ulps)

    def test_tangents_pass_through_out(self, backend):
        def scattered(updates):
            out = updates.new_ones(2)
            shoal.scatter_add(out, 0, [1, 1, 0], updates, out=out)
            return out

        updates = backend.array([1, 2, 4], "float32")
        results = torch.func.jvp(scattered, (updates,), (updates,))
        assert [each.tolist() for each in results] == [[5, 4], [4, 3]]

    def test_leaf_is_changed_only_without_gradients(self, backend):
        leaf = backend.array([10, 20], "float32").requires_grad_()
        with pytest.raises(RuntimeError, match="leaf"):
            shoal.scatter_add(leaf, 0, [1], [1], out=leaf)
        with torch.no_grad():
            shoal.scatter_add(leaf, 0, [0], [2], out=leaf)
        assert leaf.tolist() == [12, 20]

    def test_autograd_notices_that_out_was_saved(self, backend):
        out = backend.array([10, 20], "float32")
        loss = (out * torch.ones((), requires_grad=True, device=out.device)).sum()
        shoal.scatter_add(out, 0, [1], [1], out=out)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()

    def test_product_gradient_survives_underflow(self, backend):
        updates = backend.array([1e-30, 1e-30, 1e30], "float32").requires_grad_()
        shoal.scatter_reduce(updates.new_ones(1), 0, [0, 0, 0], updates, "prod").sum().backward()
        assert_same(backend.numpy(updates.grad), np.array([1, 1, 0], "float32"), ulps=2)

    def test_vmap_over_the_index_alone(self, backend):
        x, index = backend.array([1, 2, 4], "float32"), backend.array([[0, 1, 0], [2, 2, 5]])
        gathered = torch.vmap(lambda index: shoal.gather(x, 0, index))(index)
        assert gathered.tolist() == [[1, 2, 1], [4, 4, 0]]
        added = torch.vmap(lambda index: shoal.scatter_add(x, 0, index, x))(index)
        assert added.tolist() == [[6, 4, 4], [1, 2, 7]]

    def test_compile(self, backend):
        def total(x, index):
            out = x.new_zeros(1)
            shoal.scatter_add(out, 0, index, x, out=out)
            return shoal.gather(out, 0, index)

        torch.compiler.reset()
        x = backend.array([1, 2, 4], "float32").requires_grad_()
        result = torch.compile(total, backend="eager")(x, backend.array([0, 0, 0]))
        result.sum().backward()
        assert (result.tolist(), x.grad.tolist()) == ([7, 7, 7], [3, 3, 3])


@pytest.mark.frameworks("numpy", "cupy")
@pytest.mark.parametrize("shapes", ["rows", "columns"])
def test_every_operand_reversed(backend, shapes):
    arguments = problem("add", shapes)
    names = ("input", "index", "updates")
    given = {name: Guarded(backend, arguments[name], "reversed").array for name in names}
    assert_matches(backend, shoal.scatter_add(**arguments | given), SCATTER_ADD, arguments)


@pytest.mark.large
@pytest.mark.backends("cuda")
class TestLarge:
    @each_path
    @pytest.mark.parametrize("axis", [0, 1, 2])
    def test_broadcast_index_is_not_expanded(self, backend, axis, deterministic):
        def along(size):
            return [size if at == axis else 16 for at in range(3)]

        updates = torch.ones(along(2**18), device=backend.device, requires_grad=True)
        ids = torch.arange(2**18, device=backend.device) % 1024
        index = ids.view(-1, *[1] * (2 - axis)).expand_as(updates)
        input = updates.new_zeros(along(1024))
        with allocating_under(updates.nbytes // 4):
            sums = shoal.scatter_add(input, axis, index, updates, deterministic=deterministic)
            maxima = shoal.scatter_reduce(
                input, axis, index, updates, "max", deterministic=deterministic
            )
        with allocating_under(updates.nbytes * 5 // 4):
            (gradient,) = torch.autograd.grad(sums, updates, maxima.detach())
        assert (sums == 256).all()
        assert torch.equal(gradient, updates)

    @pytest.mark.parametrize(
        ("broadcast", "deterministic"), [(False, False), (True, False), (True, True)]
    )
    def test_over_2_to_the_31_updates(self, backend, broadcast, deterministic):
        updates = torch.zeros(2**24 + 1, 128, dtype=torch.float16, device=backend.device)
        index = torch.zeros(
            len(updates), 1 if broadcast else 128, dtype=torch.int8, device=backend.device
        )
        updates[-1], index[-1] = 1, 1
        index = index.expand_as(updates)
        sums = shoal.scatter_add(updates[:2], 0, index, updates, deterministic=deterministic)
        assert sums.tolist() == [[0] * 128, [1] * 128]
        assert torch.equal(shoal.gather(sums, 0, index), updates)

    def test_over_2_to_the_31_elements(self, backend):
        out, last = torch.zeros(2**31 + 8, dtype=torch.int32, device=backend.device), 2**31 + 7
        shoal.scatter_add(out, 0, [last, 7, last, last + 1], [1, 2, 4, 8], out=out)
        assert shoal.gather(out, 0, [7, last, last + 1]).tolist() == [2, 5, 0]
        assert out.count_nonzero() == 2
