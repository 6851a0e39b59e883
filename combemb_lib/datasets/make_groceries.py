"""Write the files of the `groceries` data set: python -m combemb_lib.datasets.make_groceries CLASS_FOLDERS"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from combemb_lib.backbones import DINOV2
from combemb_lib.datasets.features import frozen_features
from combemb_lib.datasets.groceries import FOLDER, SIDE, TILES
from combemb_lib.datasets.images import as_image_files
from combemb_lib.datasets.loading import load_dataset

QUALITY = 43  # keeps all the files within 3 MB


def make_groceries(photographs: Path, folder: Path = FOLDER) -> None:
    """Embed the photographs at full size, then shrink them and tile them into mosaics."""
    data = load_dataset(photographs)
    features = frozen_features(data.inputs, DINOV2).astype(np.float16)
    np.savez_compressed(folder / "features.npz", features=features, labels=data.labels, class_names=data.class_names)
    thumbnails = np.asarray(as_image_files(data.inputs, (SIDE, SIDE, 3)))
    mosaics = thumbnails.reshape(-1, TILES, SIDE, SIDE, 3).swapaxes(1, 2).reshape(-1, TILES * SIDE, TILES * SIDE, 3)
    for number, mosaic in enumerate(mosaics):
        Image.fromarray(mosaic).save(folder / f"thumbnails-{number}.webp", quality=QUALITY, method=6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    make_groceries(parser.parse_args().photographs)
