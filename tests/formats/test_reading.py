import itertools

import numpy as np
import pytest

import mcmcdag as md
from tests.formats import samples
from tests.formats.samples import BIF, GARDEN, PGMX, XBN, XMLBIF, assert_same

DIALECTS = ["BIF", "JAVABAYES", "DEFAULT_ROW", "XMLBIF", "XMLBIF_02", "XBN", "PGMX"]


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_each_dialect_gives_the_same_tables(load, name, end):
    assert_same(load(getattr(samples, name).replace("\n", end)), GARDEN)


@pytest.mark.parametrize("text", [BIF, XMLBIF, "\n\n" + XBN], ids=["bif", "xmlbif", "xbn"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_usual_encodings_need_no_declaration(load, text, encoding):
    assert load(text.replace("low", "très_bas").encode(encoding)).states["wind"][0] == "très_bas"


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("ISO-8859-2", "słaby"), ("Shift_JIS", "弱い"), ("GBK", "年龄"), ("UTF-16", "年龄")],
)
def test_a_declared_encoding_is_followed(load, encoding, word):
    text = XMLBIF.replace('"1.0"', f'"1.0" encoding="{encoding}"').replace("low", word)
    assert load(text.encode(encoding)).states["wind"][0] == word


@pytest.mark.parametrize(
    "states",
    [
        ("<5", "5-12", "Asy/Patch"),
        ("not at all", "a bit", "very much"),
        ("(0, 10]", "(10, 20]", "(20, 30]"),
        ("table", "default", "property"),
        ("2", "0", "1"),
    ],
)
def test_bif_labels_need_no_quotes(load, states):
    text = BIF.replace("wind", "M. Work")
    for old, new in zip(samples.WIND, states, strict=True):
        text = text.replace(old, new)
    network = load(text)
    assert network.states["M. Work"] == states
    assert network.cpd("wet").values.tolist() == samples.WET


def test_quoted_bif_labels_may_hold_syntax(load):
    network = load(BIF.replace("low", '"a; {b}, // c)"').replace("wind", '"x | y"'))
    assert network.states["x | y"][0] == "a; {b}, // c)"


def test_rounded_rows_are_rescaled_and_wrong_ones_refused(load):
    third = load(BIF.replace("0.5, 0.3, 0.2", "0.3333, 0.3333, 0.3333")).cpd("wind").values
    assert third == pytest.approx([1 / 3] * 3, abs=1e-15)
    with pytest.raises(md.InputError, match=r"Line 18: .*'wet' given rain = 'no', .* sum to 0\.8"):
        load(BIF.replace("0.2, 0.8", "0.2, 0.6"))


def test_the_declaration_that_javabayes_writes_in_capitals(load):
    body = samples.XMLBIF_02[samples.XMLBIF_02.upper().index("<BIF") :]
    found, expected = load('<?XML VERSION="1.0"?>\n\n' + body), load(body)
    assert found.nodes == expected.nodes
    for node in found.nodes:
        assert found.query(node).equals(expected.query(node))


@pytest.mark.parametrize(
    ("model", "combine"),
    [("OR / MAX", max), ("AND / MIN", min), ("GeneralizedMax", max), ("GeneralizedMin", min)],
)
def test_noisy_models_match_enumeration(load, model, combine):
    rain, wet = [[1, 0, 0], [0.2, 0.5, 0.3]], [[0.9, 0.1, 0], [0.1, 0.3, 0.6]]
    expected = np.zeros((2, 2, 3))
    for r, w, a, b, c in itertools.product(*map(range, [2, 2, 3, 3, 3])):
        expected[r, w, combine(a, b, c)] += rain[r][a] * wet[w][b] * [0.7, 0.2, 0.1][c]
    network = load(samples.noisy(model))
    assert network.cpd("wind").values == pytest.approx(expected)
    assert (network.cpd("wet").values == 0.5).all()


def test_evidence_in_a_file_gets_a_notice(load):
    finding = '<Evidence><EvidenceCase><Finding variable="wet"/></EvidenceCase></Evidence>'
    with pytest.warns(UserWarning, match="evidence in the file is left out"):
        assert_same(load(PGMX.replace("</ProbNet>", "</ProbNet>" + finding)), GARDEN)


@pytest.mark.parametrize("name", ["POMDPX", "DIAGRAMS"])
def test_a_process_reads_as_two_slices(load, name):
    with pytest.warns(UserWarning, match="rewards .* left out.*'act'"):
        network = load(getattr(samples, name))
    expected = {
        "x0": [0.2, 0.8, 0],
        "y0": [[1, 0], [0.5, 0.5], [0.5, 0.5]],
        "act": [0.5, 0.5],
        "x1": [np.eye(3), [[0, 0, 1]] * 3],
        "y1": np.eye(2),
        "see": [[[0.9, 0.1], [0.5, 0.5]], [[0.3, 0.7], [0.5, 0.5]]],
    }
    assert network.dag == md.DAG.from_string("[x0][y0|x0][act][x1|act:x0][y1|y0][see|y1:act]")
    assert network.states["see"] == ("o0", "o1")
    for node, values in expected.items():
        assert network.cpd(node).values == pytest.approx(np.array(values))


def test_scores_are_told_by_content(load):
    assert load("# scores\n2\n0 1\n-1.5 0\n1 2\n-2 0\n-1 1 0\n").local_score("1", ["0"]) == -1


@pytest.mark.filterwarnings("ignore:.*two-slice")
def test_every_well_formed_outside_file_loads(shared):
    paths = [*shared.glob("formats/*/*"), *shared.glob("networks/*")]
    assert len(paths) > 20
    for path in paths:
        if path.stem == "tiger_julia":
            with pytest.raises(md.InputError, match=r"Line 4: .*not well-formed"):
                md.load(path)
        else:
            assert md.load(path).nodes


ASIA = "asia tub smoke lung bronc either xray dysp"


@pytest.mark.parametrize(
    ("name", "nodes", "yes"),
    [
        ("bif/asia_written_by_pgmpy.bif", ASIA, 0),
        ("xbn/asia_written_by_pgmpy.xbn", ASIA, 0),
        (
            "bif/asia_agrum_repo.bif",
            "visit_to_Asia tuberculosis smoking lung_cancer bronchitis tuberculos_or_cancer "
            "positive_XraY dyspnoea",
            0,
        ),
        (
            "pgmx/asia_v0.2.pgmx",
            "VisitToAsia Tuberculosis Smoker LungCancer Bronchitis TuberculosisOrCancer X-ray "
            "Dyspnea",
            1,
        ),
    ],
)
def test_asia_is_the_same_in_each_format(shared, name, nodes, yes):
    expected = md.load(shared / "networks/asia.bif").query(ASIA.split()).to_numpy()
    joint = md.load(shared / "formats" / name).query(nodes.split()).to_numpy()
    assert (joint[::-1] if yes else joint) == pytest.approx(expected, abs=1e-15)
