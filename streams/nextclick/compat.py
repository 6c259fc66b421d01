"""A guard for the private parts of libraries that we override or set, whose loss nothing else would show."""

from nextclick.errors import NextclickError


def require_attributes(library: str, owner: object, *names: str) -> None:
    if missing := [name for name in names if not hasattr(owner, name)]:
        raise NextclickError(
            f"This version of {library} has no {', '.join(missing)}, which nextclick relies on. "
            "Install the version that nextclick asks for; `pip check` names it."
        )
