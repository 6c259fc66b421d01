"""A picture of each hotel, drawn as SVG. The same id always gives the same picture."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple


class Palette(NamedTuple):
    sky: str
    horizon: str
    sun: str
    far: str
    water: str
    sand: str
    leaves: str
    window: str


_PALETTES = (
    Palette("#5db4ea", "#d8f1fb", "#fff6cf", "#93b8d6", "#1c9bbd", "#f4e2b8", "#2c8560", "#3b6b8f"),
    Palette("#7ec8d9", "#fdf1d2", "#ffffff", "#9fc0c4", "#27aeb0", "#f6e7c4", "#3a8f63", "#407484"),
    Palette("#ee8f7c", "#fde0a8", "#fff3d0", "#c78b94", "#4d89a8", "#efcd9f", "#3b6657", "#7a5468"),
    Palette("#5560a8", "#f6b7a3", "#ffe9c9", "#8579ab", "#41629b", "#d9b8a0", "#2b4f55", "#ffd27a"),
    Palette("#a9c4f0", "#fde4e0", "#fffaf0", "#adb2d6", "#54a5c9", "#f3dfc6", "#45866c", "#55709b"),
)
_WALLS = ("#fffaf0", "#fbe8cd", "#f7d6c4", "#f5f0e6", "#f6dfa4", "#dcebe8", "#f2c9c0")
_ACCENTS = ("#d4613f", "#2d6f9e", "#c94f5c", "#e0993a", "#2f8577")


def picture(item_id: str, setting: str) -> str:
    random = Random(item_id)
    light = random.choice(_PALETTES)
    scene = {"city": _city, "mountain": _mountain}.get(setting, _beach)
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 400 300" preserveAspectRatio="xMidYMid slice">'
        f'<linearGradient id="sky" x2="0" y2="1"><stop stop-color="{light.sky}"/>'
        f'<stop offset=".65" stop-color="{light.horizon}"/></linearGradient>'
        f"{''.join([*_sky(random, light), *scene(random, light)])}</svg>"
    )


def _sky(random: Random, light: Palette) -> Iterator[str]:
    yield _box(0, 0, 400, 300, "url(#sky)")
    x, y = random.randint(50, 350), random.randint(55, 110)
    yield f'<circle cx="{x}" cy="{y}" r="38" fill="{light.sun}" opacity=".3"/>'
    yield f'<circle cx="{x}" cy="{y}" r="23" fill="{light.sun}"/>'
    for _ in range(3):
        x, y, width = random.randint(-20, 350), random.randint(25, 100), random.randint(50, 90)
        puffs = _box(x, y, width, 12, "#fff", 6) + _box(x + 14, y - 8, width * 0.5, 16, "#fff", 8)
        yield f'<g opacity=".55">{puffs}</g>'


def _beach(random: Random, light: Palette) -> Iterator[str]:
    side, accent = random.choice((-1, 1)), random.choice(_ACCENTS)
    yield _shape(f"M{200 - side * 210} 166q{side * 60} -50 {side * 105} -24t{side * 80} 24z", light.far)
    yield _box(0, 165, 400, 135, light.water)
    for _ in range(9):
        yield _box(random.randint(0, 380), random.randint(172, 215), random.randint(14, 40), 2, "#fff6", 1)
    for top, colour in ((222, "#fffa"), (228, light.sand)):
        yield _shape(f"M0 {top + side * 14}q110 -22 200 -14t200 {-side * 14}V300H0z", colour)
    columns, floors, centre = random.randint(4, 6), random.randint(2, 4), 200 + side * 62
    wall = random.choice(_WALLS)
    yield from _house(centre + side * 20, 250, columns - 1, floors + 1, wall, accent, light, roof=0)
    yield from _house(centre, 256, columns + 1, floors - 1, wall, accent, light, roof=random.choice((0, 16)))
    for x in (200 - side * 75, 200 - side * 125):
        yield _box(x - 1, 246, 2, 28, "#7b5b45") + _shape(f"M{x - 20} 250q20 -24 40 0z", accent)
    for x in (200 - side * 168, 200 + side * 178):
        yield from _palm(x, random.randint(95, 135), random.randint(-18, 18), light)


def _city(random: Random, light: Palette) -> Iterator[str]:
    for x in range(-10, 400, 34):
        height = random.randint(90, 150)
        yield _box(x, 260 - height, 36, height, light.far)
    x = random.choice((70, 330))
    yield _shape(f"M{x - 32} 130v-18q0 -34 30 -40l2 -22 2 22q30 6 30 40v18z", light.far)
    for centre in (20, 100, 300, 380):
        wall, accent = random.choice(_WALLS), random.choice(_ACCENTS)
        yield from _house(centre, 262, 3, random.randint(3, 5), wall, accent, light, roof=22)
    accent = random.choice(_ACCENTS)
    yield from _house(200, 262, 6, random.randint(5, 6), random.choice(_WALLS), accent, light, roof=18)
    for stripe in range(8):
        yield _box(160 + stripe * 10, 232, 10, 11, "#fff" if stripe % 2 else accent, 2)
    yield _box(0, 262, 400, 38, light.sand) + _box(0, 280, 400, 20, light.water)
    for x in (62, 122, 278, 338):
        yield _box(x - 1.5, 248, 3, 22, "#6b4f3d") + _box(x - 14, 222, 28, 32, light.leaves, 14)


def _mountain(random: Random, light: Palette) -> Iterator[str]:
    for x in random.sample((40, 150, 260, 370), 4):
        top = random.randint(45, 115)
        yield _shape(f"M{x} {top}l170 200h-340z", light.far) + _shape(f"M{x} {top}l170 200h-140z", "#0002")
        yield _shape(f"M{x} {top}l34 40 -18 -7 -12 15 -14 -14 -24 6z", "#fffffff0")
    yield _shape(f"M0 215q100 -{random.randint(20, 50)} 210 -5t190 -15V300H0z", light.leaves)
    yield _shape("M0 250q130 -26 240 -4t160 -2V300H0z", random.choice(("#8dbb72", "#f3f6fb", "#b5bf6e")))
    centre, wall = random.randint(160, 240), random.choice(("#c98f5e", "#fbf1df", "#b9764d"))
    yield from _house(
        centre, 268, random.randint(4, 6), random.randint(2, 3), wall, "#6e4434", light, roof=42
    )
    for x in (20, 52, 84, 322, 352, 384):
        foot, size = random.randint(262, 290), random.randint(17, 24)
        yield _box(x - 2, foot - 10, 4, 12, "#5c4033")
        for tier in range(3):
            half = size - tier * 4
            yield _shape(f"M{x - half} {foot - 8 - tier * 17}h{2 * half}l-{half} -32z", "#23503f")


def _house(
    centre: float, ground: float, columns: int, floors: int, wall: str, accent: str, light: Palette, roof: int
) -> Iterator[str]:
    width, height = columns * 22 + 14, floors * 23 + 14
    left, top = centre - width / 2, ground - height
    yield _box(left, top, width, height, wall) + _box(left + width - 5, top, 5, height, "#0001")
    if roof:
        yield _shape(f"M{left - 7} {top + 1}L{centre} {top - roof}L{left + width + 7} {top + 1}z", accent)
    else:
        yield _box(left - 3, top - 3, width + 6, 5, accent, 1)
    for floor in range(floors):
        for column in range(columns):
            yield _box(left + 12 + column * 22, top + 10 + floor * 23, 12, 14, light.window, 2)
    yield _box(centre - 7, ground - 19, 14, 19, accent, 2)


def _palm(x: int, height: int, lean: int, light: Palette) -> Iterator[str]:
    top = f"{x + lean - 2} {286 - height}h4"
    yield _shape(f"M{x - 4} 286Q{x - 4} 220 {top}Q{x + 3} 220 {x + 4} 286z", "#7b5b45")
    for reach, drop in ((46, 22), (44, -8), (22, -28)):
        for side in (-1, 1):
            leaf = f"q{side * reach * 0.6} {drop / 2 - 24} {side * reach} {drop}"
            back = f"q{-side * reach * 0.5} {-drop / 2 - 5} {-side * reach} {-drop}z"
            yield _shape(f"M{x + lean} {286 - height}{leaf}{back}", light.leaves)


def _box(x: float, y: float, width: float, height: float, colour: str, corner: float = 0) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" rx="{corner}" fill="{colour}"/>'


def _shape(path: str, colour: str) -> str:
    return f'<path d="{path}" fill="{colour}"/>'
