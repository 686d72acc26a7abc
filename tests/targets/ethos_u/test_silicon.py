"""Outputs of a real Ethos-U55. `benchmarks/ethos_u/silicon.py` compares more."""

import numpy as np
import pytest

from helpers.containers import in_npuc
from helpers.paths import shared
from helpers.reference import build
from helpers.vela import vela

LOGGED = {
    9: [1, 99, 0, 153, 0, 0, 0, 0, 0, 0, 0, 3],
    11: [0, 0, 55, 0, 0, 0, 0, 0, 0, 27, 0, 174],
    15: [0, 1, 3, 18, 0, 0, 0, 0, 0, 210, 0, 24],
    17: [0, 0, 0, 0, 0, 236, 0, 0, 0, 0, 0, 20],
    18: [0, 0, 0, 0, 0, 0, 23, 0, 0, 0, 0, 233],
    23: [0, 0, 0, 0, 43, 212, 0, 0, 0, 0, 0, 1],
}
"""By sample, in 256ths. Renesas logged them on an EK-RA8P1 for MLPerf Tiny v1.4, in
closed/Renesas/results/ek-ra8p1/kws/accuracy/log.txt of github.com/mlcommons/tiny_results_v1.4."""
COMPILERS = {
    "vela": lambda model: vela(model, macs=256, mode="Sram_Only"),
    "npuc": lambda model: build(model, "ethos-u55-256"),
}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_keyword_spotting_gives_what_a_board_logged(compiler):
    file = COMPILERS[compiler](shared("models/kws_int8.tflite"))
    features = np.load(shared("data/kws_x.npy"))
    outputs = in_npuc(file, [[features[n : n + 1]] for n in LOGGED])
    assert (np.concatenate(outputs).astype(int) + 128).tolist() == list(LOGGED.values())
