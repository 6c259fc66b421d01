"""`nextclick demo`."""

from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    visitors: Annotated[int, typer.Option(min=100, max=100_000, help="How many to simulate.")] = 3000,
) -> None:
    """Learn from a simulated travel site, with no server, then show one visit's lists and the hit rate."""
    import itertools

    from rich.console import Console

    from nextclick.engine.engine import Engine
    from nextclick.evaluation import evaluate
    from nextclick.simulator import TravelSite

    console = Console(highlight=False, markup=False, soft_wrap=True)
    site, engine = TravelSite(), Engine()
    catalog, events = site.catalog(), list(site.events(visitors))
    titles = {row.item_id: row.title for row in catalog}
    with console.status("Learning. The first run also compiles the models."):
        engine.update_catalog(catalog)
        engine.process(events)
        results = evaluate(events, ["learned", "popular"], catalog=catalog).results
    console.print(f"Learned from {len(events):,} simulated events on {len(catalog)} hotels. A new visitor:")

    assert events[-1].timestamp
    visits = (list(site.visit(site.visitor(number), events[-1].timestamp)) for number in itertools.count())
    wanted = ["enter", "search", "view"]
    visit = next(visit for visit in visits if [event.type for event in visit[:3]] == wanted)[:3]
    for event, answer in zip(visit, engine.process(visit).recommendations, strict=True):
        facets = ", ".join(f"{name} {values[0]}" for name, values in (event.facets or {}).items())
        subject = (
            titles.get(event.item_id or "") or event.query or facets or event.referrer or "the home page"
        )
        console.print(f"\n{event.type}  {subject}", style="bold")
        for item in answer.items:
            console.print(f"  {titles[item.item_id]:<33}{item.reason}")

    console.print("\nHow often the next hotel was among the five shown, in the last fifth of the traffic:")
    for task, label in (("next", "after a hotel"), ("search", "after a search")):
        ours, popular = (result.scores.tasks[task]["hr@5"].value for result in results.values())
        console.print(f"  {label:<15} {ours:.0%}, against {popular:.0%} for a list of popular hotels")
