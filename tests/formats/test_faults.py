import random
import re

import pytest

import mcmcdag as md
from tests.formats import samples
from tests.formats.samples import BIF, DIAGRAMS, PGMX, POMDPX, SUFFIXES, XBN, XMLBIF, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*two-slice")

RAIN_TABLE = "probability ( rain ) {\n  table 0.75, 0.25;\n}\n"
# fmt: off
FAULTS = [
    (BIF, "(no, mid)", "(no, gale)", "Line 20: 'wind' has no state 'gale'"),
    (BIF, "(no, mid)", "(no, low)", "Line 22: the row 'no, low' of 'wet' is given twice"),
    (BIF, "(no, mid) 0.2, 0.8;", "", "Line 18: .* lacks the row for rain = no, wind = mid"),
    (BIF, "0.2, 0.8", "0.2", "Line 20: expected 2 probabilities, but found 1"),
    (BIF, "0.2, 0.8", "nan, 0.8", "Line 20: 'nan' is not a probability"),
    (BIF, "0.2, 0.8", "-0.2, 1.2", "Line 20: '-0.2' is not a probability"),
    (BIF, "[ 3 ]", "[ 4000000000 ]", "Line 7: expected 4000000000 states, but found 3"),
    (BIF, "low, mid", "low, low", "Line 6: 'wind' has the state 'low' twice"),
    (BIF, "variable wet", "variable rain", "Line 9: the variable 'rain' is declared twice"),
    (BIF, "rain, wind )", "rain, gust )", "Line 18: the variable 'gust' is not declared"),
    (BIF, "discrete [ 3 ] { low, mid, high }", "continuous", "Line 7: .*'type continuous'"),
    (BIF, RAIN_TABLE, "", "Line 3: 'rain' has no table"),
    (BIF, RAIN_TABLE, RAIN_TABLE * 2, "Line 15: the table of 'rain' is given twice"),
    (BIF, "( rain ) {\n  table", "( rain | wet ) {\n default", "cycle: '(rain|wet)' ->"),
    (BIF, "variable wet", "network b {}\nvariable wet", "Line 9: a second network"),
    (BIF, "network", "// mcmcdag labels {\nnetwork", "Line 1: the comment .* is damaged"),
    (XMLBIF, 'TYPE="nature"', 'TYPE="decision"', "Line 7: the 'decision' variable 'rain'"),
    (XMLBIF, "</NETWORK>", "</NETWORK><NETWORK/>", "Line 6: <BIF> needs one <NETWORK>, but has 2"),
    (XMLBIF, "<FOR>rain</FOR>", "<FOR>rain</FOR><ENTRY/>", "Line 13: the element 'ENTRY'"),
    (XMLBIF, "]>", '<!ENTITY a "b">]>', "Line 5: an entity is declared"),
    (XMLBIF, "]>", '<!ENTITY a SYSTEM "absent.txt">]>', "Line 5: an entity is declared"),
    (XMLBIF, '"1.0"', '"1.0" encoding="klingon"', "Line 1: .*encoding 'klingon'"),
    (XMLBIF, '"1.0"', '"1.0" encoding="punycode"', "Line 1: .*encoding 'punycode'"),
    (XMLBIF.replace("low", "é"), '"1.0"', '"1.0" encoding="ASCII"', "Line 9: .*encoding 'ASCII'"),
    (XMLBIF, "garden", "<a>" * 100_000, "Line 6: .*limit of 100 levels"),
    (XBN, '<DIST TYPE="discrete"', '<DIST TYPE="ci"', "Line 14: .*causally independent.*'wet'"),
    (XBN, '<PRIVATE NAME="rain"', '<SHARED NAME="rain"', "Line 12: the element 'SHARED'"),
    (XBN, 'TYPE=""', 'TYPE="continuous"', "Line 6: the 'continuous' variable 'wind'"),
    (XBN, '"0 2"', '"0 3"', "Line 16: the table of 'wet' has no row '0 3'"),
    (XBN, '"rain" CHILD="wet"', '"rain" CHILD="wind"', "Line 10: the edge 'rain' -> 'wind'"),
    (PGMX, "BayesianNetwork", "InfluenceDiagram", "Line 1: a model of type 'InfluenceDiagram'"),
    (PGMX, "finiteStates", "numeric", "Line 2: the 'numeric' variable 'rain'"),
    (PGMX, "ProbTable", "Tree/ADD", "Line 12: the 'Tree/ADD' potential of 'wet'"),
    (PGMX, '"true"', '"false"', "Line 8: an undirected link"),
    (samples.noisy("Tuning"), "", "", "Line 11: the 'Tuning' potential of 'wind'"),
    (POMDPX, '"TBL"', '"CONT"', "Line 7: the 'CONT' parameter of 'x0'"),
    (POMDPX, "stay - -", "- - -", r"Line \d+: identity needs two dashes"),
    (POMDPX, "go * s2", "go s0 s2", r"Line \d+: .*'x1' given act = 'go', x0 = 's1' sum to 0,"),
    (POMDPX, ">3<", ">99999999999<", "Line 2: 'x0' passes the limit of 1,000,000 states"),
    (POMDPX, ">3<", ">3000<", "Line 7: expected 3,000 probabilities"),
    (DIAGRAMS, '"persistent" var="x1" val=""', '"template" idref="u"', "template 'u' is not"),
]
# fmt: on


@pytest.mark.parametrize(("text", "old", "new", "message"), FAULTS, ids=[f[3] for f in FAULTS])
def test_a_fault_is_named_with_its_line(load, text, old, new, message):
    assert old in text
    with pytest.raises(md.InputError, match=rf"model\.txt\. .*{message}"):
        load(text.replace(old, new))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"a,b\n1,2\n", "starts with 'a,b'.* read_table"),
        (b"<html></html>", "the element 'html'"),
        (b"<smile/>", r"GeNIe \.xdsl"),
        (b"\x80\x04\x95" + bytes(range(256)), "not a file that mcmcdag saved"),
        (b"\x89HDF\r\n\x1a\n", "truncated or damaged"),
    ],
)
def test_a_foreign_file_is_refused(load, content, message):
    with pytest.raises(md.InputError, match=message):
        load(content)


def wide_bif(parents, states):
    names = [f"v{place}" for place in range(parents + 1)]
    kind = f"type discrete [{states}] {{{' '.join(map(str, range(states)))}}};"
    variables = "".join(f"variable {name} {{{kind}}}\n" for name in names)
    return f"{variables}probability ({' '.join(names)}) {{default 1{' 0' * (states - 1)};}}"


def test_huge_tables_in_a_few_bytes_are_refused(load):
    with pytest.raises(md.InputError, match=r"Line 21: .* 100,000,000,000,000,000,000 entries"):
        load(wide_bif(19, 10))
    with pytest.raises(md.InputError, match="70 parents; the limit is 30"):
        load(wide_bif(70, 1))


def test_endless_expansion_is_refused(load, monkeypatch):
    monkeypatch.setattr("mcmcdag.formats.pomdpx.MAX_WRITES", 200_000)
    again = '<SubDAG type="template" idref="t"/>'
    loop = f'<DAG>{again}</DAG><SubDAGTemplate id="t">{again}</SubDAGTemplate>'
    with pytest.raises(md.InputError, match="limit of 100 levels"):
        load(samples.process(samples.diagram("x0", "null", loop), "", ""))
    repeats = samples.process(samples.factor("x1", "x0", *["* *: 0"] * 30), "", "")
    with pytest.raises(md.InputError, match="limit of 200,000 steps"):
        load(repeats.replace(">3<", ">100<"))


def test_a_file_past_the_size_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr("mcmcdag.formats.interchange.MAX_BYTES", 100)
    with pytest.raises(md.InputError, match="limit of 100 bytes"):
        load(BIF)


def mutants(raw, count, seed):
    """Yield copies with bytes or whole tokens dropped, repeated or replaced."""
    generator = random.Random(seed)
    odd = [b"", b"0", b"-1", b"1e999", b"9" * 30, b"*", b"-", b'"', b"/*", b"\xff", b"\0", b"null"]
    for _ in range(count):
        pattern = generator.choice([rb"(?s).", rb"[\w.]+|\W", rb"<[^<]*|[^<\n]*\n|[^<\n]+"])
        parts = re.findall(pattern, raw)
        for _ in range(generator.randint(1, 2)):
            at = generator.randrange(len(parts))
            parts[at] = generator.choice([generator.choice(odd), generator.choice(parts), b""])
        yield b"".join(parts)


def saved(folder, suffix):
    states = ["(0, 10]", 3]
    child = md.CPD("a b", states, [[0.1, 0.9], [0.3, 0.7]], {"c": [False, True]})
    network = md.BayesianNetwork([md.CPD("c", [False, True], [0.5, 0.5]), child])
    network.save(folder / f"n.{suffix}")
    return network, (folder / f"n.{suffix}").read_bytes()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "name", [*SUFFIXES, "JAVABAYES", "XMLBIF_02", "XBN", "noisy", "POMDPX", "DIAGRAMS"]
)
def test_a_mutated_file_gives_a_network_or_says_where(load, tmp_path, name):
    if name in SUFFIXES:
        raw = saved(tmp_path, name)[1]
    else:
        raw = (samples.noisy("OR / MAX") if name == "noisy" else getattr(samples, name)).encode()
    faults = []
    for content in mutants(raw, 250, seed=0):
        try:
            assert isinstance(load(content), md.BayesianNetwork)
        except md.InputError as error:
            faults.append(str(error))
    assert 50 < len(faults) < 250
    assert [fault for fault in faults if not re.search(r"Line \d+: |cycle: ", fault)] == []


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_truncated_file_never_passes_for_a_whole_one(load, tmp_path, suffix):
    network, raw = saved(tmp_path, suffix)
    assert_same(load(raw.rstrip()), network)
    for size in range(len(raw.rstrip()) - 1, 0, -1 if suffix == "bif" else -7):
        with pytest.raises(md.InputError, match=r"Line \d+: "):
            load(raw[:size])
