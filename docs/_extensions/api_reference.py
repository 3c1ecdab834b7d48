"""The API reference: a page of autodoc directives for each public module.

Signatures show names and defaults, and a type only where it lists an argument's options. The other
types are mostly private aliases, and the docstrings say more about those arguments.
"""

import ast
import functools
import inspect
import pkgutil
import re
import sys
import types
import typing
from collections.abc import Iterable
from typing import Any

from docutils import nodes
from numpy.typing import ArrayLike
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.ext.autodoc.mock import mock
from sphinx.util.typing import ExtensionMetadata

from support import public_api

_PROTOCOLS = {
    "__len__": "`len`",
    "__getitem__": "indexing",
    "__iter__": "iteration",
    "__next__": "`next`",
    "__enter__": "`with`",
}


@functools.cache
def modules() -> dict[str, list[public_api.Item]]:
    """The public names of each module that has any."""
    with mock(["torch"]):
        found = {name: public_api.items(name) for name in public_api.module_names()}
    # The modules for porting old scripts come last.
    names = sorted(found, key=lambda name: (".compat" in name, ".integrations" in name, name))
    return {name: found[name] for name in names if found[name]}


@functools.cache
def _items() -> dict[str, public_api.Item]:
    return {f"{name}.{item.name}": item for name, items in modules().items() for item in items}


def heading(title: str, line: str) -> str:
    return f"{title}\n{line * len(title)}"


def page(module: str) -> str:
    """The page of a module: tables of its names, and then an entry for each."""
    groups: dict[str, list[public_api.Item]] = {
        title: [] for title in ("Functions", "Classes", "Errors and warnings", "Constants")
    }
    for item in sorted(modules()[module], key=lambda item: item.name.lower()):
        title = {"function": "Functions", "class": "Classes", "constant": "Constants"}[item.kind]
        is_error = item.name.endswith(("Error", "Warning"))
        groups["Errors and warnings" if is_error else title].append(item)
    tables, entries = [], []
    for title, items in groups.items():
        if items and title != "Constants":
            tables += [f".. rubric:: {title}", _table(item.name for item in items)]
        if items:
            entries += [heading(title, "-"), *(_entry(module, item) for item in items)]
    imports = "The examples assume :doc:`two imports </reference/api>`, `np` and `fl`."
    head = [heading(module, "="), f".. automodule:: {module}", imports]
    return "\n\n".join([*head, *tables, *entries, ""])


def _table(names: Iterable[str]) -> str:
    return "\n   ".join([".. autosummary::", ":signatures: none", "", *names])


def _entry(module: str, item: public_api.Item) -> str:
    if item.kind == "function":
        return f".. autofunction:: {item.name}"
    if item.kind == "constant":
        return f".. py:data:: {item.name}\n   :value: {item.detail.removeprefix(' = ')}"
    cls = pkgutil.resolve_name(f"{module}:{item.name}")
    members = [name for name in (*(m.name for m in item.members), "__call__") if _shown(cls, name)]
    parts = [f".. autoclass:: {item.name}"]
    if len(members) > 6:
        parts.append(_table(f"~{item.name}.{name}" for name in members).replace("\n", "\n   "))
    for name in members:
        kind = "method" if inspect.isroutine(getattr(cls, name)) else "property"
        parts.append(f".. auto{kind}:: {name}")
    return "\n\n   ".join(parts)


def _shown(cls: type, name: str) -> bool:
    """Whether a method or property has a docstring that no public base of the class shows."""
    bases = public_api.public_bases(cls)
    owners = [each for each in cls.__mro__ if not any(issubclass(base, each) for base in bases)]
    return any(
        (inspect.isroutine(value) or isinstance(value, property)) and value.__doc__
        for owner in owners
        if owner.__module__.startswith("feedline")
        for value in [vars(owner).get(name)]
    )


def add_bases_and_protocols(
    app: Sphinx, what: str, name: str, value: Any, options: Any, lines: list[str]
) -> None:
    """End a class's description with what it extends, and which of Python's protocols it has."""
    if not inspect.isclass(value) or name not in _items():
        return
    full_names = {pkgutil.resolve_name(each): each for each in _items()}
    bases = [
        f":py:class:`~{full_names[base]}`"
        if base in full_names
        else f"`{base.__module__}.{base.__name__}`".replace("builtins.", "")
        for base in public_api.public_bases(value)
    ]
    protocols = [_PROTOCOLS[m.name] for m in _items()[name].members if m.name in _PROTOCOLS]
    facts = [f"A subclass of {' and '.join(bases)}."] if bases else []
    facts += [f"It supports {' and '.join(protocols)}."] if protocols else []
    if facts:
        sections = (k for k, line in enumerate(lines) if line.startswith((":", ".. rubric")))
        place = next(sections, len(lines))
        lines[place:place] = ["", " ".join(facts), ""]


class _Verbatim(str):
    def __repr__(self) -> str:
        return self


def signature(
    app: Sphinx, what: str, name: str, value: Any, options: Any, given: str | None, result: Any
) -> tuple[str, None] | None:
    if given is None or isinstance(value, property):
        return None
    if inspect.isclass(value) and not _items()[name].detail.strip("()"):
        return "", None  # Users never call this constructor, or it takes nothing.
    function = value.__init__ if inspect.isclass(value) else getattr(value, "__func__", value)
    shown = []
    for each in inspect.signature(function).parameters.values():
        if each.name not in ("self", "cls") and not each.name.startswith("_"):
            listed = _options(each, value)
            shown.append(each.replace(annotation=listed or each.empty, default=_default(each)))
    return str(inspect.Signature(shown)), None


def _default(parameter: inspect.Parameter) -> Any:
    if parameter.default is parameter.empty:
        return parameter.empty
    if inspect.isclass(parameter.default):
        return _Verbatim(parameter.default.__name__)
    return _Verbatim("...") if repr(parameter.default).startswith("<") else parameter.default


def _options(parameter: inspect.Parameter, owner: Any) -> _Verbatim | None:
    """A parameter's type in brief, if it lists options."""
    names = {}
    for each in reversed(getattr(owner, "__mro__", [owner])):  # A field may come from any base.
        if each.__module__.startswith("feedline"):
            names |= vars(sys.modules[each.__module__])

    def spelt(node: ast.expr) -> str:
        if isinstance(node, ast.BinOp):
            return f"{spelt(node.left)} | {spelt(node.right)}"
        try:
            return _brief(eval(ast.unparse(node), names))
        except (NameError, TypeError):  # Only type checkers import it, or it is a mock.
            return ast.unparse(node)

    hint = parameter.annotation
    text = spelt(ast.parse(hint, mode="eval").body) if isinstance(hint, str) else _brief(hint)
    return _Verbatim(text) if "Literal[" in text else None


def _brief(hint: Any) -> str:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return f"Literal[{', '.join(map(repr, arguments))}]"
    if origin in (typing.Union, types.UnionType):
        # A union dissolves NumPy's alias into its private members.
        array_like = set(typing.get_args(ArrayLike))
        hidden = array_like if array_like <= set(arguments) else set()
        names = ("ArrayLike" if each in hidden else _brief(each) for each in arguments)
        return " | ".join(dict.fromkeys(names))
    if hint in (None, types.NoneType):
        return "None"
    name = getattr(origin or hint, "__name__", "...")
    inner = ", ".join(map(_brief, arguments))
    return f"{name}[{inner}]" if "Literal[" in inner else name


def link_names(app: Sphinx, doctree: nodes.document) -> None:
    """Link code such as `fl.mix` or `read_tar(paths)`, on any page, to its entry."""
    spellings = _spellings(app.env.docname.removeprefix("generated/api/"))
    for code in list(doctree.findall(nodes.literal)):
        match = re.fullmatch(r"([\w.]+)(\(.*\))?", code.astext())
        target = match and spellings.get(match[1])
        if target and _can_be_a_link(code):
            link = addnodes.pending_xref(refdomain="py", reftype="obj", reftarget=target)
            code.parent.replace(code, link)
            link += code


def _can_be_a_link(node: nodes.Node) -> bool:
    """Whether it stands in running text, and not in a heading or another link."""
    parent = node.parent
    return isinstance(parent, nodes.paragraph) or (
        type(parent) is nodes.inline and _can_be_a_link(parent)
    )


@functools.cache
def _spellings(page: str) -> dict[str, str]:
    """The ways to write a name that cannot mean another library's, or a column or an argument."""
    found = {}
    # In a docstring, a bare class is ours, unless the module is about another library.
    ours = page in modules() and not re.search(r"\.(compat|integrations)\.", page)
    for module in ["feedline", page] if ours else []:
        found |= {i.name: f"{module}.{i.name}" for i in modules()[module] if i.kind == "class"}
    for name in _items():
        short = name.removeprefix("feedline.")
        found |= {name: name, f"fl.{short}": name}
        if re.match(
            r"(augment|image|mri|volume)\.|(read|stream|write)_|from_(arrays|sequence|source)$",
            short,
        ):
            found[short] = name
    return found


def setup(app: Sphinx) -> ExtensionMetadata:
    app.connect("autodoc-process-signature", signature)
    app.connect("autodoc-process-docstring", add_bases_and_protocols, 600)  # after napoleon
    app.connect("doctree-read", link_names)
    return {"parallel_read_safe": True}
