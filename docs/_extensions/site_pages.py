"""Makes a Sphinx site of plain Markdown files.

The navigation follows the table of contents in docs/README.md. The pages outside docs/, the
example programs and the API reference are written to docs/generated before each build.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import api_reference
from docutils.nodes import make_id
from sphinx.application import Sphinx
from sphinx.util.typing import ExtensionMetadata

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
GENERATED = DOCS / "generated"
CONTENTS = DOCS / "README.md"
PROGRAMS = {
    path: GENERATED / f"examples/{path.stem}.rst" for path in sorted(ROOT.glob("examples/*.py"))
}
#: Where Sphinx finds each Markdown file that it cannot read in place.
COPIES = {
    CONTENTS: DOCS / "index.myst",
    ROOT / "README.md": GENERATED / "overview.myst",
    ROOT / "CHANGELOG.md": GENERATED / "changelog.myst",
    ROOT / "CONTRIBUTING.md": GENERATED / "contributing.myst",
    ROOT / "examples/README.md": GENERATED / "examples/index.myst",
}
MOVED = COPIES | PROGRAMS

# Code is matched first, so that what looks like a link inside it stays as it is.
_CODE_OR_LINK = re.compile(r'```.*?```|`[^`]*`|(\]\(|src=")(?!\w+:)([^)#"\s]+)', re.S)
_ENTRY = re.compile(r"^- \[(.+?)\]\(([^)#]+)\)", re.M)


def relink(text: str, source: Path, copy: Path) -> str:
    """Make the relative links of the file `source` work in the site, from the file `copy`."""

    def replace(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        target = (source.parent / match[2]).resolve()
        return match[1] + os.path.relpath(MOVED.get(target, target), copy.parent)

    return _CODE_OR_LINK.sub(replace, text)


def toctree(entries: Iterable[tuple[str, Path]], caption: str = "") -> str:
    """Add pages to the navigation, each under the given title."""
    lines = [f"{title} </{path.relative_to(DOCS).with_suffix('')}>" for title, path in entries]
    options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
    return "\n".join(["", "```{toctree}", *options, *lines, "```", ""])


def sections(text: str, marks: str) -> Iterator[tuple[str, str]]:
    """The title and the text of each section whose heading starts with these marks."""
    _, *parts = re.split(rf"^{marks} (.*)\n", text, flags=re.M)
    return zip(parts[::2], parts[1::2], strict=True)


def listed(text: str) -> list[tuple[str, Path]]:
    """The pages that a part of the table of contents lists: the link that opens each item."""
    found = [(title, (DOCS / link).resolve()) for title, link in _ENTRY.findall(text)]
    return [(title, MOVED.get(path, path)) for title, path in found]


def generated_pages() -> dict[Path, str]:
    pages = {copy: relink(source.read_text(), source, copy) for source, copy in COPIES.items()}
    for caption, text in sections(CONTENTS.read_text(), "##"):
        entries = listed(text.partition("\n### ")[0])
        # The theme folds a group of entries only below a page, so each topic gets one.
        for topic, part in sections(text, "###"):
            page = GENERATED / f"topics/{make_id(topic)}.myst"
            pages[page] = f"# {topic}\n{relink(part, CONTENTS, page)}{toctree(listed(part))}"
            entries.append((topic, page))
        pages[COPIES[CONTENTS]] += toctree(entries, caption)

    for program, page in PROGRAMS.items():
        title = api_reference.heading(str(program.relative_to(ROOT)), "=")
        path = os.path.relpath(program, page.parent)
        pages[page] = f"{title}\n\n.. literalinclude:: {path}\n   :language: python\n"
    programs = [(program.name, page) for program, page in PROGRAMS.items()]
    pages[COPIES[ROOT / "examples/README.md"]] += toctree(programs)

    return pages | {_api_page(name): api_reference.page(name) for name in api_reference.modules()}


def _api_page(module: str) -> Path:
    return GENERATED / f"api/{module}.rst"


def write_pages(app: Sphinx) -> None:
    shutil.rmtree(GENERATED, ignore_errors=True)
    for path, text in generated_pages().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def prepare_markdown(app: Sphinx, name: str, source: list[str]) -> None:
    path = DOCS / f"{name}.md"
    if path.exists():
        source[0] = relink(source[0], path, path)
    if name == "reference/api":
        modules = api_reference.modules()
        # The plain page has nothing to link to, so it gives the modules' names as code.
        for module in modules:
            link = os.path.relpath(_api_page(module), path.parent)
            source[0] = source[0].replace(f"| `{module}` |", f"| [`{module}`]({link}) |")
        source[0] += toctree((module, _api_page(module)) for module in modules)


def setup(app: Sphinx) -> ExtensionMetadata:
    app.setup_extension("api_reference")
    app.connect("builder-inited", write_pages)
    app.connect("source-read", prepare_markdown)
    # Sphinx warns only of the pages that it reads, so a second build would pass with the faults
    # of the first.
    app.connect("env-get-outdated", lambda app, env, *changes: env.found_docs)
    return {"parallel_read_safe": True}
