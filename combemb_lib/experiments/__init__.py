"""Settings and presets, cached runs, sweeps, tables and the published results."""

from combemb_lib.experiments.codewords import codeword_similarity, nearest_classes
from combemb_lib.experiments.comparisons import Comparison, compare
from combemb_lib.experiments.config import Config, grid
from combemb_lib.experiments.explanations import explain_codes
from combemb_lib.experiments.origins import provenance
from combemb_lib.experiments.presets import PRESETS, PROFILES, preset_settings
from combemb_lib.experiments.results import load_arrays, load_results, publish, publish_arrays
from combemb_lib.experiments.rows import VARIANTS, named_rows
from combemb_lib.experiments.runs import Result, run
from combemb_lib.experiments.scoring import retrieval_scores
from combemb_lib.experiments.sweeps import sweep
from combemb_lib.experiments.tables import Table, class_table, table
from combemb_lib.experiments.tuning import choose_settings, hidden_class_score

__all__ = [
    "Comparison",
    "Config",
    "PRESETS",
    "PROFILES",
    "Result",
    "Table",
    "VARIANTS",
    "choose_settings",
    "class_table",
    "codeword_similarity",
    "compare",
    "explain_codes",
    "grid",
    "hidden_class_score",
    "load_arrays",
    "load_results",
    "named_rows",
    "nearest_classes",
    "preset_settings",
    "provenance",
    "publish",
    "publish_arrays",
    "retrieval_scores",
    "run",
    "sweep",
    "table",
]
