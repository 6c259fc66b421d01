"""What all of nextclick's HTML pages share: templates, one stylesheet and charts."""

from nextclick.pages.charts import Chart, Series
from nextclick.pages.render import STATIC, environment, write_page

__all__ = ["STATIC", "Chart", "Series", "environment", "write_page"]
