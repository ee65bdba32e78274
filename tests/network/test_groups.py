"""The default fit of grouped and counted rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import mcmcdag as md


def herds(size, seed=0, rows=2000):
    rng, herd = np.random.default_rng(seed), np.arange(rows) // size

    def between(sd):
        return sd * rng.normal(size=herd[-1] + 1)[herd]

    x, feed = rng.normal(size=rows) + between(0.8), between(1)
    columns = {
        "normal": 3 + 2 * x + feed + between(1.5) + rng.normal(size=rows),
        "ill": x + between(1) + rng.logistic(size=rows) > 0,
        "grade": np.digitize(x + between(1) + rng.normal(size=rows), [-1, 0, 1]),
        "skewed": np.exp((x + between(1) + rng.normal(size=rows)) / 2),
        "count": rng.poisson(np.exp(x / 2 + between(0.5))),
        "spread": rng.poisson(np.exp(1 + x / 2 + between(0.5)) * rng.gamma(3, 1 / 3, rows)),
    }
    return pd.DataFrame({"herd": [f"H{h}" for h in herd], "x": x, "feed": feed, **columns})


def fit_on_x(data, child, **options):
    kinds = {"grade": "ordinal", "count": "poisson", "spread": "negbinomial"}
    return md.fit(f"[x][{child}|x]", data, kinds=kinds, **options)


@pytest.mark.parametrize("size", [5, 40])
def test_a_normal_node_matches_the_mixed_model_of_statsmodels(size):
    from statsmodels.formula.api import mixedlm

    data = herds(size)
    theirs = mixedlm("normal ~ x + feed", data, groups=data["herd"]).fit()
    network = md.fit("[x][feed][normal|x:feed]", data)
    cpd, pooled = network.cpd("normal"), md.fit(network.dag, data, score="mlik").cpd("normal")
    assert cpd.to_frame()["estimate"].tolist() == pytest.approx([*theirs.fe_params], abs=0.003)
    assert cpd.to_frame()["se"].tolist() == pytest.approx([*theirs.bse_fe], rel=0.02)
    assert cpd.group_sd**2 == pytest.approx(theirs.cov_re.iat[0, 0], rel=0.01)
    assert cpd.residual_sd**2 == pytest.approx(theirs.scale, rel=0.01)
    assert pooled.to_frame().at["feed", "se"] < 0.6 * theirs.bse_fe["feed"]
    spread = network.query("normal", {"x": 0, "feed": 0})["sd"]
    assert spread**2 == pytest.approx(theirs.scale + theirs.cov_re.iat[0, 0], rel=0.01)
    # A trait of the herd is seen once for each.
    expected = data["feed"].std() / np.sqrt(2000 / size)
    assert network.cpd("feed").to_frame()["se"].item() == pytest.approx(expected, rel=0.05)


def test_a_binary_node_matches_the_mixed_model_of_statsmodels():
    from statsmodels.genmod.bayes_mixed_glm import BinomialBayesMixedGLM

    data = herds(40)
    model = BinomialBayesMixedGLM.from_formula(
        "ill ~ x", {"herd": "0 + C(herd)"}, data.astype({"ill": int})
    )
    theirs = model.fit_vb(mean=np.zeros(53), sd=np.full(53, 0.5))
    network, pooled = fit_on_x(data, "ill"), fit_on_x(data, "ill", groups=None)
    cpd = network.cpd("ill")
    assert cpd.slope("x") == pytest.approx(theirs.fe_mean[1], rel=0.03)
    assert cpd.group_sd == pytest.approx(np.exp(theirs.vcp_mean[0]), rel=0.05)
    assert pooled.cpd("ill").slope("x") != pytest.approx(theirs.fe_mean[1], rel=0.1)
    intercepts = cpd.group_sd * special.ndtri((np.arange(999) + 0.5) / 999)
    expected = special.expit(cpd.coefficients[0] @ [1, 1.5] + intercepts).mean()
    assert network.query("ill", {"x": 1.5})[True] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("child", "slope", "sd"),
    [("grade", 1, 1), ("skewed", 1, 1), ("count", 0.5, 0.5), ("spread", 0.5, 0.5)],
)
def test_other_nodes_recover_their_slope_and_predict_for_a_new_herd(child, slope, sd, tmp_path):
    data, new = herds(20, rows=4000), herds(1, seed=1, rows=20_000)
    fit_on_x(data, child).save(tmp_path / "network.nc")
    network = md.load(tmp_path / "network.nc")
    found = network.cpd(child).to_frame().loc["x"]
    assert abs(found["estimate"] - slope) < 4 * found["se"] < 0.15
    # 200 herds give their sd to about 5%.
    assert network.cpd(child).group_sd == pytest.approx(sd, rel=0.2)
    simulated = network.simulate(20_000, seed=0)[child].astype(float)
    assert simulated.mean() == pytest.approx(new[child].mean(), rel=0.15)
    assert simulated.std() == pytest.approx(new[child].std(), rel=0.2)


@pytest.mark.parametrize("child", ["normal", "ill", "grade", "skewed", "count"])
def test_counts_fit_as_their_expanded_rows(child):
    data = herds(1, rows=300).drop(columns="herd")
    data["cases"] = np.random.default_rng(0).integers(1, 5, 300)
    expanded = data.loc[data.index.repeat(data["cases"])]
    counted, plain = fit_on_x(data, child, counts="cases"), fit_on_x(expanded, child, counts=None)
    frames = (network.cpd(child).to_frame() for network in (counted, plain))
    pd.testing.assert_frame_equal(*frames, rtol=1e-4, atol=1e-5)
