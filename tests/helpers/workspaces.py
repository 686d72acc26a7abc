"""Build files for `npuc build`."""

import warnings

import numpy as np
import yaml

from npuc.workflows.build import build

from .paths import DIGITS

SAMPLES = np.load(DIGITS.with_name("samples_x.npy"))[:20]
LABELS = np.load(DIGITS.with_name("samples_y.npy"))[:20]


def build_text(folder, text):
    """The jobs' results, and what the user was told."""
    (folder / "input.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    told = []
    with warnings.catch_warnings(action="error"):
        return build(folder / "input.yaml", told.append), "\n".join(told)


def build_job(folder, **settings):
    """One job, named m. An array among the settings is saved as a file."""
    settings = {"model_name": "m", "tflite_model": DIGITS} | settings
    for key, value in settings.items():
        if isinstance(value, np.ndarray):
            np.save(folder / f"{key}.npy", value)
            settings[key] = f"{key}.npy"
        elif isinstance(value, bytes):
            (folder / f"{key}.bin").write_bytes(value)
            settings[key] = f"{key}.bin"
        elif hasattr(value, "parts"):
            settings[key] = str(value)
    (job,), told = build_text(folder, yaml.safe_dump({"job": settings}, allow_unicode=True))
    return job, told


def variants(folder, **settings):
    job, told = build_job(folder, **settings)
    assert job.code == 0, told
    return job.variants
