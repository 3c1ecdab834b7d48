"""The recipes of `bench_augment` in timm, torchvision, Albumentations and DALI.

Each recipe gives its contenders by name. A contender is a function that starts one pass over the
photos, whose batches are float32 images with channels first, and then the labels.
"""

import os
import warnings
from functools import cache, partial

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Importing it otherwise asks PyPI for its version.

import albumentations as A
import cv2
import numpy as np
import timm.data
import torch
from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.auto_aug.rand_augment import rand_augment
from PIL import Image
from torch.utils.data import DataLoader, default_collate
from torchvision import io
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from feedline._machine import usable_cores

CORES = usable_cores()
CLASSES = 1000
# The number of workers, and what they send. Bytes are a quarter as much to pass to the loop.
SETTINGS = ((CORES, "bytes"), (2 * CORES, "bytes"), (CORES, "floats"))
MEAN, STD = timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD
FACTOR = 1 / (255 * torch.tensor(STD).view(3, 1, 1))
OFFSET = -(torch.tensor(MEAN) / torch.tensor(STD)).view(3, 1, 1)


def set_up() -> None:
    """The workers fill the cores, and idle threads of PyTorch or OpenCV would spin beside them."""
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    warnings.filterwarnings("ignore", "This DataLoader will create")
    warnings.filterwarnings("ignore", "The image decoding and encoding capabilities")


def with_pillow(path):
    image = Image.open(path)
    return image if image.mode == "RGB" else image.convert("RGB")


def with_torchvision(path):
    return io.decode_image(io.read_file(str(path)), io.ImageReadMode.RGB)


def with_opencv(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def tensor_with_opencv(path):
    return torch.from_numpy(with_opencv(path)).permute(2, 0, 1)


class Photos(torch.utils.data.Dataset):
    def __init__(self, paths, read, transform=None):
        self.paths, self.read, self.transform = paths, read, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(self.read(self.paths[index])), index % CLASSES


def normalise(pixels):
    """Floats from a batch of bytes. The loop uses its memory again, which is far quicker."""
    in_worker = torch.utils.data.get_worker_info() is not None
    floats = (torch.empty if in_worker else kept_tensor)(pixels.shape)
    return floats.copy_(pixels).mul_(FACTOR).add_(OFFSET)


@cache
def kept_tensor(shape):
    return torch.empty(shape)


def loaders(name, dataset, batch, finish, settings=SETTINGS):
    """DataLoaders whose batches of bytes become floats through `finish`.

    A DataLoader starts to work only when a pass begins, and stops at its end, so none works while
    another contender is timed.
    """
    contenders = {}
    for workers, sent in settings:
        collate = partial(finished, finish) if sent == "floats" else None
        loader = DataLoader(
            dataset, batch, num_workers=workers, collate_fn=collate, persistent_workers=True
        )
        start = loader.__iter__ if collate else partial(finish_in_loop, finish, loader)
        contenders[f"{name}, {workers} workers send {sent}"] = start
    return contenders


def finished(finish, examples):
    return finish(*default_collate(examples))


def finish_in_loop(finish, loader):
    return (finish(*batch) for batch in loader)


def timm_deit(paths, batch, mix):
    """timm's own loader, with and without the prefetcher that takes bytes from the workers."""
    mixing = {"mixup_alpha": 0.8, "cutmix_alpha": 1.0, "num_classes": CLASSES}
    contenders = {}
    for workers, sent in SETTINGS:
        prefetcher, collate = sent == "bytes", None
        if mix and prefetcher:
            collate = timm.data.FastCollateMixup(**mixing)
        elif mix:
            collate = partial(finished, timm.data.Mixup(**mixing))
        loader = timm.data.create_loader(
            Photos(paths, with_pillow),
            (3, 224, 224),
            batch,
            is_training=True,
            auto_augment="rand-m9-mstd0.5-inc1",
            interpolation="bicubic",
            re_prob=0.25,
            re_mode="pixel",
            num_workers=workers,
            collate_fn=collate,
            use_prefetcher=prefetcher,
            device=torch.device("cpu"),
        )
        contenders[f"timm, {workers} workers send {sent}"] = loader.__iter__
    return contenders


def dali_deit(paths, batch, mix):
    """DALI's RandAugment with one operation. It is spared the erasing and Mixup."""

    # All operators share one pool of threads, so making batches ahead gains nothing here, and it
    # would go on while the next contender is timed.
    @pipeline_def(
        batch_size=batch,
        num_threads=CORES,
        device_id=None,
        seed=0,
        enable_conditionals=True,
        exec_async=False,
        exec_pipelined=False,
        exec_dynamic=False,
    )
    def pipeline():
        data, label = fn.readers.file(files=[str(path) for path in paths])
        image = fn.decoders.image_random_crop(
            data, device="cpu", random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3]
        )
        image = fn.resize(image, size=(224, 224), interp_type=types.INTERP_CUBIC)
        image = rand_augment(image, n=1, m=27, shape=(224, 224))
        image = fn.crop_mirror_normalize(
            image,
            mean=[255 * value for value in MEAN],
            std=[255 * value for value in STD],
            mirror=fn.random.coin_flip(),
            dtype=types.FLOAT,
            output_layout="CHW",
        )
        return image, label

    with warnings.catch_warnings(record=True):  # Its RandAugment calls its own deprecated names.
        built = pipeline()
    return {"DALI (CPU)": lambda: (built.run() for _ in range(len(paths) // batch))}


def torchvision_evaluation(paths, batch, mix):
    steps = v2.Compose([v2.Resize(256, v2.InterpolationMode.BICUBIC), v2.CenterCrop(224)])

    def finish(images, labels):
        return normalise(images), labels

    own, other = (Photos(paths, read, steps) for read in (with_torchvision, tensor_with_opencv))
    contenders = loaders("v2", own, batch, finish)
    return contenders | loaders("v2 after OpenCV", other, batch, finish, SETTINGS[:1])


def torchvision_resnet(paths, batch, mix):
    """torchvision smooths the labels in its loss, so it is spared that."""
    steps = [
        v2.RandomResizedCrop(176),
        v2.RandomHorizontalFlip(),
        v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR),
        v2.ToImage(),
        v2.ToPureTensor(),
        v2.RandomErasing(0.1, value=[round(255 * value) for value in MEAN]),
    ]
    mixer = v2.RandomChoice(
        [v2.MixUp(alpha=0.2, num_classes=CLASSES), v2.CutMix(alpha=1.0, num_classes=CLASSES)]
    )

    def finish(images, labels):
        return mixer(normalise(images), labels) if mix else (normalise(images), labels)

    own, other = (
        Photos(paths, read, v2.Compose(steps)) for read in (with_torchvision, with_pillow)
    )
    contenders = loaders("v2", own, batch, finish)
    return contenders | loaders("v2 on Pillow", other, batch, finish, SETTINGS[:1])


def albumentations_dino(paths, batch, mix):
    """OpenCV's bicubic resize is not widened when it shrinks, so it does less than Pillow's."""

    def view(size, area, blur, solarize=0.0):
        steps = [
            A.RandomResizedCrop((size, size), scale=area, interpolation=cv2.INTER_CUBIC),
            A.HorizontalFlip(),
            A.ColorJitter(0.4, 0.4, 0.2, 0.1, p=0.8),
            A.ToGray(p=0.2),
            A.GaussianBlur(sigma_limit=(0.1, 2), p=blur),
        ]
        return A.Compose(steps + [A.Solarize(p=solarize)] * bool(solarize), seed=size + len(steps))

    large = [view(224, (0.4, 1), 1.0), view(224, (0.4, 1), 0.1, 0.2)]
    small = [view(96, (0.05, 0.4), 0.5)] * 8

    def views(image):
        return [
            np.stack([each(image=image)["image"].transpose(2, 0, 1) for each in group])
            for group in (large, small)
        ]

    def finish(groups, labels):
        return *map(normalise, groups), labels

    photos = Photos(paths, with_opencv, views)
    return loaders("Albumentations", photos, batch, finish)


def torchvision_cifar(folder, batch, workers):
    """`ImageFolder` with each decoder. Unlike the recipes above, its batches stay bytes."""
    steps = [v2.RandomCrop(32, padding=4), v2.RandomHorizontalFlip()]
    ways = {
        "its own decoder": (with_torchvision, steps),
        "Pillow": (with_pillow, [*steps, v2.PILToTensor()]),
        "OpenCV": (tensor_with_opencv, steps),
    }
    return {
        f"ImageFolder and {name}, {workers} workers": DataLoader(
            ImageFolder(folder, v2.Compose(transforms), loader=read),
            batch,
            shuffle=True,
            num_workers=workers,
            persistent_workers=True,
        ).__iter__
        for name, (read, transforms) in ways.items()
    }
