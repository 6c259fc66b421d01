"""Finding an item, and what the engine has learned of it."""

from starlette.responses import JSONResponse, Response

from nextclick.console.call import NotFound, PageCall, redirect
from nextclick.console.paging import page_from, page_of, page_start
from nextclick.events.contract import Event
from nextclick.events.rules import LONGEST_LIST

ROWS = 30
SHOWN = 15


async def items(call: PageCall) -> Response:
    """With no query, the popular items come first and all others follow."""
    query, start, index = call.query("q").strip(), page_start(call, ROWS), call.console.index
    popular = [] if query else await call.backend.inspect(lambda engine: engine.popular(LONGEST_LIST))
    found = [item.item_id for item in popular]
    if len(found) <= start + ROWS:
        if not await index.refresh():
            call.figures.warn("The catalog is still being indexed, so only ids are found. Try again shortly.")
        found = list(dict.fromkeys(found + await index.search(query, start + ROWS + 1)))
    if query and not found and await index.is_known(query):
        return redirect("/item", id=query)
    page = page_from(call, found[start : start + ROWS + 1], start, ROWS)
    return await call.render("items.html", query=query, page=page, count=len(call.backend.catalog))


async def item(call: PageCall) -> Response:
    item_id = call.query("id")
    if not await call.console.index.is_known(item_id):
        raise NotFound("There is no such item: the catalog lacks it, and nothing has been learned of it.")
    visit = [Event("preview", "view", call.now, item_id)]
    neighbours = await call.backend.inspect(lambda engine: engine.neighbours(item_id))
    keywords = await call.backend.inspect(lambda engine: engine.keywords(item_id))
    return await call.render(
        "item.html",
        row=call.console.row_of(item_id),
        in_catalog=item_id in call.backend.catalog,
        neighbours=page_of(call, neighbours, SHOWN, "neighbours"),
        keywords=page_of(call, keywords, SHOWN, "keywords"),
        most_clicks=keywords[0].clicks if keywords else 0,
        recommended=await call.backend.inspect(lambda engine: engine.preview(visit)),
    )


async def suggestions(call: PageCall) -> Response:
    await call.console.index.refresh()
    found = await call.console.index.search(call.query("q").strip(), 10)
    return JSONResponse([{"id": item_id, "title": call.console.title_of(item_id)} for item_id in found])
