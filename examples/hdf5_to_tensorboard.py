"""An HDF5 file of 180 x 180 float images, one dataset each, to shards and on to TensorBoard.

python examples/hdf5_to_tensorboard.py [FILE]     # by default the file that sample_data.py makes
tensorboard --logdir logs
"""

import sys

import feedline as fl
from feedline.integrations.tensorboard import log_images


def to_example(row):
    height, width = row["image"].shape
    return {"image_raw": row["image"].astype("float32").tobytes(), "height": height, "width": width}


path = sys.argv[1] if len(sys.argv) > 1 else "sample-data/images.h5"
images = fl.read_hdf5_group(path)
report = fl.write_tfrecord(images, "shards/images", process=to_example, overwrite=True)
print(report)

dataset = fl.read_tfrecord(report.paths, {"image_raw": fl.Raw((180, 180), "float32")})
batches = dataset.shuffle(seed=0).repeat(10).batch(64)
for step, batch in enumerate(log_images(batches, "logs", key="image_raw", count=6)):
    print(step, batch["image_raw"].shape)
