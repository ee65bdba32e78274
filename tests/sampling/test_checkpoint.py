import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import mcmcdag as md
from mcmcdag.formats.netcdf import read_netcdf
from tests.mcmc.harness import as_cache, random_scores, sample_quietly

ROOT = Path(__file__).parents[2]
# The first process saves after every segment, and hangs at a given stage so that it dies there.
DOOMED = """
import sys, time, mcmcdag as md
from mcmcdag.sampling import checkpoint, runner
runner._LOCAL_SEGMENT_SECONDS = 0.002
save = checkpoint.Checkpoint.save
def save_and_hang(self, problem, state):
    if state.stage == sys.argv[1] and 0 < state.step < state.stop:
        save(self, problem, state)
        time.sleep(600)
checkpoint.Checkpoint.save = save_and_hang
after_segment = runner.Runner._after_segment
def short_segment(self, state, seconds_left):
    self._next_save, self._steps_a_second = 0, 100_000
    return after_segment(self, state, seconds_left)
runner.Runner._after_segment = short_segment
md.sample(md.load(sys.argv[2]), checkpoint=sys.argv[3], seed=3)
"""


def assert_same_run(first, second):
    np.testing.assert_array_equal(first.draws.choices, second.draws.choices)
    for field in ("jumps", "accepted", "ladder", "swap_rates", "warmup_scores"):
        np.testing.assert_array_equal(getattr(first.run, field), getattr(second.run, field))
    assert first.verdict == second.verdict


@pytest.mark.parametrize("stage", ["cooling", "tuning", "sampling"])
def test_a_killed_run_resumes_to_the_same_draws(cache, tmp_path, stage):
    cache.save(tmp_path / "cache.nc")
    path = tmp_path / "run.nc"
    command = [sys.executable, "-c", DOOMED, stage, tmp_path / "cache.nc", path]
    with subprocess.Popen(command, cwd=ROOT) as process:
        while not path.exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    assert read_netcdf(path).metadata["stage"] == stage
    assert_same_run(md.sample(cache, checkpoint=path, seed=3), md.sample(cache, seed=3))


def test_a_run_out_of_time_resumes_with_its_own_seed(cache, tmp_path):
    path = tmp_path / "run.nc"
    with pytest.warns(md.ConvergenceWarning, match="resume"):
        seed = md.sample(cache, checkpoint=path, max_time=0.01).settings["seed"]
    unbroken = md.sample(cache, seed=seed)
    assert_same_run(md.sample(cache, checkpoint=path), unbroken)
    assert_same_run(md.sample(cache, checkpoint=path, max_time=1e-6), unbroken)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"seed": 2}, "seed=1"), ({"chains": 3}, "chains=4"), ({"moves": {"mc3": 1}}, "moves")],
)
def test_other_settings_or_data_are_refused_and_the_file_kept(cache, tmp_path, change, cause):
    path = tmp_path / "run.nc"
    options = {"checkpoint": path, "seed": 1, "draws": 20}
    sample_quietly(cache, **options)
    before = path.read_bytes()
    with pytest.raises(md.InputError, match=cause):
        md.sample(cache, **options | change)
    with pytest.raises(md.InputError, match="other data"):
        md.sample(cache.with_prior("uniform"), **options)
    assert path.read_bytes() == before


def test_other_files_are_refused_and_kept(cache, tmp_path):
    cache.save(tmp_path / "cache.nc")
    whole = (tmp_path / "cache.nc").read_bytes()
    for content, cause in [
        (whole, "not a checkpoint"),
        (whole[:900], "truncated"),
        (b"a,b", "not a file"),
    ]:
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(md.InputError, match=cause):
            md.sample(cache, checkpoint=tmp_path / "file")
        assert (tmp_path / "file").read_bytes() == content


def test_an_unwritable_checkpoint_is_found_before_the_run(cache, tmp_path):
    with pytest.raises(md.InputError, match="Cannot write"):
        md.sample(cache, checkpoint=tmp_path / "missing" / "run.nc", burn_in=10**14)


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    path = shutil.copy(ROOT / "tests/saved/checkpoint_v1.nc", tmp_path)
    with pytest.raises(md.InputError, match="Resume it"):
        md.load(path)
    saved = read_netcdf(path).groups["run"]["graphs"].to_numpy()
    cache = as_cache({key: round(score, 2) for key, score in random_scores(7).items()})
    post = sample_quietly(cache, draws=200, thin=10, burn_in=50, checkpoint=path)
    assert 0 < saved.shape[1] < post.scores.shape[1] == 200
    np.testing.assert_allclose(post.scores[:, : saved.shape[1]], cache.scores[saved].sum(axis=2))
