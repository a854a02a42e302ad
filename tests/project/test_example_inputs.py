"""The examples' file reader returns the right values, or refuses a file with its cause."""

import gzip
import io
import pickle
from pathlib import Path

import numpy as np
import pytest

from examples.input_files import read_edges, read_points

pytestmark = pytest.mark.backends("cpu")

EDGES = np.array([[0, 1], [1, 2], [7, 0]])
POINTS = np.arange(120).reshape(40, 3) + 0.5


def saved(array=None, **arrays):
    """Return the bytes of a .npy file of `array`, or of a .npz file of `arrays`."""
    file = io.BytesIO()
    if array is None:
        np.savez_compressed(file, **arrays)
    else:
        np.save(file, array)
    return file.getvalue()


@pytest.fixture
def write(monkeypatch, tmp_path):
    """Write the file that a source such as "a.npz:name" refers to, and return the source."""
    monkeypatch.chdir(tmp_path)

    def write_file(source, content):
        data = content.encode() if isinstance(content, str) else content
        Path(source.partition(":")[0]).write_bytes(data)
        return source

    return write_file


EDGE_FILES = {
    "rows.npy": saved(EDGES),
    "columns.npy": saved(EDGES.T),
    "big-endian.NPY": saved(EDGES.astype(">u2")),
    "floats.npy": saved(EDGES.astype("float32")),
    "records.npy": saved(np.rec.fromarrays(EDGES.T[::-1], names="target,source")),
    "nested.npy": saved(np.rec.fromarrays([EDGES], dtype=[("ends", "i4", 2)])),
    "one.npz": saved(edges=EDGES),
    "several.npz:edges": saved(x=POINTS, edges=EDGES.T),
    "ends.npz:row,col": saved(col=EDGES[:, 1], row=EDGES[:, 0]),
    "plain.csv": "0,1\n1,2\n7,0",
    "excel.csv": "\ufeff0;1\r\n1;2\r\n;\r\n7;0\r\n",
    "title.csv": 'Citations in 2020\n\nfrom,to\n"0", "1"\n1,2\n7,0\n',
    "gephi.csv": "Id,Source,Target,Type\n5,0,1,Directed\n6,1,2,Directed\n7,7,0,Directed\n",
    "pandas.csv": ",0,1\n0,0,1\n1,1,2\n2,7,0\n",
    "trailing.csv": "0,1,\n1,2,\n7,0,\n",
    "snap.tsv": "# Nodes: 4 Edges: 3\n# From\tTo\n0\t1\n1\t2\n7\t0\n",
    "aligned.txt": "  0   1\n  1   2  # a comment\n\n  7   0\n",
    "savetxt.txt": "0.0e+00 1.0e+00 7.0e+00\n1.0e+00 2.0e+00 0.0e+00\n",
}


@pytest.mark.parametrize("source", EDGE_FILES)
def test_reads_edges(write, source):
    edges = read_edges(write(source, EDGE_FILES[source]))
    assert edges.dtype.kind in "iu"
    assert edges.tolist() == EDGES.tolist()


def test_large_ids_in_text_keep_every_digit(write):
    assert read_edges(write("a.csv", f"{2**62 + 1},0")).tolist() == [[2**62 + 1, 0]]


def test_columns_select_the_ids_of_weighted_edges(write):
    assert read_edges(write("a.txt", "0.5 0 1\n0.5 1 2\n2 7 0"), [1, 2]).tolist() == EDGES.tolist()


BAD_EDGE_FILES = {
    "empty.npy": (b"", "not a complete NumPy file"),
    "cut.npy": (saved(EDGES)[:-1], "not a complete NumPy file"),
    "cut.npz": (saved(edges=EDGES)[:-30], "not a complete NumPy file"),
    "pickle.npy": (pickle.dumps(EDGES), "not a complete NumPy file"),
    "objects.npy": (saved(EDGES.astype(object)), "pickled objects"),
    "objects.npz": (saved(edges=EDGES.astype(object)), "pickled objects"),
    "several.npz": (saved(x=POINTS, edges=EDGES), "['x', 'edges']; select one with several.npz:"),
    "typo.npz:edge": (saved(edges=EDGES), "holds the arrays ['edges']"),
    "strings.npy": (saved(EDGES.astype(str)), "its dtype is"),
    "vector.npy": (saved(EDGES.ravel()), "its shape is [6]"),
    "no-rows.npy": (saved(EDGES[:0]), "its shape is [0, 2]"),
    "weighted.npy": (saved(POINTS), "--columns 0 1"),
    "negative.npy": (saved(EDGES - 1), "record 0 has the id -1; node ids must not be negative"),
    "fractions.npy": (saved(EDGES / 2), "the id 0.5; node ids must be whole"),
    "rounded.npy": (saved(np.float32(EDGES + 2**24)), "float32 rounds ids"),
    "empty.csv": ("", "no rows of numbers"),
    "names.csv": ("ann,bob\nbob,cy\n", "no rows of numbers"),
    "missing.csv": ("a,b\n0,1\n1,\n", "line 3 has the id nan"),
    "infinite.csv": ("0,1\n1,inf\n", "line 2 has the id inf"),
    "typo.csv": ("O,1\n1,2\n", "line 1 has 'O', which is not a number"),
    "spreadsheet.csv": ("0,1\n#N/A,2\n", "line 2 has '#N/A'"),
    "decimal-comma.csv": ("0,5;1,5\n", "line 1 has '0,5'"),
    "ragged.txt": ("0 1\n# note\n1 2 3\n", "line 1 has 2 fields, but line 3 has 3"),
    "utf-16.csv": ("0,1".encode("utf-16"), "not .npy, .npz or UTF-8"),
    "edges.txt.gz": (gzip.compress(b"0 1"), "unpack it"),
}


@pytest.mark.parametrize("source", BAD_EDGE_FILES)
def test_refuses_edges_in_one_line(write, source):
    content, cause = BAD_EDGE_FILES[source]
    with pytest.raises(SystemExit) as refusal:
        read_edges(write(source, content))
    (line,) = str(refusal.value).splitlines()
    assert source in line
    assert cause in line


@pytest.mark.parametrize(("name", "cause"), [("absent.npy", "No such file"), ("", "directory")])
def test_refuses_a_path_that_is_not_a_file(tmp_path, name, cause):
    with pytest.raises(SystemExit, match=f"cannot read .*{cause}"):
        read_edges(str(tmp_path / name))


def test_a_cloud_stored_as_3_by_n_is_transposed(write, capsys):
    points = read_points(write("a.npy", saved(POINTS.T)), "xyz")
    assert points.tolist() == POINTS.tolist()
    assert "each column of the [3, 40] table" in capsys.readouterr().err


@pytest.mark.parametrize("shape", [(3, 4), (4, 30)])
def test_an_ambiguous_shape_needs_a_layout(write, shape):
    table = POINTS.ravel()[: np.prod(shape)].reshape(shape)
    source = write("a.npy", saved(table))
    with pytest.raises(SystemExit, match="ambiguous; pass --layout"):
        read_points(source, "xyz")
    for layout, expected in ("rows", table), ("columns", table.T):
        assert read_points(source, "xyz", layout=layout).tolist() == expected[:, :3].tolist()


def test_points_that_are_not_finite_are_left_out(write, capsys):
    source = write("a.csv", "nan,0,0\n1,2,3\n4,,6\n7,8,-inf\nNA,0,0\n")
    assert read_points(source, "xyz").tolist() == [[1, 2, 3]]
    assert "left out 4 of 5 points" in capsys.readouterr().err


def test_coordinates_are_found_by_name_and_precede_the_attributes(write):
    source = write("a.csv", ",intensity,X,Y,Z\n0,9,1.5,2,3\n")
    assert read_points(source, "xyz", keep_attributes=True).tolist() == [[1.5, 2, 3, 9]]


def test_only_the_selected_columns_must_be_numbers(write):
    source = write("a.csv", "kind,mass,pt\nGT,91.2,40\nTT,88,35.5\n")
    assert read_points(source, "xy", [2, 1]).tolist() == [[40, 91.2], [35.5, 88]]
    with pytest.raises(SystemExit, match=r"line 2 has 'GT'.*--columns"):
        read_points(source, "xy")
