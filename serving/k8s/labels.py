"""Labels that say what simulated NPUs a node has."""

import importlib
import json
import os
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...support.errors import NpucError
from .settings import node_cards

_SECONDS = 15


def node_labels(prefix: str) -> dict[str, str]:
    """The vendor's names. npuc stands in for the driver."""
    (family, total), own = node_cards(), re.sub(r"[^\w.-]", "-", version("npuc"))
    labels = {
        "npu.family": family,
        "npu.product": f"{family}-simulated",
        "npu.count": str(total),
        "driver.version": own,
    }
    for part, number in zip(("major", "minor", "patch"), re.findall(r"\d+", own), strict=False):
        labels[f"driver.version.{part}"] = number
    return {f"{prefix}/{name}": value for name, value in labels.items()}


def patch_labels(node: str, labels: dict[str, str | None], kubeconfig: Path | None) -> None:
    """None removes a label. It takes one request, and no right but to patch the node."""
    kubernetes: Any = importlib.import_module("kubernetes")
    settings = kubernetes.client.Configuration()
    try:
        if kubeconfig is None and "KUBERNETES_SERVICE_HOST" in os.environ:
            kubernetes.config.load_incluster_config(settings)
        else:
            file = kubeconfig and str(kubeconfig)
            kubernetes.config.load_kube_config(file, None, settings, persist_config=False)
    except Exception as error:  # Its parsers raise many kinds.
        cause = " ".join(str(error).split())[:200]
        raise NpucError(f"cannot find a cluster: {cause}; give --kubeconfig") from None
    settings.retries = 0
    body = {"metadata": {"labels": labels}}
    try:
        with kubernetes.client.ApiClient(settings) as client:
            kubernetes.client.CoreV1Api(client).patch_node(node, body, _request_timeout=_SECONDS)
    except Exception as error:
        cause = str(getattr(error, "reason", error))
        with suppress(ValueError, TypeError, KeyError):
            cause = json.loads(getattr(error, "body", ""))["message"]
        raise NpucError(f"cannot label {node} at {settings.host}: {cause}") from None
