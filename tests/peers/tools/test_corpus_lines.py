"""For each file and folder of the corpus, `inspect` prints a line of Python that reads it."""

import json
import re

import pytest

import feedline as fl
from support.commands import command
from support.peers import corpus

ROOT = corpus()
PATHS = [".", *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.rglob("*"))]

#: The reader for each part of the corpus. The first pattern that matches a path counts.
READERS = {
    r"coco/.*\.json": "read_coco",
    r"\.|(bands|images|photos|coco)(/.*)?": "read_images",
    r"kspace.*": "read_kspace",
    r"hdf5/.*": "read_hdf5(_group)?",
    r"volumes.*": "read_volumes",
    r"tar.*": "read_tar",
    r"tfrecord/tfds_mnist.*": "read_tfds",
    r"tfrecord.*": "read_(tfrecord|records)",
}
#: These have no line, and their message says why.
REFUSED = {
    r"README\.md|sources/.*": "seems to be (CSV )?text",
    r"sources": r"It has \d+ \.tsv files",
    r"hdf5|hdf5/jhdf_test_byteshuffle_compressed_datasets_latest\.hdf5": "writer did not close",
    r"hdf5/matlab73_cell\.mat": "references do not count",
    r"hdf5/pytables_Tables_lzo1_shuffle\.h5": "needs the filter lzo",
    r"coco/tiny_coco": r"Name one annotation file, such as \S+instances_val2017\.json",
    r"coco/tiny_coco/annotations": r"instances_val2017\.json.*give that file to the command",
}


def first_match(table, path):
    return next((value for pattern, value in table.items() if re.fullmatch(pattern, path)), None)


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@pytest.mark.parametrize("path", PATHS)
def test_the_line_reads_it(capsys, path):
    output = command(capsys, "inspect", ROOT / path, "--json", code=None)
    if reason := first_match(REFUSED, path):
        assert re.search(reason, output.err + output.out), output
        return
    assert output.out, output.err
    found = json.loads(output.out)
    assert re.match(rf"fl\.{first_match(READERS, path)}\(", found["python"] or ""), found["notes"]
    dataset = eval(found["python"], {"fl": fl})
    assert len(dataset) == found["examples"] > 0
    assert list(next(iter(dataset))) == [feature["key"] for feature in found["features"]]
