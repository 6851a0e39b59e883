"""The supplement's own numbers (Kim, Kang and Han, CVPR 2023): mAP on CIFAR-10, end to end with the modified VGG."""

import pandas as pd


def _reported(rows: dict[str, list[str]]) -> pd.DataFrame:
    cells = pd.DataFrame(
        {"label": label, "dataset": "cifar10", "bits": bits, "score": "map", "text": text}
        for label, texts in rows.items()
        for bits, text in zip((12, 24, 48), texts, strict=True)
    )
    return cells.join(cells["text"].str.extract(r"(?P<mean>[\d.]+)\??(?: ± (?P<std>[\d.]+))?").astype(float))


REPORTED_TABLE_1 = _reported(
    {
        "CombEmb": ["0.667 ± 0.049", "0.692 ± 0.047", "0.720 ± 0.029"],
        "O→P": ["0.59? ± 0.060", "0.690 ± 0.025", "0.675 ± 0.053"],  # one digit is illegible in our copy
        "C→C": ["0.635 ± 0.053", "0.688 ± 0.072", "0.675 ± 0.053"],
        "O→C": ["0.637 ± 0.057", "0.666 ± 0.030", "0.655 ± 0.045"],
    }
)
REPORTED_TABLE_2 = _reported(
    {
        "GPQ": ["0.274", "0.290", "0.313"],
        "Random": ["0.556", "0.660", "0.656"],
        "Clustering": ["0.667", "0.692", "0.720"],
    }
)
