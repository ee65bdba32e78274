import numpy as np
import pytest

import mcmcdag as md


@pytest.mark.parametrize("name", ["alarm", "hepar2", "andes"])
def test_queries_agree_with_pyagrum(shared, name):
    gum = pytest.importorskip("pyagrum")
    path = shared / "networks" / f"{name}.bif"
    ours, engine = md.load(path), gum.LazyPropagation(theirs := gum.loadBN(str(path)))
    rng = np.random.default_rng(0)
    for _, row in ours.simulate(4, seed=0).iterrows():
        nodes = rng.permutation(ours.nodes).tolist()
        evidence = row[nodes[:12]].to_dict()
        engine.setEvidence({v: theirs.variable(v).index(str(s)) for v, s in evidence.items()})
        marginals = ours.marginals(evidence)
        for at, node in enumerate(nodes[12:]):
            # pyAgrum reads probabilities in single precision.
            expected = pytest.approx(engine.posterior(node).toarray(), abs=1e-6)
            assert marginals[node].to_numpy() == expected
            assert at > 10 or ours.query(node, evidence).to_numpy() == expected
