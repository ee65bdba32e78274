"""Looking families up, and taking caches to and from tables and files."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcmcdag as md

NAMES = ["a+b", "x:y", "年龄", "0", "# M. Work"]
CODES = np.arange(120)[:, None] ** [1, 2, 3, 4, 5] % [7, 11, 13, 17, 19] % 3
DATA = pd.DataFrame(CODES, columns=NAMES)


def constrained():
    return md.score_cache(
        DATA,
        score="bdeu",
        max_parents=2,
        ban=[("0", "a+b")],
        retain=[("a+b", "年龄")],
        tiers=[["x:y"], ["0"]],
        prior=md.EdgePrior(pd.DataFrame({"0": {"x:y": 0.9}}), strength=2),
    )


def imported(*rows):
    return md.ScoreCache.from_frame(pd.DataFrame(rows, columns=["node", "parents", "score"]))


def test_graphs_and_rows():
    cache = constrained()
    dag = md.DAG([("a+b", "年龄"), ("0", "年龄")], NAMES[::-1])
    assert cache.dag_of(cache.rows_of(dag)) == dag
    assert cache.score(dag) == pytest.approx(
        sum(cache.local_score(v, dag.parents(v)) for v in NAMES)
    )
    assert cache.local_score(0, "x:y") == cache.local_score("0", {"x:y"})
    assert json.loads(json.dumps(cache.description)) == cache.description
    assert pickle.loads(pickle.dumps(cache)).fingerprint == cache.fingerprint
    assert cache.with_prior("uniform").fingerprint != cache.fingerprint


@pytest.mark.parametrize(
    ("dag", "message"),
    [
        (md.DAG([], NAMES), r"'a\+b' -> '年龄' is retained"),
        (md.DAG([("0", "a+b")], NAMES), "is banned"),
        (md.DAG([("0", "x:y")], NAMES), "later tier"),
        (md.DAG([(name, "a+b") for name in ("x:y", "年龄", "# M. Work")], NAMES), "limit is 2"),
        (md.DAG([], NAMES[1:]), "lacks the node"),
        (md.DAG([], [*NAMES, "extra"]), "Unknown node 'extra'"),
        ("[A]", "Expected a DAG"),
    ],
)
def test_a_graph_outside_the_cache_is_told_why(dag, message):
    with pytest.raises(md.InputError, match=message):
        constrained().rows_of(dag)


@pytest.mark.parametrize("limit", [0, 1, 2, {"0": 1, "x:y": 0}])
def test_limiting_equals_scoring_again(limit):
    limited, direct = md.score_cache(DATA).limited(limit), md.score_cache(DATA, max_parents=limit)
    pd.testing.assert_frame_equal(limited.to_frame(), direct.to_frame())
    assert limited.description == direct.description


def test_a_limit_cannot_drop_a_retained_edge():
    with pytest.raises(md.InputError, match="past its limit"):
        constrained().limited(0)


@given(st.lists(st.text(min_size=1, max_size=5), min_size=2, max_size=4, unique=True))
def test_any_names_survive_tables_and_text(tmp_path_factory, names):
    cache = imported(*((v, names[:k], -k / 3) for i, v in enumerate(names) for k in range(i + 1)))
    assert cache.nodes == tuple(names)
    assert md.ScoreCache.from_frame(cache.to_frame()).fingerprint == cache.fingerprint
    cache.save(path := tmp_path_factory.mktemp("names") / "cache.jkl")
    assert md.load(path).fingerprint == cache.fingerprint


def test_a_frame_survives_csv():
    cache = md.score_cache(DATA)
    frame = pd.read_csv(io.StringIO(cache.to_frame().to_csv()))
    pd.testing.assert_frame_equal(md.ScoreCache.from_frame(frame).to_frame(), cache.to_frame())


@pytest.mark.parametrize("name", ["cache.nc", "cache.jkl"])
def test_saving_loses_nothing(tmp_path, name):
    cache = constrained()
    cache.save(tmp_path / name)
    loaded = md.load(tmp_path / name)
    assert (loaded.fingerprint, loaded.description) == (cache.fingerprint, cache.description)
    np.testing.assert_array_equal(loaded.scores, cache.scores)


def test_the_first_file_format_still_opens():
    saved, fresh = md.load(Path(__file__).parents[1] / "saved/cache_v1.nc"), constrained()
    pd.testing.assert_frame_equal(saved.to_frame(), fresh.to_frame())
    np.testing.assert_allclose(saved.log_weights, fresh.log_weights)
    assert saved.audit.rows_used == 120
    assert saved.description["intervened"] == []


def test_sparse_scores_past_64_nodes():
    cache = imported((0, None, -1), *((v, [v - 1], -2) for v in range(1, 70)), (69, "63:64", -3))
    assert cache.local_score(69, [64, 63]) == -3
    assert "only some parent sets" in cache.description["candidates"]
    with pytest.raises(md.InputError, match="do not list that set"):
        cache.local_score(5)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", "b", 0), ("b", "a", 0)], "admit no DAG"),
        ([("a", "", 0), ("b", "", -np.inf)], "admit no DAG"),
        ([("a", "", 0), ("a", (), 1)], "listed twice"),
        ([("a", "a", 0)], "its own parent"),
        ([("a", "", 0), ("b", "a:a", 0)], "a parent twice"),
        ([("a", "", np.nan)], "not a number"),
        ([("age", "", 0), ("b", "agee", 0)], "Did you mean 'age'"),
        ([], "must cover"),
    ],
)
def test_bad_frames(rows, message):
    with pytest.raises(md.InputError, match=message):
        imported(*rows)


def test_abn_layout():
    text = '"","children","a","b","mlik"\n"1",1,0,0,-5\n"2",1,0,1,-4\n"3",2,0,0,-3\n"4",2,1,0,-2\n'
    cache = md.ScoreCache.from_frame(pd.read_csv(io.StringIO(text)))
    expected = imported(("a", "", -5), ("a", "b", -4), ("b", "", -3), ("b", "a", -2))
    assert cache.fingerprint == expected.fingerprint
    assert cache.description["candidates"] is None


def test_jkl_is_plain_for_other_programs(tmp_path):
    imported(("a", "", -1.5), ("b", "", -2), ("b", "a", -0.25)).save(path := tmp_path / "a.jkl")
    assert path.read_text() == "2\n0 1\n-1.5 0\n1 2\n-2.0 0\n-0.25 1 0\n"


def test_jkl_takes_only_its_own_settings(tmp_path):
    imported(("a", "", -1.5), ("b", "", -2)).save(path := tmp_path / "a.jkl")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert md.load(path).nodes == ("a", "b")
    path.write_text("2\n0 1\n-7 0\n1 1\n-8 0\n")
    with pytest.raises(md.InputError, match=r"a\.jkl\.json.*other scores"):
        md.load(path)
    (tmp_path / "a.jkl.json").unlink()
    assert md.load(path).nodes == ("0", "1")


def test_jkl_with_names_and_comments(tmp_path):
    (path := tmp_path / "a.jkl").write_bytes(b"# by hand\r\n2\r\n\r\nb 1\r\n-1 1 a\r\na 1\r\n-2 0")
    cache = md.load(path)
    assert (cache.nodes, cache.prior, cache.local_score("b", "a")) == (("b", "a"), "uniform", -1)


@pytest.mark.parametrize(("name", "score"), [("base", -3731.5637), ("child-5000", -3724.5174)])
def test_jkl_from_blip(shared, name, score):
    cache = md.load(shared / f"formats/jkl/{name}_blip.jkl")
    assert (len(cache.nodes), cache.local_score(0, [6])) == (20, score)
    assert "pruned" in cache.description["candidates"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2\n0 1\n-1 0\n", "Line 3: the file is truncated"),
        ("1\n0 1\n-1 1 7\n", "Line 3: the parent 7"),
        ("1\n0 1\nlow 0\n", "Line 3: 'low' is not a score"),
        ("1\n0 1\n-1 2 0\n", "Line 3: expected a score"),
        ("1\n0 1\n-1 0\n-2 0\n", "Line 4: there is more"),
        ("2\n0 1\n-1 0\n0 1\n-1 0\n", "Line 4: node 0 appears twice"),
        ("a,b\n1,2\n", "Line 1"),
    ],
)
def test_bad_jkl(tmp_path, text, message):
    (path := tmp_path / "a.jkl").write_text(text)
    with pytest.raises(md.InputError, match=message):
        md.load(path)


def test_a_truncated_jkl_is_never_taken_for_whole(tmp_path):
    md.score_cache(DATA.iloc[:, :2]).save(path := tmp_path / "a.jkl")
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(md.InputError):
            md.load(path)


@given(place=st.integers(0, 10_000), byte=st.sampled_from(b'0 9\n#-"x{\xff'))
def test_a_damaged_jkl_loads_or_is_refused(tmp_path_factory, place, byte):
    constrained().save(path := tmp_path_factory.mktemp("damaged") / "a.jkl")
    content = bytearray(path.read_bytes())
    content[place % len(content)] = byte
    path.write_bytes(content)
    try:
        assert np.isfinite(md.load(path).log_weights).all()
    except md.InputError as error:
        assert str(error)
