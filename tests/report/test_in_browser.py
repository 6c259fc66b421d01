import pytest

from nextclick.report.page import write_report
from tests.api.browser import browser, page  # noqa: F401
from tests.report.test_report import ROWS, row, totals_of


@pytest.mark.parametrize("width", [375, 800, 1280])
def test_a_large_figure_stays_on_one_line(tmp_path, page, width):  # noqa: F811
    order = row("cy", 670, type="purchase", item_id="tent", value=12_345_678.9)
    write_report(totals_of(tmp_path, [*ROWS, order]), {}, "log", tmp_path / "report.html")
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((tmp_path / "report.html").as_uri())
    figures = page.locator(".stat strong")
    assert "12,345,798.90" in figures.all_inner_texts()
    assert len(set(figures.evaluate_all("all => all.map(each => each.offsetHeight)"))) == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= width
