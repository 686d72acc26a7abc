"""Labels that say what simulated NPUs a node has."""

import importlib
import json
import os
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...compiler.cache.code import own_digest
from ...support.errors import NpucError
from .settings import node_cards

_SECONDS = 15
DMI = Path("/sys/class/dmi/id")


def _label_value(text: str) -> str:
    """Kubernetes takes 63 letters, digits, dots, dashes and underscores, the last three inside."""
    value = re.sub(r"[^\w.-]+", "-", text, flags=re.ASCII).lstrip("._-")[:63].rstrip("._-")
    return value or "unknown"


def _firmware(name: str) -> str:
    """What the firmware says about this computer. Many boards and virtual machines say nothing."""
    text = ""
    with suppress(OSError):
        text = (DMI / name).read_text("ascii", "replace")
    return _label_value(text)


def node_labels(prefix: str) -> dict[str, str]:
    """The vendor's names. npuc stands in for the driver."""
    (family, total), own = node_cards(), _label_value(version("npuc"))
    labels = {
        "npu.family": family,
        "npu.product": f"{family}-simulated",
        "npu.count": str(total),
        "machine.vendor": _firmware("sys_vendor"),
        "machine.name": _firmware("product_name"),
        "driver.reference": own_digest()[:7],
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
