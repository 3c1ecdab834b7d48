"""The public API, found by looking at the package, in a form that no version of Python changes."""

import ast
import dataclasses
import importlib
import inspect
import pkgutil
import textwrap
from typing import NamedTuple

import typer.main

import feedline
from feedline.cli._app import app

NEEDS_TORCH = "feedline.integrations.torch"
COMMAND_LINE = "command line"
# Users get these from feedline, so their constructors are no promise.
_NOT_CONSTRUCTED = {
    *("Context", "DataIterator", "Dataset", "Device", "Iteration", "KerasDataset", "Stream"),
    *("TorchDataset", "TorchIterator", "WriteReport", "Preview"),
}
# What Keras and PyTorch call is theirs to change.
_FRAMEWORK_HOOKS = {"KerasInput", "extra_repr"}
_PROTOCOLS = {"__len__", "__getitem__", "__iter__", "__next__", "__enter__"}
_BASES = ("builtins", "feedline", "torch")


class Item(NamedTuple):
    name: str
    #: "function", "class", "attribute", "protocol", "base" or "constant"
    kind: str
    #: The arguments, or a constant's value.
    detail: str = ""
    summary: str = ""
    members: tuple = ()


def module_names():
    """Every module that has no private part in its name."""

    def below(package):
        yield package.__name__
        for found in pkgutil.iter_modules(package.__path__, package.__name__ + "."):
            if "._" not in found.name:
                yield from (
                    below(importlib.import_module(found.name)) if found.ispkg else [found.name]
                )

    return sorted(below(feedline))


def items(module_name):
    module = importlib.import_module(module_name)
    values = {name: getattr(module, name) for name in sorted(getattr(module, "__all__", ()))}
    return [item(name, value) for name, value in values.items() if not inspect.ismodule(value)]


def item(name, value):
    if inspect.isclass(value):
        made = name not in _NOT_CONSTRUCTED and inspect.isfunction(value.__init__)
        arguments = _arguments(value.__init__) if made else ""
        return Item(name, "class", arguments, _summary(value), _members(value))
    if callable(value):
        return Item(name, "function", _arguments(value), _summary(value))
    return Item(name, "constant", f" = {value!r}")


def _arguments(function):
    shown = []
    for each in inspect.signature(function).parameters.values():
        if each.name != "self" and not each.name.startswith("_"):
            default = _Ellipsis() if repr(each.default) == "<factory>" else each.default
            shown.append(each.replace(annotation=each.empty, default=default))
    return str(inspect.Signature(shown))


class _Ellipsis:
    def __repr__(self):
        return "..."


def _summary(value):
    return " ".join(inspect.cleandoc(value.__doc__ or "").partition("\n\n")[0].split())


def _is_public(cls):
    if not cls.__module__.startswith("feedline"):
        return cls.__module__.partition(".")[0] in _BASES and cls is not object
    # Any package above its file may export it, as `feedline.mri` does for `mri/operators/`.
    parts = cls.__module__.partition("._")[0].split(".")
    above = (importlib.import_module(".".join(parts[: n + 1])) for n in range(len(parts)))
    return any(
        cls.__name__ in getattr(module, "__all__", ()) and getattr(module, cls.__name__) is cls
        for module in above
    )


def public_bases(cls):
    """Its public bases, and those that it has through a private class of ours."""
    bases = [base for base in cls.__bases__ if _is_public(base)]
    return bases or [base for base in cls.__mro__[1:] if _is_public(base)][:1]


def _members(cls):
    """Its public bases, and the members that it does not get from those."""
    bases = public_bases(cls)
    found = {base.__name__: Item(base.__name__, "base") for base in bases}
    for owner in reversed(cls.__mro__):
        ours = owner.__module__.startswith("feedline") and owner.__name__ not in _FRAMEWORK_HOOKS
        if not ours or any(issubclass(base, owner) for base in bases):
            continue
        if dataclasses.is_dataclass(owner):
            found |= {f.name: Item(f.name, "attribute") for f in dataclasses.fields(owner)}
        if inspect.isabstract(cls):  # It declares what a subclass sets.
            found |= {name: Item(name, "attribute") for name in inspect.get_annotations(owner)}
        for name, value in vars(owner).items():
            if inspect.isfunction(value):
                found |= {each: Item(each, "attribute") for each in _assigned(value)}
            if name in _PROTOCOLS:
                found[name] = Item(name, "protocol")
            elif name.startswith("_"):
                continue
            elif inspect.isroutine(value):
                method = getattr(owner, name)
                found[name] = Item(name, "function", _arguments(method), _summary(method))
            else:
                summary = _summary(value) if isinstance(value, property) else ""
                found[name] = Item(name, "attribute", summary=summary)
    shown = found.keys() - _FRAMEWORK_HOOKS
    return tuple(found[name] for name in sorted(shown) if name[0] != "_" or name in _PROTOCOLS)


def _assigned(method):
    """The attributes of `self` that a method sets."""
    if not method.__code__.co_filename.endswith(".py") or hasattr(method, "__wrapped__"):
        return []  # a dataclass made it
    return [
        node.attr
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method))))
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and getattr(node.value, "id", "") == "self"
    ]


def commands():
    """For each command, a line for its arguments and one for each option."""
    root = typer.main.get_command(app)
    named = {"feedline": root} | {f"feedline {n}": c for n, c in sorted(root.commands.items())}
    lines = []
    for name, command in named.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        lines.append(" ".join([name, *map(_argument, arguments)]))
        for option in sorted(set(command.params) - set(arguments), key=lambda each: each.opts):
            lines.append(f"{name} {'/'.join(option.opts)}{_value(option)}")
    return lines


def _argument(argument):
    text = argument.name.upper() + "..." * (argument.nargs == -1)
    return text if argument.required else f"[{text}]"


def _value(option):
    if option.is_flag:
        return ""
    text = " VALUE" + "..." * option.multiple
    if option.required:
        return f"{text}, required"
    return text if option.default is None else f"{text}, by default {option.default}"
