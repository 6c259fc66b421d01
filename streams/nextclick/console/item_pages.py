"""Finding an item, and what the engine has learned of it."""

from starlette.responses import JSONResponse, Response

from nextclick.console.call import NotFound, PageCall, redirect
from nextclick.events.contract import Event

ROWS = 30
SHOWN = 15


async def items(call: PageCall) -> Response:
    query = call.query("q").strip()
    if not query:
        popular = await call.backend.inspect(lambda engine: engine.popular(ROWS))
        found = [item.item_id for item in popular]
    else:
        if not await call.console.index.refresh():
            call.figures.warn("The catalog is still being indexed, so only ids are found. Try again shortly.")
        found = await call.console.index.search(query, ROWS)
        if not found and await call.backend.inspect(lambda engine: bool(engine.neighbours(query))):
            return redirect("/item", id=query)
    return await call.render("items.html", query=query, item_ids=found, count=len(call.backend.catalog))


async def item(call: PageCall) -> Response:
    item_id = call.query("id")
    if not item_id:
        raise NotFound("No item was named.")
    visit = [Event("preview", "view", call.now, item_id)]
    neighbours = await call.backend.inspect(lambda engine: engine.neighbours(item_id))
    keywords = await call.backend.inspect(lambda engine: engine.keywords(item_id))
    return await call.render(
        "item.html",
        row=call.console.row_of(item_id),
        in_catalog=item_id in call.backend.catalog,
        neighbours=neighbours[:SHOWN],
        keywords=keywords[:SHOWN],
        recommended=await call.backend.inspect(lambda engine: engine.preview(visit)),
    )


async def suggestions(call: PageCall) -> Response:
    await call.console.index.refresh()
    found = await call.console.index.search(call.query("q").strip(), 10)
    return JSONResponse([{"id": item_id, "title": call.console.title_of(item_id)} for item_id in found])
