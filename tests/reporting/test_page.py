import html
import json
import math
import os
import re
import shutil
import subprocess

import pytest
from matplotlib.figure import Figure

import mcmcdag as md
from mcmcdag.datasets import asia
from mcmcdag.reporting import sampler
from mcmcdag.reporting.findings import gather_findings
from mcmcdag.reporting.page import render_page
from mcmcdag.reporting.pictures import FIGURES, Picture

pytestmark = pytest.mark.filterwarnings("ignore::mcmcdag.ConvergenceWarning")
NAMES = ["<b>", "</script>", "{{ 7*7 }}", '"&amp;年龄', "<img src=x>"]
TABLE = asia(400)[["smoke", "lung", "bronc", "dysp", "xray"]]

# Uses the page as a reader would, and leaves what it saw in the title.
PROBE = """<script>
addEventListener("load", () => {
  const table = document.getElementById("edge-table");
  table.closest("details").open = true;
  const column = (at) => [...table.tBodies[0].rows].filter((row) => row.offsetHeight)
    .map((row) => row.cells[at].textContent);
  const sorted = (at) => (table.tHead.querySelectorAll("button")[at].click(), column(at));
  const seen = {
    parents: column(0), children: column(1), byName: sorted(0),
    falling: sorted(2), rising: sorted(2), sizes: sorted(table.rows[0].cells.length - 1),
    heading: document.querySelector("h1").textContent,
    injected: document.querySelectorAll("b, img:not(figure img)").length,
    widths: [...document.images].map((image) => image.naturalWidth),
    clipped: [...document.querySelectorAll("table")].filter((each) =>
      getComputedStyle(each.parentNode).overflow != "visible"
      || each.getBoundingClientRect().right > document.documentElement.clientWidth).length,
    fetched: performance.getEntriesByType("resource").length,
  };
  const filter = document.getElementById("filter");
  filter.value = "<B>";
  filter.dispatchEvent(new Event("input"));
  seen.filtered = column(0).length;
  document.title = JSON.stringify(seen);
});
</script>"""


AWKWARD = TABLE.set_axis(NAMES, axis=1).replace("yes", "<b>yes").assign(**{"<b>id": range(400)})


@pytest.fixture(scope="module")
def awkward():
    return md.sample(md.score_cache(AWKWARD, ban=[(NAMES[1], NAMES[0])]), seed=1)


def text_of(post, exact=None, **more):
    """The page with empty pictures."""
    blanks = dict.fromkeys(FIGURES, Picture(Figure((0.1, 0.1))))
    return render_page(gather_findings(post, **more), blanks, "A title", exact)


def verdict_of(page):
    return re.search(r'<div id="verdict".*?</div>', page, re.DOTALL)[0]


def in_chromium(path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("chromium is not on the PATH")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --dump-dom"
    )
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    path.write_text(path.read_text("utf-8").replace("</body>", PROBE + "</body>"), "utf-8")
    profile = f"--user-data-dir={path.parent / 'profile'}"
    command = [browser, *flags.split(), *as_root, profile, path.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))


def test_in_a_browser_names_stay_text_and_the_table_sorts(awkward, tmp_path):
    more = {"data": AWKWARD, "stability": md.stability(awkward, AWKWARD), "effects": [NAMES[:2]]}
    md.report(awkward, tmp_path / "page.html", title="<b>Cats</title>", **more)
    seen, table = in_chromium(tmp_path / "page.html"), awkward.edge_table()
    assert (seen["parents"], seen["children"]) == (list(table["parent"]), list(table["child"]))
    assert (seen["heading"], seen["injected"], seen["fetched"]) == ("<b>Cats</title>", 0, 0)
    assert len(seen["widths"]) == len(FIGURES)
    assert seen["clipped"] == 0
    assert min(seen["widths"]) > 100
    assert seen["falling"] == [f"{value:.3f}" for value in table["probability"]]
    assert seen["rising"] == seen["falling"][::-1]
    assert seen["sizes"] == [f"{value:,.0f}" for value in sorted(table["ess"], reverse=True)]
    assert seen["byName"] == sorted(seen["parents"], key=seen["byName"].index) != seen["parents"]
    assert seen["filtered"] == (table[["parent", "child"]] == "<b>").any(axis=1).sum()


def test_the_page_refers_to_nothing_outside_and_escapes_all_text(awkward):
    page = text_of(awkward)
    assert all(link.startswith(("#", "data:")) for link in re.findall('(?:src|href)="(.*?)"', page))
    assert ("<b>" in page, page.count("</script>"), "{{ 7*7 }}" in page) == (False, 1, True)
    assert "&lt;b&gt;id</strong> was left out" in page


def test_a_loaded_run_gives_the_same_page(awkward, tmp_path):
    awkward.save(tmp_path / "run.nc")
    pages = (text_of(post) for post in (awkward, md.load(tmp_path / "run.nc")))
    fresh, loaded = (re.sub('src=".*?"', "", page) for page in pages)
    assert fresh == loaded


def test_only_a_converged_posterior_gets_the_green_verdict(awkward):
    assert "doubted" not in verdict_of(text_of(awkward))
    short = text_of(md.sample(TABLE, draws=30, thin=1, seed=1))
    assert "doubted" in verdict_of(short)
    assert "NOT converged" in verdict_of(short)
    assert short.index('id="verdict"') < short.index('id="findings"')
    assert '<tr class="doubtful">' in short
    heated = md.sample(TABLE, heating=0.8, seed=1)
    assert "doubted" in verdict_of(text_of(heated))
    assert "not the posterior" in verdict_of(text_of(heated))
    assert "Reweighted from heating 0.8" in verdict_of(text_of(heated.reweighted()))


def test_imported_scores_no_edges_and_a_single_draw():
    cache = md.ScoreCache.from_frame(md.score_cache(TABLE, max_parents=0).to_frame())
    page = text_of(md.sample(cache, draws=1, chains=1))
    assert "The scores were imported" in page
    assert "No draw has an edge" in page
    assert ">nan<" not in text_of(md.sample(TABLE, draws=2))


def test_the_comparisons_with_exact_answers():
    cache = md.score_cache(TABLE)
    post, exact = md.sample(cache, seed=1), md.exact_posterior(cache)
    check = sampler.against_optimum(post)
    scores = [score for score, _ in md.all_dags(cache)]
    assert check.score == pytest.approx(scores[0])
    mass = sum(math.exp(s - exact.log_evidence) for s in scores if s > scores[0] - 1e-6)
    assert abs(check.share - mass) < 4 * post.probability(post.scores > scores[0] - 1e-6).mcse
    rows = sampler.edge_rows(post, exact)
    assert 0 < (rows.shown["probability"] - rows.shown["exact"]).abs().max() <= rows.largest_gap
    assert f"exact edge probabilities is {rows.largest_gap:.3f}" in text_of(post, exact)


def test_a_long_table_keeps_the_likeliest_and_the_doubtful_edges(monkeypatch):
    monkeypatch.setattr(sampler, "MOST_ROWS", 2)
    post = md.sample(TABLE, draws=200, seed=1)
    rows, table = sampler.edge_rows(post, None), post.edge_table()
    shown = set(zip(rows.shown["parent"], rows.shown["child"], strict=True))
    likeliest = zip(table["parent"][:2], table["child"][:2], strict=True)
    assert shown == {*likeliest, *post.verdict.doubtful}
    assert rows.hidden == len(table) - len(shown) > 0
    assert f"Not listed: {rows.hidden} more edges" in text_of(post)


def test_the_findings_come_first_with_the_figures_of_the_library():
    post = md.sample(TABLE, seed=1)
    network, stability = md.fit(post, TABLE, draws=100), md.stability(post, TABLE, halves=4)
    page = text_of(
        post, data=TABLE, network=network, stability=stability, effects=[("bronc", "dysp")]
    )
    sections = ["findings", "links", "effects", "variables", "fit", "sampling", "methods"]
    assert re.findall('<h2 id="(.*?)"', page) == sections
    assert page.index('id="sampling"') < page.index('id="verdict"')
    link = stability.table.iloc[0]
    size = network.coefficients().set_index(["parent", "child"]).at[(link.a, link.b), "size"]
    first_row = re.search('id="link-table".*?<tbody>(.*?)</tr>', page, re.DOTALL)[1]
    for shown in (
        f"+{size:#.3g}",
        "&gt;0.99",
        '"firm">firm',
        f'"{min(link.link_halves, link.link_models)}"',
    ):
        assert shown in first_row
    assert f">{network.effect('bronc', 'dysp').value:#.3g}<" in page
    assert f"yes\xa0({TABLE['smoke'].eq('yes').mean():.0%})" in page
    assert "Stability was not checked" not in page


def test_without_the_checks_nothing_is_called_firm(awkward):
    page = text_of(awkward).partition("</style>")[2]
    assert "Stability was not checked" in page
    assert "firm" not in page.lower()
    with pytest.raises(md.InputError, match="needs data"):
        text_of(awkward, effects=[NAMES[:2]])


def test_bad_arguments(awkward, tmp_path):
    with pytest.raises(md.InputError, match="result of sample"):
        md.report(TABLE, tmp_path / "page.html")
    with pytest.raises(md.InputError, match="Cannot write"):
        md.report(awkward, tmp_path / "absent" / "page.html")
    assert not list(tmp_path.iterdir())
