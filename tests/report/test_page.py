"""The page in a real browser."""

import base64

import pytest

from tests.evaluation.made_runs import (
    AWKWARD_TEXTS,
    CUT_OFF,
    THOUGHT,
    answered,
    awkward_runs,
    on_every_benchmark,
    question,
)
from timehc_trl.report import Report

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    def run(right, reply):
        return [*on_every_benchmark(right), answered(question("odd one"), reply)]

    report = Report({"backbone": run(3, CUT_OFF), "timehc": run(8, THOUGHT)}, published=True)
    return report.save(tmp_path_factory.mktemp("report"))[0]


def test_plots_draw_and_tables_show_their_figures(open_page, study):
    page = open_page(study)
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) == 5 and min(widths) > 400
    assert page.locator("#in_domain tr.difference b").all_inner_texts() == ["+50.0"] * 7
    assert "on other splits" in page.locator("#in_domain").inner_text()
    for target in page.eval_on_selector_all("nav a", "links => links.map(link => link.hash)"):
        assert page.locator(target).is_visible()


def test_replies_can_be_filtered_and_read_with_their_tags(open_page, study):
    page = open_page(study)
    cards = page.locator(".card:visible")
    assert cards.count() == 200
    page.select_option("select[name=mode]", "deliberate")
    assert (cards.count(), page.locator("output").inner_text()) == (1, "1 of 200")
    cards.locator("summary").click()
    assert cards.locator(".reply").inner_text() == THOUGHT
    page.select_option("select[name=mode]", "")
    page.fill("input[name=text]", "<THINK>")
    assert sorted(cards.locator(".outcome").all_inner_texts()) == ["correct", "cut off"]


@pytest.mark.parametrize("width", [390, 1400])
def test_the_page_never_scrolls_sideways(open_page, study, width):
    page = open_page(study)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_users_text_stays_text(open_page, tmp_path):
    page = open_page(Report(awkward_runs(tmp_path)).save(tmp_path / "report")[0])
    assert page.title() == "Evaluation report"
    assert page.locator("#runs tbody th").all_inner_texts() == AWKWARD_TEXTS
    for text in AWKWARD_TEXTS:
        page.select_option("select[name=run]", text)
        page.select_option("select[name=source]", text)
        assert page.locator(".card:visible .question").all_inner_texts() == [text] * 2
    legend = base64.b64decode(page.get_attribute("#plot-tokens img", "src").partition(",")[2]).decode()
    assert ">_ünï 心 🙂<" in legend and "<script" not in legend
    assert all(page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)"))
