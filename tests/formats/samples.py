"""One small network, as other programs would write it in each format."""

import itertools

import numpy as np

import mcmcdag as md

SUFFIXES = ["bif", "xmlbif", "xbn", "pgmx", "pomdpx"]

# No two axes are interchangeable, so any slip in the order of a table shows.
WET = [[[0.1, 0.9], [0.2, 0.8], [0.3, 0.7]], [[0.4, 0.6], [0.45, 0.55], [0.45, 0.55]]]
RAIN, WIND = ["no", "yes"], ["low", "mid", "high"]
GARDEN = md.BayesianNetwork(
    [
        md.CPD("rain", RAIN, [0.75, 0.25]),
        md.CPD("wind", WIND, [0.5, 0.3, 0.2]),
        md.CPD("wet", RAIN, WET, {"rain": RAIN, "wind": WIND}),
    ]
)

BIF = """network unknown {
}
variable rain {
  type discrete [ 2 ] { no, yes };
}
variable wind {
  type discrete [ 3 ] { low, mid, high };
}
variable wet {
  type discrete [ 2 ] { no, yes };
}
probability ( rain ) {
  table 0.75, 0.25;
}
probability ( wind ) {
  table 0.5, 0.3, 0.2;
}
probability ( wet | rain, wind ) {
  (yes, high) 0.45, 0.55;
  (no, mid) 0.2, 0.8;
  (yes, low) 0.4, 0.6;
  (no, low) 0.1, 0.9;
  (no, high) 0.3, 0.7;
  (yes, mid) 0.45, 0.55;
}
"""

JAVABAYES = """// A comment; with { syntax }
Free text about the network may stand here.
network "The garden" { //3 variables
  property "source; with {braces}" ;
  property url = http://example.org/a ;
}
probability ( "wet" "rain" "wind" ) { /* before its
  variables; */
  table 0.1 0.2 0.3 0.4 0.45 0.45 // the first state
        9e-1 .8 0.7 0.6 0.55 0.55 ;
}
variable "rain" { type discrete[2] { "no" "yes" }; property "position = (1, 2)" ; }
variable wind{property a;type discrete[3]{low mid high};}
variable "wet" { type discrete[2] { "no", /* dry */ "yes" }; };
probability(rain){default 0.75 0.25;}
probability ( "wind" ) { property b; table 0.5 0.3 0.2; }
And here.
"""

DEFAULT_ROW = BIF.replace("(yes, high)", "default").replace("  (yes, mid) 0.45, 0.55;\n", "")

XMLBIF = """<?xml version="1.0"?>
<!DOCTYPE BIF [
  <!ELEMENT BIF ( NETWORK )*>
  <!ATTLIST VARIABLE TYPE (nature|decision|utility) "nature">
]>
<BIF VERSION="0.3"><NETWORK><NAME>garden</NAME>
<VARIABLE TYPE="nature"><NAME> rain </NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME></VARIABLE>
<VARIABLE><NAME>wind</NAME><!-- c --><PROPERTY>position = (0, 0)</PROPERTY>
  <OUTCOME>low</OUTCOME><OUTCOME><![CDATA[mid]]></OUTCOME><OUTCOME>h&#105;gh</OUTCOME></VARIABLE>
<VARIABLE><NAME>wet</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME></VARIABLE>
<DEFINITION><FOR>wet</FOR><GIVEN>rain</GIVEN><GIVEN>wind</GIVEN>
  <TABLE>0.1 0.9 0.2 0.8 0.3 0.7 <!-- yes --> 0.4 0.6 0.45 0.55 0.45 0.55</TABLE></DEFINITION>
<DEFINITION><FOR>rain</FOR><TABLE>0.75 0.25</TABLE></DEFINITION>
<DEFINITION><FOR>wind</FOR><TABLE>0.5 0.3 0.2</TABLE></DEFINITION>
</NETWORK></BIF>
"""

XMLBIF_02 = (
    XMLBIF.replace("DEFINITION", "PROBABILITY")
    .replace("OUTCOME", "VALUE")
    .replace("0.9 0.2 0.8 0.3 0.7", "0.2 0.3 0.4 0.45 0.45")
    .replace("0.4 0.6 0.45 0.55 0.45 0.55", "0.9 0.8 0.7 0.6 0.55 0.55")
)

XBN = """<?xml version="1.0"?>
<!DOCTYPE ANALYSISNOTEBOOK SYSTEM "xbn.dtd">
<ANALYSISNOTEBOOK NAME="n" ROOT="garden"><BNMODEL NAME="garden"><VARIABLES>
<VAR NAME="rain" TYPE="discrete"><FULLNAME>Rain</FULLNAME>
  <STATENAME>no</STATENAME><STATENAME>yes</STATENAME></VAR>
<VAR NAME="wind" TYPE="">
  <STATENAME>low</STATENAME><STATENAME>mid</STATENAME><STATENAME>high</STATENAME></VAR>
<VAR NAME="wet"><STATESET><STATENAME>no</STATENAME><STATENAME>yes</STATENAME></STATESET></VAR>
</VARIABLES>
<STRUCTURE><ARC PARENT="rain" CHILD="wet"/><ARC PARENT="wind" CHILD="wet"/></STRUCTURE>
<DISTRIBUTIONS>
<DIST><PRIVATE NAME="rain"/><DPIS><DPI>0.75 0.25</DPI></DPIS></DIST>
<DIST><PRIVATE NAME="wind"/><DPIS><DPI>0.5 0.3 0.2</DPI></DPIS></DIST>
<DIST TYPE="discrete"><CONDSET><CONDELEM NAME="rain"/><CONDELEM NAME="wind"/></CONDSET>
<PRIVATE NAME="wet"/><DPIS>
  <DPI INDEXES=" 1 0 ">0.4 0.6</DPI><DPI>0.45 0.55</DPI><DPI INDEXES="0 2">0.3 0.7</DPI>
  <DPI INDEXES="0 0">0.1 0.9</DPI><DPI INDEXES="0 1">0.2 0.8</DPI>
</DPIS></DIST>
</DISTRIBUTIONS></BNMODEL></ANALYSISNOTEBOOK>
"""


def potential(names, values, kind="Table"):
    listed = "".join(f'<Variable name="{name}"/>' for name in names.split())
    body = f"<Values>{values}</Values>" if "Table" in kind else values
    return f'<Potential type="{kind}"><Variables>{listed}</Variables>{body}</Potential>'


WET_POTENTIAL = potential("wet rain wind", ".1 .9 .4 .6 .2 .8 .45 .55 .3 .7 .45 .55", "ProbTable")
PGMX = f"""<ProbModelXML formatVersion="1.0.0"><ProbNet type="BayesianNetwork"><Variables>
<Variable name="rain" type="finiteStates" role="chance">
  <States><State name="no"/><State name="yes"/></States></Variable>
<Variable name="wind"><States><State name="low"/><State name="mid"/><State name="high"/></States>
</Variable>
<Variable name="wet"><States><State name="no"/><State name="yes"/></States></Variable>
</Variables>
<Links><Link directed="true"><Variable name="rain"/><Variable name="wet"/></Link></Links>
<Potentials>
{potential("rain", "0.75 0.25")}
{potential("wind", "0.5 0.3 0.2")}
{WET_POTENTIAL}
</Potentials></ProbNet></ProbModelXML>
"""


def noisy(model):
    """Return the garden in which wind is the noisy child of rain and wet."""
    parts = potential("wind rain", "1 0 0 .2 .5 .3") + potential("wind wet", ".9 .1 0 .1 .3 .6")
    parts += potential("wind", ".7 .2 .1")
    body = f"<Model>{model}</Model><Subpotentials>{parts}</Subpotentials>"
    text = PGMX.replace(WET_POTENTIAL, potential("wet rain", "", "Uniform"))
    return text.replace(
        potential("wind", "0.5 0.3 0.2"), potential("wind rain wet", body, "ICIModel")
    )


def factor(names, parents, *entries):
    rows = "".join(
        f"<Entry><Instance>{at}</Instance><ProbTable>{numbers}</ProbTable></Entry>\n"
        for at, numbers in (entry.split(": ") for entry in entries)
    )
    return diagram(names, parents, rows, "TBL")


def diagram(names, parents, body, kind="DD"):
    return (
        f"<CondProb><Var>{names}</Var><Parent>{parents}</Parent>\n"
        f'<Parameter type="{kind}">{body}</Parameter></CondProb>\n'
    )


def branch(name, **edges):
    listed = "".join(f'<Edge val="{state}">{below}</Edge>\n' for state, below in edges.items())
    return f'<Node var="{name}">{listed}</Node>'


def process(beliefs, steps, sights):
    return f"""<pomdpx version="1.0"><Discount>0.9</Discount><Variable>
<StateVar vnamePrev="x0" vnameCurr="x1" fullyObs="true"><NumValues>3</NumValues></StateVar>
<StateVar vnamePrev="y0" vnameCurr="y1"><ValueEnum>good bad</ValueEnum></StateVar>
<ActionVar vname="act"><ValueEnum>stay go</ValueEnum></ActionVar>
<ObsVar vname="see"><NumValues>2</NumValues></ObsVar><RewardVar vname="gain"/></Variable>
<InitialStateBelief>{beliefs}</InitialStateBelief>
<StateTransitionFunction>{steps}</StateTransitionFunction>
<ObsFunction>{sights}</ObsFunction></pomdpx>
"""


POMDPX = process(
    factor("x0", "null", "-: 0.2 0.8 0") + factor("y0", "x0", "* -: uniform", "0 -: 1 0"),
    factor("x1", "act x0", "stay - -: identity", "go * s2: 1")
    + factor("y1", "y0", "- -: identity"),
    factor("see", "y1 act", "* * *: 0.5", "- stay -: 0.9 0.1 0.3 0.7"),
)

_NUMBER = "<Terminal>{}</Terminal>".format
_SHORT = '<SubDAG type="{}" var="{}" val="{}"/>'.format
_BELIEF = branch("x0", s0=branch("y0", good=_NUMBER(0.2)), s1=_NUMBER(0.4), s2=_NUMBER(0))
_MOVE = branch("act", stay=_SHORT("persistent", "x1", ""), go=_SHORT("deterministic", "x1", "s2"))
_LOOK = branch("act", stay='<SubDAG type="template" idref="t"/>', go=_SHORT("uniform", "see", ""))
_SENSOR = branch(
    "y1",
    good=branch("see", o0=_NUMBER(0.9), o1=_NUMBER(0.1)),
    bad=branch("see", o0=_NUMBER(0.3), o1=_NUMBER(0.7)),
)
_KEEP = branch("y0", **dict.fromkeys(["good", "bad"], _SHORT("persistent", "y1", "")))
DIAGRAMS = process(
    diagram("x0 y0", "null", f"<DAG>{_BELIEF}</DAG>"),
    diagram("x1", "act x0", f"<DAG>{_MOVE}</DAG>") + diagram("y1", "y0", f"<DAG>{_KEEP}</DAG>"),
    diagram(
        "see", "y1 act", f'<DAG>{_LOOK}</DAG><SubDAGTemplate id="t">{_SENSOR}</SubDAGTemplate>'
    ),
)


def assert_same(found, expected):
    assert found.nodes == expected.nodes
    for own, other in zip(found.cpds, expected.cpds, strict=True):
        # By repr, since True == 1 == 1.0.
        assert repr(own.states) == repr(other.states)
        assert own.parents == other.parents
        np.testing.assert_array_equal(own.values, other.values)


def rows(cpd):
    """Yield each assignment of a family, with its probability."""
    axes = {**cpd.parent_states, cpd.node: cpd.states}
    for states, value in zip(itertools.product(*axes.values()), cpd.values.flat, strict=True):
        yield dict(zip(axes, states, strict=True)), value
