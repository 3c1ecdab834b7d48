"""What the docstring of every public name must hold, and running its examples."""

import doctest
import importlib
import inspect
import io
import re

import numpy as np

import feedline
from support import api_files, public_api

# Arguments whose text the user makes up, such as the names of columns. Other texts are options.
FREE_TEXT = {
    *("column", "data_dir", "group", "image", "key", "keys", "label", "name", "remedy", "to"),
    "valid",
}


def public_names():
    """The full name of each function and class in the snapshot, so that no extra is imported."""
    sections = api_files.read(api_files.SNAPSHOT)[1]
    return [
        f"{module}.{name}"
        for module, text in sections.items()
        if module != public_api.COMMAND_LINE
        for name in re.findall(r"^(\w+)(?:\(.*)?$", text, re.M)
    ]


def resolve(name):
    module, _, last = name.rpartition(".")
    return getattr(importlib.import_module(module), last)


def needs_an_extra(name):
    """Whether it is an integration, or its docstring speaks of "the extra `name`"."""
    return ".integrations." in name or bool(re.search(r"extra\s+`", resolve(name).__doc__ or ""))


def methods(value):
    """The public methods that a class does not merely take over from a public base."""
    found = {}
    for member in members(value):
        inherited = any(hasattr(base, member.name) for base in public_api.public_bases(value))
        if member.kind == "function" and not inherited:
            found[member.name] = getattr(value, member.name)
    return found


def members(value):
    return public_api.item(value.__name__, value).members


def parameters(value):
    """The arguments that users may give."""
    if inspect.isclass(value):
        if not public_api.item(value.__name__, value).detail:
            return []
        value = value.__init__
    given = inspect.signature(value).parameters.values()
    return [each for each in given if each.name != "self" and not each.name.startswith("_")]


def described(value, title):
    """The names that have an entry in a section of the docstring, such as "Args"."""
    section = re.search(rf"^{title}:\n((?: .*\n|\n)*)", f"{inspect.getdoc(value)}\n", re.M)
    return set(re.findall(r"^    \**(\w+): \S", section[1] if section else "", re.M))


def gaps(name):
    """What the docstrings of a function, or of a class and its members, leave out."""
    value = resolve(name)
    text = inspect.cleandoc(value.__doc__ or "")
    found = [] if ">>> " in text else ["no example"]
    for label, each in {"": value, **methods(value)}.items():
        own = inspect.getdoc(each) or ""
        if not own:
            found.append(f"{label} has no docstring")
        elif label and ">>> " not in own and f".{label}(" not in text.partition(">>> ")[2]:
            found.append(f"{label} has no example, and is not in that of its class")
        given, listed = {p.name for p in parameters(each)}, described(each, "Args")
        found += [f"{label}({a}) is not described" for a in sorted(given - listed)]
        found += [f"{label}({a}) is no argument" for a in sorted(listed - given)]
    for member in members(value):
        if member.kind == "attribute" and not member.summary:
            owners = [cls for cls in value.__mro__ if cls.__module__.startswith("feedline")]
            sections = (described(cls, t) for cls in owners for t in ("Args", "Attributes"))
            if member.name not in set().union(*sections):
                found.append(f"the attribute {member.name} is not described")
    return found


def untyped_options(name):
    """The arguments that take one of several texts, and whose type does not list them."""
    value = resolve(name)
    return [
        f"{label}({each.name})"
        for label, function in {"": value, **methods(value)}.items()
        for each in parameters(function)
        if isinstance(each.default, str)
        and each.name not in FREE_TEXT
        and not each.name.endswith("dtype")
        and "Literal[" not in _spelt_out(each, function)
    ]


def _spelt_out(parameter, function):
    """A parameter's type as text, with the aliases of the modules that define it expanded."""
    names = {}
    for owner in reversed(getattr(function, "__mro__", [function])):
        names |= vars(importlib.import_module(owner.__module__))
    text = str(parameter.annotation)
    return text + " ".join(repr(names.get(word)) for word in re.findall(r"\w+", text))


def run_examples(name):
    """Run the examples of a name in the current folder, and give doctest's report of failures.

    Each docstring starts with only `np` and `fl` imported.
    """
    value = resolve(name)
    own = {each.name: getattr(value, each.name, None) for each in members(value)}
    texts = {name: value.__doc__} | {
        f"{name}.{key}": member.__doc__
        for key, member in own.items()
        if inspect.isroutine(member) or isinstance(member, property)
    }
    flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    runner, report = doctest.DocTestRunner(verbose=False, optionflags=flags), io.StringIO()
    for label, text in texts.items():
        names = {"np": np, "fl": feedline, "__name__": "__main__"}
        test = doctest.DocTestParser().get_doctest(text or "", names, label, None, 0)
        assert not any(each.options.get(doctest.SKIP) for each in test.examples), label
        runner.run(test, out=report.write)
    return report.getvalue()
