"""Links in an archive. One that leads to a member gives that member's bytes, and none is followed out of it."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator

from beam_pipeline.sources.archives.members import Member, plain_name

LINK_KINDS = ("symbolic_link", "hard_link")
_MOST_HOPS = 40  # as on Linux


def with_links(members: Iterable[Member], links: list[Member]) -> Iterator[Member]:
    """Adds each member again under every name that links give it, and the links that lead to none."""
    symbolic = {link.name: link.note for link in links if link.kind == "symbolic_link"}
    by_target: dict[str, list[Member]] = defaultdict(list)
    for link in links:
        target = _followed(link.name if link.kind == "symbolic_link" else plain_name(link.note), symbolic)
        if target is None:
            yield Member(link.name, "broken_link")
        elif link.name.startswith(f"{target}/") or not target:
            yield Member(link.name, "link_loop")
        else:
            by_target[target].append(link)
    reached: set[str] = set()

    def renamed(member: Member, passed: frozenset[str]) -> Iterator[Member]:
        target = member.name
        while target and len(passed) < _MOST_HOPS:
            for link in by_target.get(target, ()):
                # A hard link means the file of that name which came before it.
                is_later = link.kind == "hard_link" and (passed or link.extent.offset < member.extent.offset)
                if link.name not in passed and not is_later:
                    reached.add(link.name)
                    yield (again := member._replace(name=link.name + member.name[len(target) :]))
                    yield from renamed(again, passed | {link.name})
            target = posixpath.dirname(target)

    for member in members:
        yield member
        yield from renamed(member, frozenset()) if by_target else ()
    yield from (Member(it.name, "broken_link") for same in by_target.values() for it in same if it.name not in reached)


def _followed(name: str, symbolic: dict[str, str]) -> str | None:
    """The name without any symbolic link in it. None if it leads out, or in a circle."""
    done: list[str] = []
    waiting, hops = name.split("/")[::-1], 0
    while waiting:
        if (part := waiting.pop()) == "..":
            if not done:
                return None
            done.pop()
        elif (target := symbolic.get("/".join([*done, part]))) is not None:
            if target.startswith("/") or (hops := hops + 1) > _MOST_HOPS:
                return None
            waiting += target.split("/")[::-1]
        elif part not in ("", "."):
            done.append(part)
    return "/".join(done)
