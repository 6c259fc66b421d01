import json
import re

from nextclick.pages import STATIC, Chart, Series, environment


def test_text_in_a_chart_cannot_end_its_script():
    label = "</script><b>'&"
    page = environment("nextclick.pages").from_string(
        '{% from "parts.html" import chart %}{{ chart(data, "") }}'
    )
    html = page.render(data=Chart("bars", [label], [Series("clicks", [1])]))
    assert json.loads(re.search(r'json">(.*?)</script>', html)[1])["labels"] == [label]
    assert "<b>" not in html


def test_a_served_page_links_to_files_that_exist():
    html = environment("nextclick.pages", "/static").get_template("base.html").render()
    names = re.findall(r'"/static/(.*?)"', html)
    assert len(names) == 3
    assert all((STATIC / name).is_file() for name in names)
