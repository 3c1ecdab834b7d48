"""`Format`, which is all that the commands know of a file format, and what its methods exchange."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import OnError
from feedline._errors import FeedlineError, Location, for_command_line, printable
from feedline.dataset._dataset import Dataset
from feedline.storage._file import File
from feedline.storage._folders import Folder
from feedline.storage._remote import Options, is_url
from feedline.storage._report import WriteReport

Example = Mapping[str, Any]
#: A piece of a volume: its corner, and its voxels.
Block = tuple[Sequence[int], NDArray[Any]]


class Format(ABC):
    """A subclass needs `name`, `title`, `matches` and `open`, and a line in `_registry.py`.

    Its module is imported to look at any file, so it imports large libraries inside methods.
    """

    #: The name in JSON reports.
    name: str
    #: The name in headings and messages.
    title: str
    #: Whether a dataset is any number of files, one file, a folder with all the files below it,
    #: or cases of several files each, which `gather` finds.
    unit: Literal["files", "file", "folder", "cases"] = "files"
    #: Whether a format of one file can be at a URL. The others always can.
    takes_urls = False
    #: The fields of `ReadOptions` that it takes, and what a message on them calls its data.
    options: tuple[str, ...] = ()
    noun = ""
    #: Whether reading one column costs as much as reading the whole example.
    reads_whole_examples = False
    #: What `bench` suggests when reading is the bottleneck.
    advice: tuple[str, ...] = ()
    #: `convert` calls `write` for a target that ends in one of these.
    suffixes: tuple[str, ...] = ()
    #: Whether it is written as numbered shards, and "module:name" of its writer on Ray, if any.
    sharded = False
    ray_writer = ""
    #: "module:name" of its `ShardFormat`, if `feedline index` takes it besides TFRecord.
    shard_format = ""
    #: For a layout: whether its keys are others than those of the format that it is stored in.
    has_own_keys = False
    #: Why `convert` does not take it, if it does not.
    not_converted = ""

    @abstractmethod
    def matches(self, file: File) -> bool:
        """Whether the file is of this format, by its name or its first bytes."""

    def counts(self, name: str) -> bool:
        """Where the unit is a folder: whether a file with this name is one of its examples."""
        return False

    def descends(self, name: str) -> bool:
        """Whether a dataset's files may also lie in a subfolder with this name."""
        return False

    def is_part(self, name: str) -> bool:
        """Where the unit is cases: whether a file with this name may belong to one."""
        return False

    def describes_folder(self, path: str, storage: Options | None) -> bool:
        """Whether the path is that of a file which stands for the dataset in its folder."""
        return False

    def gather(self, given: DataFiles, folders: Mapping[str, Folder]) -> DataFiles | None:
        """Where the unit is cases: the dataset in a folder, or else among `given.files`.

        `folders` are those seen so far, by their paths within the one that was named. It is asked
        only where no other format has data, and None leaves the path to the images.
        """
        return None

    def gather_columns(self, given: DataFiles) -> DataFiles | None:
        """Where the unit is cases: the dataset, if the option `column` names its files."""
        return None

    def prefix_of(self, target: str) -> str:
        """The start of the names of the shards that `write` makes for a target."""
        return target

    def refuse(self, path: str, to_verify: bool = False) -> None:  # noqa: B027
        """Raise an error with advice, if a path that no format matches is a common mistake."""

    def with_layout(self, found: DataFiles) -> DataFiles:
        """Settle what an example is from all the files, before `verify` takes one at a time."""
        return found

    def parts(self, found: DataFiles) -> list[DataFiles]:
        """What `verify` takes one at a time, perhaps in another process."""
        rest = found._replace(missing=[])
        return [rest._replace(path=file.name, files=[file]) for file in found.files]

    @abstractmethod
    def open(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        """Open the files as a dataset of dicts. `on_error` is that of the readers."""

    def open_raw(self, found: DataFiles, on_error: OnError) -> OpenedDataset:
        """Open the examples as they are stored, to check them or to copy them unchanged."""
        return self.open(found, on_error)

    def describe(self, found: DataFiles) -> list[StoredArray]:
        """List the stored arrays of the first file, even if they do not form examples."""
        return []

    def verify(
        self, found: DataFiles, report: VerifyReport, read_all: Callable[[OpenedDataset], int]
    ) -> None:
        """Check one part. `read_all` reports a dataset's damage, and counts the sound examples."""
        opened = self.open_raw(found, "skip")
        report.notes += describe_left_out(opened.left_out)
        report.examples = read_all(opened)

    def write(self, examples: Dataset, source: OpenedDataset, options: WriteOptions) -> WriteReport:
        """Write examples that come from `source`, and add to its notes what a reader must know."""
        raise NotImplementedError


@dataclass(frozen=True)
class ReadOptions:
    """The command line's options on how to read a path, under the same names."""

    column: Sequence[str] | None = None
    group: str | None = None
    images: str | None = None
    masks: bool = False
    captions: str | None = None
    index: str | None = None
    per: str | None = None
    merge: Sequence[str] | None = None
    complex: bool = False
    split: str | None = None


class WriteOptions(NamedTuple):
    """The command line's options on what to write."""

    target: str
    shards: int | None = None
    compression: str | None = None
    overwrite: bool = False
    storage_options: Options | None = None
    #: A function to call in place of the format's own writer of shards.
    writer: Callable[..., WriteReport] | None = None


class DataFiles(NamedTuple):
    """The files that a path on the command line names, and how to read them."""

    #: The path as it was given, without credentials.
    path: str
    format: Format
    #: If the format's unit is a folder, this is the folder.
    files: list[File]
    #: The paths of the shards that numbered sets lack.
    missing: list[str]
    options: ReadOptions
    storage_options: Options | None
    #: The `paths` with which a reader finds these files, even if shards are missing.
    pattern: str
    #: What the path holds besides these files, and other remarks on how they were chosen.
    notes: Sequence[str] = ()
    #: If the format's unit is a folder and the path names one: its absolute path or whole URL.
    folder: str = ""
    #: Whether all the data is wanted as it is stored, as by `convert`, and not one split of it.
    whole: bool = False
    #: If the format's unit is cases: its own record of which files belong together.
    layout: Any = None

    def python(self, reader: str, paths: str | list[str] = "", /, **arguments: Any) -> str:
        """Spell the call of a reader on these files, without the arguments that are not set."""
        given = [f"{name}={literal(value)}" for name, value in arguments.items() if value]
        if self.storage_options and is_url(self.path):  # The values may be secrets.
            keys = ", ".join(f"{literal(key)}: ..." for key in self.storage_options)
            given.append(f"storage_options={{{keys}}}")
        return f"fl.{reader}({', '.join([literal(paths or self.pattern), *given])})"


@dataclass
class OpenedDataset:
    """A dataset, with what its format knows about it."""

    dataset: Dataset
    #: A line of Python that gives `dataset`.
    python: str = ""
    #: What the user should know of the choices that were made for them.
    notes: list[str] = field(default_factory=list)
    #: The ids of the parts of examples that were left out, by reason.
    left_out: dict[str, list[str]] = field(default_factory=dict)
    #: Whether its arrays are mere lists, whose type and shape a writer need not keep.
    plain_lists: bool = False
    #: Corrects what a sample says of a column, where the format knows better.
    correct: Callable[[ColumnInfo], ColumnInfo] | None = None
    #: For raw examples: given a sample of them, it makes a function that gives one's byte strings.
    unpacker: Callable[[Sequence[Example]], Callable[[Example], Example]] | None = None
    #: The columns that the reader gives only when its argument `columns` names them.
    other_keys: Sequence[str] = ()
    #: Gives what `preview` shows, where the images must first be made from the examples.
    images: Callable[[], Dataset] | None = None
    #: For volumes, which are too large to sample: what the commands use in place of examples.
    scans: Scans | None = None


class Voxels(Protocol):
    """One volume."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The spatial axes, and then the channels if it has any."""

    def blocks(self) -> Iterator[Block]:
        """Small pieces that cover it."""


class Scan(NamedTuple):
    """The volumes of one case."""

    name: str
    #: The spatial axes.
    shape: tuple[int, ...]
    affine: NDArray[Any] | None
    volumes: Mapping[str, Voxels]


class Scans(NamedTuple):
    #: The cases whose headers are sound, by their index in the dataset.
    cases: dict[int, Scan]
    #: The columns of volumes, and the reader's other columns.
    dtypes: Mapping[str, np.dtype[Any]]
    other_columns: list[ColumnInfo]
    #: The column that seems to hold labels, and the names that the data gives to them.
    label: str | None
    class_names: Mapping[int, str]
    #: Gives the voxels of each value, or None if there are too many values for labels.
    count_labels: Callable[[Any], dict[int, int] | None]
    #: Opens random patches with this side, as training would read them.
    patches: Callable[[int], OpenedDataset]


class ColumnInfo(NamedTuple):
    key: str
    dtype: str
    #: An axis whose length varies is None.
    shape: list[int | None]
    #: The formats of the encoded images that it holds.
    images: list[str]


class StoredArray(NamedTuple):
    """How one array of a file is stored."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    #: The fields of a compound type. Each can be read as `name/field`.
    fields: tuple[str, ...]
    chunks: tuple[int, ...] | None
    filters: tuple[str, ...]
    #: A sentence or two, or "" if it reads well as it is.
    advice: str
    #: A sentence on parts that were never written, or "".
    unwritten: str


class DataProblem(NamedTuple):
    """One entry in the list of faults that `verify` prints."""

    location: Location
    cause: str
    #: How many examples in a row, from this one on, have the same problem.
    examples: int = 1

    @classmethod
    def of(cls, error: FeedlineError, path: str) -> DataProblem:
        location = error._location or Location()
        return cls(location._replace(path=location.path or path), error.cause)


@dataclass
class VerifyReport:
    #: These count the sound examples, their images, and those that EXIF orientation would turn.
    examples: int = 0
    images: int = 0
    turned: int = 0
    problems: list[DataProblem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: Remarks on sound images, each with the number of images that it is about.
    remarks: Counter[str] = field(default_factory=Counter)

    def add(self, other: VerifyReport) -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    @contextmanager
    def catching(self, path: str) -> Iterator[None]:
        """List an error that ends the block as a problem of this file, and go on."""
        try:
            yield
        except FeedlineError as error:
            # What stops a whole file is often not damage, so the user needs the remedy too.
            cause = f"{error.cause} {for_command_line(error.remedy)}".strip()
            self.problems.append(DataProblem.of(error, path)._replace(cause=cause))


def describe_left_out(left_out: dict[str, list[str]]) -> list[str]:
    return [
        printable(f"left out {len(ids):,} where {reason}, such as {ids[0]}.")
        for reason, ids in left_out.items()
    ]


class Code(str):
    """Python that `literal` leaves as it is."""


def literal(value: Any) -> str:
    """Spell a string, True, or lists, tuples and dicts of strings as Python."""
    if isinstance(value, Code):
        return value
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    return "True" if value is True else printable(json.dumps(value, ensure_ascii=False))
