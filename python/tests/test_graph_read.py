"""graph.read."""

import array
import csv
import gzip
import io
import os
import pickle
import re

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same, label, public_data, run

import gogpu
from gogpu._workloads import graphs
from gogpu.graph import read

BANNER = "%%MatrixMarket matrix coordinate real general\n"
GEPHI = "Source,Target,Type,Id,Label,Weight\n1,2,Undirected,0,,3\n"


@pytest.fixture
def load(tmp_path):
    def load(data, name="edges.txt", device="cpu", **options):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return read(tmp_path / name, device=device, **options)

    return load


def named(g):
    src, dst, weights = g.edges()
    columns = [g.ids[src], g.ids[dst]] + ([] if weights is None else [weights])
    return list(zip(*(column.tolist() for column in columns), strict=True))


PLAIN = "1 20 0.5\n20 3 0\n3 1 2\n"


@pytest.mark.parametrize(
    "data",
    [
        PLAIN,
        *(PLAIN.replace(" ", separator) for separator in [",", ", ", "\t", ";", " | ", "  \t ", "\t\t"]),
        *(PLAIN.replace("\n", end) for end in ["\r\n", "\r", "\n\n", "  \n", " # why\n", " %why\n"]),
        *(PLAIN.encode(encoding) for encoding in ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]),
        gzip.compress(PLAIN.encode("utf-16"), mtime=0),
        gzip.compress(PLAIN[:9].encode(), mtime=0) + gzip.compress(PLAIN[9:].encode(), mtime=0),
        "3 1 2\n1 20 7\n% a\n\n// b\n  # c, d\n20 3 -0.0\n1 20 5e-1",
        "1\t20\t0.5\n20 3 0\n3\t1\t2\n\x1a",
        "1 -> 20 0.5\n20 -> 3 0\n3 -> 1 2",
        "1 20 0,5\n20 3 0\n3 1 2",
        "sep=;\nvon;nach;km\n1;20;0,5\n;;\n20;3;0\n3;1;2,0",
        '"1","20","0,5"\n"20","3","0"\n"3","1","2"',
        "1,20,0.5,,\n20,3,0,note,\n3,1,2,,\n",
        "1 20 0.5 1700000000\n20 3 0 1700000001\n3 1 2 1700000002",
        '"a" "b" "c"\n"1" 1 20 0.5\n"2" 20 3 0\n"3" 3 1 2',
        ",a,b,c\n0,1,20,0.5\n1,20,3,0\n2,3,1,2",
        ",Unnamed: 0,a,b,c\n0,0,1,20,0.5\n1,1,20,3,0\n2,2,3,1,2",
        ",,0\n1,20,0.5\n20,3,0\n3,1,2",
        "from to weight\n4 1 20 0.5\n5 20 3 0\n9 3 1 2",
        "index,u,v,km\n0,1,20,0.5\n1,20,3,0\n2,3,1,2",
        "country_from,cost_centre,km\n1,20,0.5\n20,3,0\n3,1,2",
        "Weight,Type,Target,Source\n0.5,x,20,1\n0,x,3,20\n2,x,1,3",
        "Roads of the county\nMade on Monday, by hand\n\nfrom,to,year,cost\n1,20,1999,0.5\n20,3,1999,0\n3,1,1999,2",
        "# weight src dst\n0.5 1 20\n0 20 3\n2 3 1",
        "src,dst,w\n1,20,0.5\n\ufeffsrc,dst,w\n20,3,0\n3,1,2",
        "1.0e+00 2.0e+01 5.0e-01\n2.0e+01 3.0e+00 0.0e+00\n3.0 1 2.0",
        "1 20 {'weight': 0.5}\n20 3 {'kind': 'a', 'weight': np.float64(0.0)}\n3 1 {'weight': 2, 'x': 1}",
    ],
    ids=lambda data: ascii(data)[:40],
)
def test_one_graph_saved_in_many_ways(load, data):
    g = load(data)
    assert (g.ids.tolist(), named(g), g.directed) == ([1, 3, 20], [(1, 20, 0.5), (3, 1, 2), (20, 3, 0)], True)


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ("a b\nb c", {}, [("a", "b"), ("b", "c")]),
        ("a b 0,5\nb c 1,5", {}, [("a", "b", 0.5), ("b", "c", 1.5)]),
        ("a b {}\nb c {'x': 1, 'y': 2}", {}, [("a", "b"), ("b", "c")]),
        ("New York,Room #5\nO'Hare,'s-Hertogenbosch", {}, [("New York", "Room #5"), ("O'Hare", "'s-Hertogenbosch")]),
        ('"Lee, A" "say ""hi""" 2', {}, [("Lee, A", 'say "hi"', 2)]),
        ("Lee, A\tKim, B\nKim, B\tX", {}, [("Kim, B", "X"), ("Lee, A", "Kim, B")]),
        ("Köln;Škoda €\n".encode("cp1252"), {}, [("Köln", "Škoda €")]),
        ("東京,大阪", {}, [("東京", "大阪")]),
        ("node1,node2\na,b", {}, [("a", "b")]),
        ("source,target\na,b\nb,c", {"header": False}, [("a", "b"), ("b", "c"), ("source", "target")]),
        ("source,target\ntarget,end", {}, [("source", "target"), ("target", "end")]),
        ("source,target,weight\nsource,target,3", {}, [("source", "target", 3)]),
        ("a,b\nstart,end", {}, [("a", "b"), ("start", "end")]),
        ("node1,node2\nnode3,node4", {}, [("node1", "node2"), ("node3", "node4")]),
        ("source,target\nsource1,target1", {}, [("source1", "target1")]),
        ('"V1","V2"\n"a","b"', {}, [("a", "b")]),
        ("V1,V2\nV3,V4", {}, [("V1", "V2"), ("V3", "V4")]),
        ("0,1,2\na,b,3\nb,c,4", {}, [("a", "b", 3), ("b", "c", 4)]),
        ("0,1,2\n5,6,0.5\n6,7,1.0", {"header": True}, [(5, 6, 0.5), (6, 7, 1)]),
        ("0,1,2\n5,6,0.5\n6,7,1.0", {"header": False}, [(0, 1, 2), (5, 6, 0.5), (6, 7, 1)]),
        ("from,to\n1,a,\n2,b,", {}, [("1", "a"), ("2", "b")]),
        ("from to\n0 1 5\n1 2 7", {}, [(0, 1, 5), (1, 2, 7)]),
        ("from,to,country\na,b,NO", {}, [("a", "b")]),
        (GEPHI, {}, [(1, 2, 3), (2, 1, 3)]),
        (GEPHI + "2,3,Directed,1,,4", {"directed": True}, [(1, 2, 3), (2, 3, 4)]),
        ("% bip\n1 1", {"columns": [0, 1]}, [(1, 1)]),
        ("1 2 1000000000", {"weighted": True}, [(1, 2, 1e9)]),
        ("who,whom\na,b", {"header": True}, [("a", "b")]),
        ("who,whom,often\na,b,3", {}, [("a", "b", 3)]),
        ("from,to,timestamp\n1,2,1700000000", {}, [(1, 2)]),
        ("from,to,kind\n1,2,friend", {}, [(1, 2)]),
        ("x,y,z,km\n9,a,b,4", {"columns": ["z", "Y", "km"]}, [("b", "a", 4)]),
        ("a knows b", {"columns": [0, 2]}, [("a", "b")]),
        ("1,2,-7\n2,1,n/a", {"weighted": False}, [(1, 2), (2, 1)]),
        ("a:b", {"separator": ":"}, [("a", "b")]),
        ("#a,#b", {"comments": ""}, [("#a", "#b")]),
        ("1;2;1,234", {"decimal": "."}, [(1, 2, 1234)]),
        ("1;2;1.234,5", {"decimal": ","}, [(1, 2, 1234.5)]),
        ('1,2,"1,234.5"', {}, [(1, 2, 1234.5)]),
        ("1;2;1.234,5", {}, [(1, 2, 1234.5)]),
        ("1.000 20.000", {}, [(1, 20)]),
        ("1E+00 2.0E+01", {}, [(1, 20)]),
        ("1;2;1,125\n2;1;0,5", {}, [(1, 2, 1.125), (2, 1, 0.5)]),
        ("007 7\n7 8", {"names": True}, [("007", "7"), ("7", "8")]),
        ("01 02\n02 10", {}, [("01", "02"), ("02", "10")]),
        (f"{-(2**63)} {2**63 - 1}\n-1 {2**53 + 1}", {}, [(-(2**63), 2**63 - 1), (-1, 2**53 + 1)]),
        (f"{2**64 - 1} 5\n5 {2**63}", {}, [(5, 2**63), (2**64 - 1, 5)]),
        (f"{2**64 - 1} -1", {}, [(str(2**64 - 1), "-1")]),
        ("% sym unweighted\n1 2", {}, [(1, 2), (2, 1)]),
        ("# Undirected graph: x\n1 2", {"directed": True}, [(1, 2)]),
        ("1 2 3\n2 1 4", {"directed": False, "duplicates": "sum"}, [(1, 2, 7), (2, 1, 7)]),
        (BANNER + "2 2 3\n1 2 5\n\n% why\n2 1 -1.5\n1 2 0\n", {}, [(1, 2, 0), (2, 1, -1.5)]),
        ("%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n2 1", {"directed": True}, [(1, 2), (2, 1)]),
    ],
)
def test_names_headers_and_options(load, data, options, expected):
    g = load(data, **options)
    assert named(g) == expected
    assert g.index(g.ids).tolist() == list(range(g.num_nodes))
    assert named(pickle.loads(pickle.dumps(g))) == expected


NAMES = st.text("ab ,;|\"'é\t", max_size=4).map(lambda text: f"x{text}y")


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.dictionaries(st.tuples(NAMES, NAMES), st.floats(0, 1e6, width=32), min_size=1), st.sampled_from(",;|\t "))
def test_what_the_csv_module_writes(tmp_path_factory, edges, separator):
    path, rows = tmp_path_factory.getbasetemp() / "written.csv", sorted((*ends, w) for ends, w in edges.items())
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([("source", "target", "weight"), *reversed(rows)])
    assert named(read(path, device="cpu")) == rows


@pytest.mark.parametrize("weight", ["", ",2"])
@pytest.mark.parametrize("shape", ["path", "ring", "star", "tree", "complete"])
def test_regular_graphs_are_not_taken_for_a_header_or_an_index(load, shape, weight):
    edges = {
        "path": [(i, i + 1) for i in range(12)],
        "ring": [(i, (i + 1) % 12) for i in range(12)],
        "star": [(0, i) for i in range(1, 12)],
        "tree": [(i, (i - 1) // 2) for i in range(1, 12)],
        "complete": [(i, j) for i in range(4) for j in range(4)],
    }[shape]
    assert [edge[:2] for edge in named(load("".join(f"{u},{v}{weight}\n" for u, v in edges)))] == edges


def test_a_long_file_is_the_graph_of_its_edges(load, device):
    edges = graphs.power_law(3000, 40_000)
    text = "".join(f"{u},{v},{w!r}\r\n" for u, v, w in zip(*(x.tolist() for x in edges[:3]), strict=True))
    g = load(text, device=device, num_nodes=3000)
    for actual, expected in zip(g.edges(), edges.graph("cpu").edges(), strict=True):
        assert_same(actual, expected)
    assert (g.device, g.num_nodes) == (label(device), 3000)
    with pytest.raises(ValueError, match="line 40001: "):
        load(text + "1,2,x", device=device)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("field", ["real", "integer"])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
def test_what_scipy_writes(load, symmetry, field, dense):
    a = np.random.default_rng(0).integers(-1, 3, (7, 7)) * (0.25 if field == "real" else 1)
    a, file = {"general": a, "symmetric": a + a.T, "skew-symmetric": a - a.T}[symmetry], io.BytesIO()
    scipy.io.mmwrite(file, a if dense else scipy.sparse.coo_array(a), field=field, symmetry=symmetry)
    g = load(file.getvalue())
    assert (g.num_edges, g.directed, g.index(7)) == (np.count_nonzero(a), symmetry != "symmetric", 6)
    assert g.to_scipy().toarray().tolist() == a.tolist()


def test_a_vertex_file_adds_isolated_vertices(load, tmp_path):
    (tmp_path / "g.v").write_text("9\n1\n5\n")
    assert load("1 9 0.5", "g.e").ids.tolist() == [1, 5, 9]
    with pytest.raises(ValueError, match=r'line 2: the vertex "4" is not in "g\.v"'):
        load("1 9\n1 4", "g.e")


WHOLE = gzip.compress(PLAIN.encode() * 50, mtime=0)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ("", {}, "holds no edges"),
        ("source,target\n# nothing", {}, "holds no edges"),
        ("1 2\n\n# c\n3\n", {}, 'line 4: expected a source and a target, got "3"'),
        ("1,2\n,3", {}, "line 2: expected a source and a target"),
        ("1 2 1\r\n2 3 abc", {}, 'line 2: expected a number for the weight, got "abc"'),
        ("1 2 abc\n2 3 1", {}, "line 1: expected a number"),
        ("New York Boston", {}, "line 1: expected a number"),
        ("1 2 1\n2 3", {}, "line 2: the weight is missing"),
        ("1 2 -1", {}, "line 1: expected a weight that is not negative, got -1; weighted=False"),
        ("1 2 1\n1 3 nan", {}, "line 2: expected a weight that is finite"),
        ("1 2 1e39", {}, "line 1: expected a weight that is finite"),
        ("1 2\n2 3 4", {}, "line 2: expected at most 2 fields"),
        ("2 2\n0 1 5\n1 0 5", {}, "line 1: the weight is missing"),
        ("c roads\np sp 2 1\na 1 2 5", {}, "line 2: this is DIMACS, not an edge list"),
        ('{"edges": [[1, 2]]}', {}, "line 1: this is JSON"),
        ("digraph {\na -> b\n}", {}, "line 1: this is DOT"),
        ("nodedef> name VARCHAR,label VARCHAR\n1,a", {}, "line 1: this is GDF"),
        ("(1, 2)\n(2, 3)", {}, "line 1: this is a list of tuples"),
        ("#a.py\n# GMT Mon Jan  5 10:00:00 2026\n0 1 2", {}, "line 2: this is NetworkX's adjacency list"),
        ("% bip unweighted\n1 1", {}, "line 1: KONECT numbers each side"),
        (";a;b\na;0;1\nb;1;0", {}, "line 1: this looks like a matrix"),
        ("0 1 0\n1 0 1\n0 1 0", {}, "line 1: this looks like a matrix"),
        ("0,1,2,3,4,5\n1,2,3,4,5,0", {}, "line 1: this looks like a matrix"),
        ("edge_id,a,b\n1,5,6\n2,6,7", {}, "line 2: the first column counts the lines"),
        ("from to\n1 5 6\n2 6 7", {}, "line 2: the first column counts the lines"),
        ("".join(f"{i},{i % 3},7\n" for i in range(9)), {}, "line 1: the first column counts the lines"),
        ("0,1,2\n5,6,0.5\n6,7,1.0", {}, 'line 1: "0,1,2" could be an edge, or the titles that pandas gives'),
        ("0,1\n" + "5,6\n" * 9, {}, 'line 1: "0,1" could be an edge, or the titles that pandas gives'),
        ("3 9\n" + "1 2\n2 3\n3 1\n" * 3, {}, 'line 1: "3 9" could be an edge, or the numbers of vertices'),
        ("2 2 9\n" + "1 2 5\n" * 9, {}, 'line 1: "2 2 9" could be an edge, or the numbers of vertices'),
        (",20,0.5\n20,3,1", {}, "line 1: expected a source and a target"),
        (",b,0.5\nb,c,1", {}, "line 1: expected a source and a target"),
        ("\t20\n20\t3", {}, "line 1: expected a source and a target"),
        ("1;20\n20;3.000", {}, "line 2: the point in the vertex 3.000 on line 2 could mark decimals or thousands"),
        ("1 2 1082040961", {}, "line 1: 1082040961 could be a time or a weight"),
        ("from,to,share\na,b,50%", {}, 'line 2: expected a number for the weight, got "50%"'),
        ("1,2\n1.23457E+11,5", {}, "line 2: the vertex 1.23457E+11 has lost digits"),
        (GEPHI + "2,3,Directed,1,,4", {}, "line 3: some edges are directed and some are not"),
        ("1,2,3\n2,3,0,5", {}, "line 2: expected at most 3 fields"),
        ("1;2;3\n2;3;1,500", {}, "line 2: the ',' in 1,500 could mark decimals or thousands"),
        ("1;2;0,5\n2;3;1.500", {}, "line 2: the '.' in 1.500 could mark"),
        ("1 2\n2 NA", {}, 'line 2: expected an integer like the other vertices, got "NA"'),
        ("1,2\n#N/A,2", {}, 'line 2: expected an integer like the other vertices, got "#N/A"'),
        ('a,b\n"c,d\n', {}, "line 2: a quote is not closed"),
        ("#go,a\na,#go", {}, 'line 2: the vertex "#go" starts like the comment on line 1'),
        ("0 1\n1 4", {"num_nodes": 4}, "line 2: expected a vertex from 0 to 3"),
        ("a b\nc d", {"max_nodes": 3}, "line 2: expected at most 3 vertices"),
        ("a,b\n1,2", {"columns": ["a", "c"]}, 'no header has a column named "c"'),
        ("1 2", {"weighted": True}, "no column of weights"),
        ("1 2", {"separator": "::"}, "one ASCII character"),
        ("1 2", {"duplicates": "mean"}, "rule for duplicates"),
        (b"PK\x03\x04\x14\x00\x00", {}, "line 1: it is not text"),
        (b"1 2\n" + b"9" * 2**21, {}, "line 2: expected a line of less than 1.00 MiB"),
        (WHOLE[:-9], {}, "gzip data is cut short"),
        (WHOLE[:-8] + b"\0" * 8, {}, "checksum"),
        (WHOLE, {"max_bytes": 100}, "100 bytes that max_bytes allows"),
        (gzip.compress((b"#" * 1023 + b"\n") * 1024, mtime=0) * 1000, {}, "more than 100 times its size"),
        ("2 2 1\n1 2 3", {"name": "a.mtx"}, "line 1: expected a first line such as"),
        (BANNER.replace("real", "complex"), {}, "line 1: the matrix is complex"),
        (BANNER.replace("matrix c", "vector c"), {}, "line 1: expected word 2 of the banner to be matrix"),
        (BANNER, {}, "line 1: expected the numbers of rows, columns and entries, but the file ends"),
        (BANNER + "2 3 0", {}, "line 2: expected a square matrix"),
        (BANNER + f"{10**12} {10**12} 1", {}, "line 2: expected at most 268435456 vertices, which max_nodes"),
        (BANNER + f"2 2 {10**15}\n1 1 1", {}, f"line 3: the file ends after 1 of its {10**15} entries"),
        (BANNER + "2 2 1\n1 1 1\n1 2 1", {}, "line 4: there are more than the 1 entries"),
        (BANNER + "2 2 1\n0 1 1", {}, 'line 3: expected a row and a column from 1 to 2, got "0"'),
        (BANNER + "2 2 1\n1 1", {}, "line 3: expected a row, a column and a value"),
        (BANNER + "2 2 0", {"header": True}, "are for edge lists"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_bad_file_s_error_gives_its_line(load, data, options, words):
    before = gogpu.memory_stats("cpu").buffers
    with pytest.raises(ValueError, match=rf"^cannot read \S+: .*{re.escape(words)}"):
        load(data, **options)
    assert gogpu.memory_stats("cpu").buffers <= before


@pytest.mark.parametrize("options", [{"names": ["from", "to"]}, {"comments": ["#"]}, {"header": 0}])
def test_options_as_pandas_and_numpy_take_them_are_refused(load, options):
    with pytest.raises(TypeError, match=f"expected {next(iter(options))} to be"):
        load(PLAIN, **options)


def test_names_are_found_in_any_column_that_lists_them(load):
    assert load(PLAIN).index(array.array("q", [20, 1])).tolist() == [2, 0]


def test_only_files_are_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, error in [
        (tmp_path / "none", FileNotFoundError),
        (tmp_path, ValueError),
        (tmp_path / "pipe", ValueError),
    ]:
        with pytest.raises(error, match=path.name):
            read(path)
    with pytest.raises(TypeError, match="expected a path"):
        read(io.StringIO("1 2"))


def test_ctrl_c_stops_a_read(tmp_path):
    (tmp_path / "endless").write_bytes(gzip.compress(b"\n" * 2**24) * 400)
    (tmp_path / "short").write_text("1 2")
    run(f"""
        import signal
        from gogpu.graph import read
        read({str(tmp_path / "short")!r}, device="cpu")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            read({str(tmp_path / "endless")!r}, max_bytes=2**40, device="cpu")
        except KeyboardInterrupt:
            assert read({str(tmp_path / "short")!r}, device="cpu").num_edges == 1
        """)


@pytest.mark.parametrize("name", ["cover", "karate", "west0067", "west0067_jumbled"])
def test_public_matrices_are_read_as_scipy_reads_them(name):
    folder = public_data("matrixmarket")
    expected = scipy.io.mmread(folder / f"{name.removesuffix('_jumbled')}.mtx").toarray().astype(np.float32)
    assert_same(read(folder / f"{name}.mtx").to_scipy().toarray(), expected)


@pytest.mark.parametrize("kind", ["directed", "undirected"])
def test_graphalytics_examples_have_their_published_neighbours(kind):
    stem = public_data("graphalytics") / "example" / f"example-{kind}"
    g = read(f"{stem}.e", directed=kind == "directed")
    rows = [list(map(int, line.split())) for line in stem.with_name(f"{stem.name}-input").read_text().splitlines()]
    assert g.ids.tolist() == [row[0] for row in rows]
    assert [edge[:2] for edge in named(g)] == [(row[0], other) for row in rows for other in row[1:]]
