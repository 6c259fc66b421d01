"""With many strategies and long names, every figure can still be read."""

import io

import pytest
from msgspec.structs import replace
from rich.console import Console

from nextclick.evaluation import evaluate
from nextclick.evaluation.display import print_tables, write_evaluation
from nextclick.evaluation.tables import other_tables, task_table
from nextclick.simulator import TravelSite
from tests.api.browser import browser, page  # noqa: F401

LONG_NAME = "weighted(learned:3, content, popular, similar_visitors, <b>)"


@pytest.fixture(scope="module")
def crowded():
    evaluation = evaluate(list(TravelSite().events(150)), ["learned", "popular"])
    copies = {f"similar_visitors{n}": evaluation.results["popular"] for n in range(22)}
    return replace(
        evaluation, results={**evaluation.results, **copies, LONG_NAME: evaluation.results["popular"]}
    )


@pytest.mark.parametrize("width", [50, 80])
def test_the_terminal_cuts_no_figure(crowded, width):
    print_tables(crowded, Console(file=(out := io.StringIO()), width=width), every_table=False)
    printed = out.getvalue()
    assert max(map(len, printed.splitlines())) <= width
    assert "…" not in printed
    for table in (task_table(crowded, "next"), *other_tables(crowded)):
        assert all(" ".join(cell).strip() in printed for _, cells in table.rows for cell in cells)


def test_the_page_hides_no_column_and_no_curve(crowded, page, tmp_path):  # noqa: F811
    write_evaluation(crowded, path := tmp_path / "page.html", "events.jsonl")
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(path.as_uri())
        hidden = page.evaluate(
            "[...document.querySelectorAll('html, .scroll')].map(e => e.scrollWidth - e.clientWidth)"
        )
        assert set(hidden) == {0}
    charts = page.evaluate(
        "[...document.querySelectorAll('#next + div canvas')]"
        ".map(c => Chart.getChart(c).data.datasets.map(d => d.label))"
    )
    assert max(map(len, charts)) <= 6
    assert sorted(name for chart in charts for name in chart) == sorted(crowded.results)
