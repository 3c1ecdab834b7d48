"""Snapshots of the public API: today's, and a frozen one for each release.

Each is a head and then a section for each module, under a line that begins with "## ".
"""

import ast
import re

import feedline
from support import public_api
from support.pages import ROOT
from support.public_api import COMMAND_LINE

SNAPSHOT = ROOT / "tests/api/public_api.txt"
RELEASES = sorted((ROOT / "tests/api/releases").glob("*.txt"))
THIS_RELEASE = ROOT / f"tests/api/releases/{feedline.__version__}.txt"


def read(path):
    """The head, and the text of each section by its title."""
    head, *parts = re.split(r"^## (.*)\n", path.read_text(), flags=re.M)
    return head, {title: text.strip() for title, text in zip(parts[::2], parts[1::2], strict=True)}


def write(path, sections):
    head, _ = read(path)
    path.write_text(head + "\n".join(f"## {k}\n\n{text}\n" for k, text in sections.items() if text))


def snapshot(title):
    """A line for each name, member and option."""
    if title == COMMAND_LINE:
        return "\n".join(public_api.commands())
    lines = []
    for item in public_api.items(title):
        lines.append(item.name + item.detail)
        for member in item.members:
            joint = " extends " if member.kind == "base" else "."
            lines.append(item.name + joint + member.name + member.detail)
    return "\n".join(lines)


def broken_promises(before, after):
    """The lines of a snapshot's section that a program could no longer rely on."""
    now = {line.partition("(")[0]: line for line in after.splitlines()}
    return [
        line for line in before.splitlines() if not _extends(now.get(line.partition("(")[0]), line)
    ]


def _extends(new, old):
    """Whether every call that suits `old` means the same under `new`."""
    if new is None or new == old or "(" not in old:
        return new is not None
    if "(" not in new or " = " in old:
        return " = " in old and set(_constant(old)) <= set(_constant(new))
    (old_order, old_defaults), (new_order, new_defaults) = _parsed(old), _parsed(new)
    return (
        new_order[: len(old_order)] == old_order
        and old_defaults.keys() <= new_defaults.keys()
        and all(
            old_defaults[name] in (None, default) if name in old_defaults else default is not None
            for name, default in new_defaults.items()
        )
    )


def _constant(line):
    return ast.literal_eval(line.partition(" = ")[2])


def _parsed(line):
    """The positional arguments in order, and every argument's default as text or None."""
    given = ast.parse(f"def f{line[line.index('(') :]}: ...").body[0].args
    order = [each.arg for each in given.args]
    names = order + [each.arg for each in given.kwonlyargs]
    values = [None] * (len(order) - len(given.defaults)) + given.defaults + given.kw_defaults
    defaults = {
        name: value and ast.unparse(value) for name, value in zip(names, values, strict=True)
    }
    stars = {"*": given.vararg, "**": given.kwarg}
    return order, defaults | {star: "any" for star, present in stars.items() if present}


def titles():
    return [*public_api.module_names(), COMMAND_LINE]


def broken_since_releases(title, found):
    """What any release promised of one module, or of the command line, and `found` lacks."""
    return [
        f"{title} {release.stem}: {line}"
        for release in RELEASES
        for line in broken_promises(read(release)[1].get(title, ""), found)
    ]


def released_titles():
    return sorted({title for release in RELEASES for title in read(release)[1]})


def check(title):
    """Fail unless one module, or the command line, keeps its promises and is as recorded."""
    found = snapshot(title)
    broken = broken_since_releases(title, found)
    assert not broken, f"Programs rely on these: {broken}"
    recorded = read(SNAPSHOT)[1].get(title, "")
    assert found == recorded, f"{SNAPSHOT.name} is stale for {title}: run tests/api/record.py"
