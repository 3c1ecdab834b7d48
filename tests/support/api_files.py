"""The two files that are made from the public API: the snapshot and the reference.

Each is a head and then a section for each module, under a line that begins with "## ".
"""

import ast
import importlib
import re

from support import public_api
from support.pages import ROOT
from support.public_api import COMMAND_LINE

SNAPSHOT = ROOT / "tests/api/public_api.txt"
REFERENCE = ROOT / "docs/reference/api.md"
_PROTOCOLS = {
    "__len__": "`len`",
    "__getitem__": "indexing",
    "__iter__": "iteration",
    "__next__": "`next`",
    "__enter__": "`with`",
}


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


def reference(title):
    """Markdown for a module: its functions, then its classes, then its exceptions."""
    if title == COMMAND_LINE or not (items := public_api.items(title)):
        return ""
    module = importlib.import_module(title)
    errors = [item for item in items if item.name.endswith(("Error", "Warning"))]
    classes = [item for item in items if item.kind == "class" and item not in errors]
    plain = [item for item in items if item.kind != "class"]
    blocks = [module.__doc__.partition("\n")[0], "\n".join(map(_bullet, plain))]
    blocks += [block for item in classes + errors for block in _class(item)]
    return "\n\n".join(filter(None, blocks))


def _bullet(item):
    return f"- `{item.name}{item.detail}`" + f"<br>\n  {item.summary}" * bool(item.summary)


def _class(item):
    def names(kind):
        return [each.name for each in item.members if each.kind == kind and not each.summary]

    facts = [item.summary]
    if names("base"):
        facts.append(f"A subclass of `{'` and `'.join(names('base'))}`.")
    if names("protocol"):
        facts.append(f"Supports {', '.join(map(_PROTOCOLS.get, names('protocol')))}.")
    if attributes := names("attribute"):
        repeated = len(attributes) > 6 and set(attributes) == set(_parsed(item.detail or "()")[1])
        listed = "its arguments" if repeated else f"`{'`, `'.join(attributes)}`"
        facts.append(f"Attributes: {listed}.")
    described = [each for each in item.members if each.summary or each.kind == "function"]
    call = item.detail and f"`{item.name}{item.detail}`"
    return [f"### {item.name}", call, " ".join(facts), "\n".join(map(_bullet, described))]


FILES = {SNAPSHOT: snapshot, REFERENCE: reference}


def titles():
    return [*public_api.module_names(), COMMAND_LINE]


def check(title):
    """Fail unless both files are up to date for one module, or for the command line."""
    for path, make in FILES.items():
        recorded, found = read(path)[1].get(title, ""), make(title)
        broken = broken_promises(recorded, found) if path == SNAPSHOT else []
        assert not broken, f"Programs rely on these, in {title}: {broken}"
        assert found == recorded, f"{path.name} is stale for {title}: run tests/api/record.py"
