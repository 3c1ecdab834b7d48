"""COCO to shards and back, cropped and mirrored at random, with boxes and masks drawn on.

python examples/coco_round_trip.py [FILE]     # by default the file that sample_data.py makes
"""

import sys

import numpy as np
from PIL import Image, ImageDraw

import feedline as fl

SIDE = 256
path = sys.argv[1] if len(sys.argv) > 1 else "sample-data/coco/instances.json"
coco = fl.read_coco(path, masks=True)
report = fl.write_tfrecord(coco, "shards/coco", shards=2, overwrite=True)
print(report)

augment = fl.image.Decode(
    crop=fl.image.RandomResizedCrop(SIDE),
    mirror=True,
    boxes="image/object/bbox",
    masks=["image/object/mask"],
    per_box=["image/object/class/text"],
)
examples = fl.read_tfrecord(report.paths).shuffle(seed=0).map(augment).take(12)

sheet = Image.new("RGB", (4 * SIDE, 3 * SIDE))
for place, example in enumerate(examples):
    example["image"][example["image/object/mask"].any(axis=0), 1:] //= 3  # tint the objects red
    picture = Image.fromarray(example["image"])
    draw = ImageDraw.Draw(picture)
    edges = [example[f"image/object/bbox/{edge}"] for edge in ("xmin", "ymin", "xmax", "ymax")]
    boxes = (np.column_stack(edges) * (SIDE - 1)).tolist()
    for box, name in zip(boxes, example["image/object/class/text"], strict=True):
        draw.rectangle(box, outline="lime")
        draw.text((box[0] + 2, box[1]), name.decode(), "lime")
    sheet.paste(picture, (place % 4 * SIDE, place // 4 * SIDE))
sheet.save("coco.png")
print("Saved coco.png")
