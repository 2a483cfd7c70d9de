"""The pages, in a real browser."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright
from support import SAMPLE, evaluate, hopgraph
from support.raw import quick_preprocess

from hopgraph.answer import Answerer
from hopgraph.model.scoring.baselines import BASELINES
from hopgraph.model.trace import Trace
from hopgraph.report.document_graph import MOST_DRAWN
from hopgraph.report.evaluation import Extremes, evaluation_page
from hopgraph.report.graph import RIVALS

MARKUP = "</title></svg><script>document.title='run'</script><img src=x> &amp; {{ 1 + 1 }} \"bread\""
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    """A function that opens a page. Afterwards, check that it fetched nothing and has no script or image."""
    page, path, requests = browser.new_page(), tmp_path / "page.html", []
    page.on("request", lambda request: requests.append(request.url))

    def show(html):
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield show
    assert requests == [path.as_uri()]
    assert page.locator("script, img").count() == 0
    page.close()


def test_the_document_is_shaded_by_the_scores_and_relations_can_be_told_apart(
    extractive_run, opened, monkeypatch
):
    monkeypatch.setattr(Trace, "needed_path", lambda trace, end: (trace.strongest_paths([end])[end], 0.01))
    explanation = Answerer(extractive_run).explain("How to Bake Bread", (SAMPLE / "bread.txt").read_text())
    page = opened(explanation.page())
    assert page.inner_text("#answer") == explanation.prediction["answer"]
    shades = page.eval_on_selector_all(
        ".sentence", "all => all.map(e => getComputedStyle(e).backgroundColor)"
    )
    alphas = [float(shade.rstrip(")").split(",")[3]) for shade in shades]
    assert alphas == pytest.approx(explanation.run.trace.scores.tolist(), abs=0.006)
    assert page.locator("#paths li").count() == len(explanation.run.paths) * 2  # each path has two hops

    moves = [move for path in explanation.run.paths.values() for move in path]
    walked = {(move.relation, frozenset(move[1:3])) for move in moves if move.source != move.target}
    assert page.locator("#graph > svg .on-path").count() == len(walked)
    assert len(walked) < page.locator("#graph > svg path").count() <= len(moves) * (1 + RIVALS)

    names, strokes = page.locator("#graph label").all_inner_texts(), set()
    for name in map(str.strip, names):
        edges = page.locator(f"#graph > svg .{name}")
        strokes.add(edges.first.evaluate("e => getComputedStyle(e).stroke"))
        assert edges.filter(visible=True).count() > 0
        page.uncheck(f"#show-{name}")
        assert edges.filter(visible=True).count() == 0
    assert len(strokes) == len(names) > 1


def test_the_graph_is_drawn_even_where_no_path_mattered(extractive_run, opened, monkeypatch):
    monkeypatch.setattr(Trace, "needed_path", lambda trace, end: ([], 0))
    explanation = Answerer(extractive_run).explain("How to Bake Bread", (SAMPLE / "bread.txt").read_text())
    page, trace = opened(explanation.page()), explanation.run.trace
    assert page.locator("#graph").count() == 0
    for name in ("semantic", "topical", "coreference"):
        read = ((trace.relations == name) & (trace.sources < trace.targets)).sum()
        assert page.locator(f"#relation-{name} path").count() == read > 0
    assert page.locator("#relation-semantic .marked").count() == len(explanation.prediction["evidence"])


def test_an_examples_page_keeps_text_as_text_and_draws_the_labels_of_a_long_document(opened, tmp_path):
    text = " ".join([*(f"Loaf {number} rose." for number in range(60)), f"It says {MARKUP} so."])
    record = {
        "id": MARKUP,
        "question": MARKUP,
        "document": {MARKUP: text},
        "answer": MARKUP,
        "split": "train",
    }
    (tmp_path / "a.json").write_text(json.dumps([record]))
    quick_preprocess(dataset="custom", input=tmp_path / "a.json", output=tmp_path / "shards")
    hopgraph("inspect", tmp_path / "shards", "--example", MARKUP, "--page", tmp_path / "example.html")
    page = opened((tmp_path / "example.html").read_text(encoding="utf-8"))
    assert (page.title(), page.inner_text("#S61 span")) == (MARKUP, f"It says {MARKUP} so.")
    assert page.locator("#relation-semantic circle").count() == 1 + MOST_DRAWN
    assert page.locator("#relation-semantic .marked text").all_text_contents() == ["61"]
    assert "Only 48 of the 61 sentences are drawn." in page.inner_text("body")


def test_users_text_stays_text_in_an_explanation(run, opened):
    explanation = Answerer(run).explain(MARKUP, {"<img src=y>": f"Knead it.\n\n{MARKUP}"})
    page = opened(explanation.page())
    assert page.title() == page.inner_text("h1") == page.inner_text("#S2") == MARKUP
    assert page.inner_text("#document h3") == "<img src=y>"
    assert page.locator("#origins .word").count() == len(explanation.run.trace.origins) > 0


def test_a_chain_is_marked_and_drawn_with_a_few_rivals(handbook, opened):
    explanation = handbook.explain("Which team maintains the service that turns invoices into PDF files?")
    page = opened(explanation.page())
    assert page.locator(".hop mark.link").all_inner_texts() == ["Quillpress"] * 2  # once in each hop
    assert page.locator(".hop mark.answer").all_inner_texts() == [explanation.prediction["answer"]]
    assert page.locator("svg .on-chain").count() == 3  # the question and two passages
    assert 1 <= page.locator("svg .passed-over").count() <= 3


def test_users_text_stays_text_in_a_chain(handbook, opened):
    page = opened(handbook.explain(MARKUP, [{"title": MARKUP, "source": MARKUP, "text": MARKUP}]).page())
    assert page.title() == MARKUP
    assert page.text_content("#passage-1 p") == MARKUP


def test_the_report_has_the_scores_the_curves_and_the_examples(shards, run, opened, tmp_path):
    metrics, predictions = evaluate(shards, tmp_path, "--run", run)
    page = opened((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert page.locator("tr > th:first-child").all_inner_texts() == ["", "gmqs-abs-joint", *BASELINES]
    assert page.locator("td").first.inner_text() == "{:.1f} {:.1f}–{:.1f}".format(
        metrics["rouge1"], *metrics["intervals"]["rouge1"]
    )
    assert page.locator("polyline").count() == 2
    assert sorted(page.locator(".card b").all_inner_texts()) == sorted(p["question"] for p in predictions)


def test_the_report_of_a_checked_run_also_has_its_scores_as_generated(shards, run, opened, tmp_path):
    evaluate(shards, tmp_path, "--run", run, "--checked-search", "--judge", "none")
    page = opened((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert page.locator("tr > th:first-child").all_inner_texts()[1:3] == ["gmqs-abs-joint", "as generated"]


def test_the_best_and_worst_are_kept_as_text(shards, opened, tmp_path):
    metrics, _ = evaluate(shards, tmp_path, "--baseline", "lead3")
    extremes = Extremes()
    for score in (n * 7 % 20 for n in range(20)):
        extremes.add(
            score,
            {"question": str(score), "answer": MARKUP, "reference": MARKUP, "evidence": [{"text": MARKUP}]},
        )
    page = opened(evaluation_page(metrics, [], extremes))
    assert page.locator("#best b").all_inner_texts() == ["19", "18", "17", "16", "15"]
    assert page.locator("#worst b").all_inner_texts() == ["0", "1", "2", "3", "4"]
    assert MARKUP in page.inner_text("#best")
