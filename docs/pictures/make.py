"""Make the docs' pictures with feedline's own commands, from drawn shapes and a phantom.

python docs/pictures/make.py [FOLDER]     # needs the coco extra
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

from feedline import mri

HERE = Path(__file__).resolve().parent
SIDE, SPOKES, COILS = 192, 24, 8
COMMANDS = {
    "preview.png": "preview shards -n 6 --size 200",
    "preview-augment.png": "preview shards -n 6 --size 200 --preset resnet_v1 --augment",
    **{f"recon-{method}.png": f"recon scan.h5 -m {method}" for method in ("gridding", "cg", "tv")},
}


def write_scan(path):
    """A noisy radial scan with too few spokes, in the CG-SENSE challenge's format."""
    shape, om = (SIDE, SIDE), mri.radial(SPOKES, 2 * SIDE)
    sense = mri.Sense(mri.NUFFT(om, shape), mri.simulate_maps(shape, COILS))
    y = sense.forward(mri.phantom(shape))
    noise = np.random.default_rng(0).standard_normal((*y.shape, 2)) @ [1, 1j]
    y += 0.005 * y.std() * noise
    cycles = np.column_stack([om * SIDE / (2 * np.pi), np.zeros(len(om))])
    with h5py.File(path, "w") as file:
        file["rawdata"] = y.reshape(COILS, SPOKES, -1).T[None]
        file["trajectory"] = cycles.reshape(SPOKES, -1, 3).T


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:

        def python(*arguments):
            subprocess.run([sys.executable, *arguments], cwd=scratch, check=True)

        write_scan(Path(scratch, "scan.h5"))
        python(HERE.parents[1] / "examples/sample_data.py")
        python(
            "-m", "feedline", "convert", "sample-data/coco/instances.json", "shards/a", "--masks"
        )
        for name, command in COMMANDS.items():
            python("-m", "feedline", *command.split(), "-o", folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else HERE)
