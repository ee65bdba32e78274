"""The engines, on distributions that the package does not have."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import mcmcdag as md
from mcmcdag.network.inference import choice
from mcmcdag.network.inference.question import Question
from tests.network.models import brute, student


class Curved:
    """Normal around the square of any parent. It offers only a density and a draw."""

    states = ()
    moments = term = linear_gaussian = None

    def __init__(self, node, *parents):
        self.node, self.parents = node, parents

    def mean(self, values):
        return sum(values[parent] ** 2 for parent in self.parents)

    def log_density(self, values):
        return stats.norm.logpdf(values[self.node], self.mean(values))

    def draw(self, values, uniform, generator):
        return stats.norm.ppf(uniform, self.mean(values))


def ask(distributions, target, **evidence):
    observed = {node: np.array([value]) for node, value in evidence.items()}
    question = Question((target,), 1, observed, {}, {}, samples=20_000)
    return choice.answer(lambda _: distributions, question)


def test_a_density_and_a_draw_are_enough():
    chain = [Curved("x"), Curved("y", "x")]
    forward = ask(chain, "y")
    assert abs(forward.values.item() - 1) < 4 * forward.errors.item() < 0.1
    evidence, _ = integrate.quad(lambda x: stats.norm.pdf(x) * stats.norm.pdf(2, x**2), -9, 9)
    assert np.exp(ask(chain, "x", y=2.0).log_evidence.item()) == pytest.approx(evidence, rel=0.01)


def test_a_table_weighs_beside_another_distribution():
    coin = md.CPD("coin", [0, 1], [0.7, 0.3])
    joint = np.array([0.7, 0.3]) * stats.norm.pdf(0.8, [0, 1])
    found = ask([coin, Curved("y", "coin")], "coin", y=0.8)
    assert found.values[0] == pytest.approx(joint / joint.sum())


def test_a_question_that_needs_only_tables_is_exact_in_a_mixed_network():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"L": pd.Categorical([0, 1] * 20), "pay": rng.normal(size=40)})
    pay = md.fit("[L][pay|L]", data).cpd("pay")
    mixed = md.BayesianNetwork([*student().cpds, pay])
    truth = brute(student(), ["I"], {"L": 1})
    found = mixed.query("I", {"L": 1})
    assert found.to_numpy() == pytest.approx(truth / truth.sum(), abs=1e-12) and not found.attrs
    assert mixed.query("I", {"pay": 0.5}).attrs["mcse"]
