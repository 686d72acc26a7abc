"""The manifests and the labeller, against a real kube-apiserver and etcd."""

import http.client
import json
import os
import re
import ssl
import subprocess
from contextlib import ExitStack, closing
from importlib.metadata import version

import pytest
import yaml
from kubernetes.config import incluster_config
from typer.main import get_command

from helpers.paths import ROOT, command
from helpers.servers import certificate, eventually, free_port, program, running
from npuc.serving.k8s.labels import node_labels, patch_labels
from npuc.serving.k8s.settings import read_plugin
from npuc.tools.main import build_app

MANIFESTS = [
    x for path in sorted(ROOT.glob("deploy/*.yaml")) for x in yaml.safe_load_all(path.read_text())
]
TEMPLATES = {
    x["metadata"]["name"]: x for x in MANIFESTS if x["kind"] in ("DaemonSet", "Deployment")
}


class Cluster:
    def __init__(self, folder, port, authority):
        self.folder, self.port, self.authority = folder, port, authority

    def kubeconfig(self, token):
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.authority),
        }
        content = {
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": token}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "c",
        }
        (path := self.folder / f"{len(token)}.kubeconfig").write_text(json.dumps(content))
        return path

    def kubectl(self, *words, token="admin", send=None, check=True):
        line = [program("kubectl"), "--kubeconfig", self.kubeconfig(token), "--warnings-as-errors"]
        line += ["--cache-dir", self.folder / "cache", *words]
        result = subprocess.run(
            line, input=send and json.dumps(send), capture_output=True, text=True
        )
        assert not (check and result.returncode), result.stderr
        return result.stdout + result.stderr


@pytest.fixture
def cluster(tmp_path):
    (public, private), (client, peer, port) = certificate(tmp_path), (free_port() for _ in range(3))
    (tmp_path / "users.csv").write_text("admin,admin,1,system:masters\n")
    store, peers = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
    etcd = f"--data-dir etcd --listen-client-urls {store} --advertise-client-urls {store} "
    etcd += f"--listen-peer-urls {peers} --initial-advertise-peer-urls {peers} "
    etcd += f"--initial-cluster default={peers} --unsafe-no-fsync"
    api = f"--etcd-servers {store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 "
    api += f"--secure-port {port} --endpoint-reconciler-type none --authorization-mode RBAC "
    api += f"--tls-cert-file {public.name} --tls-private-key-file {private.name} "
    api += f"--service-account-key-file {public.name} --service-account-issuer npuc-tests "
    api += f"--service-account-signing-key-file {private.name} --token-auth-file users.csv "
    api += "--service-cluster-ip-range 10.0.0.0/24"
    with ExitStack() as stack:
        for name, flags in (("etcd", etcd), ("kube-apiserver", api)):
            log = stack.enter_context(open(tmp_path / f"{name}.log", "w"))
            stack.enter_context(running(program(name), *flags.split(), cwd=tmp_path, stderr=log))
        cluster = Cluster(tmp_path, port, public)
        eventually(lambda: cluster.kubectl("get", "--raw", "/readyz", check=False) == "ok", 120)
        yield cluster


def test_the_manifests_apply_and_the_labeller_has_just_its_rights(cluster, monkeypatch):
    kubectl = cluster.kubectl
    kubectl("apply", "--validate=strict", "-f", ROOT / "deploy")
    # No controller runs, so the pods are made from their templates here. Pod Security judges them.
    objects = [{"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "npuc"}}]
    objects += [{"kind": "Node", "metadata": {"name": x, "labels": {"kept": "1"}}} for x in "ab"]
    for owner in TEMPLATES.values():
        spec = owner["spec"]["template"]["spec"] | {"nodeName": "a"}
        objects.append({"kind": "Pod", "metadata": owner["metadata"], "spec": spec})
    items = [{"apiVersion": "v1", **item} for item in objects]
    kubectl("create", "-f", "-", send={"apiVersion": "v1", "kind": "List", "items": items})
    bound = "--bound-object-kind=Pod", "--bound-object-name=npuc-device-plugin"
    token = kubectl("create", "token", "npuc-labeller", "-n", "npuc-system", *bound).strip()

    def as_labeller(node, change, *flags):
        path = f"/api/v1/nodes/{node}"
        return patched(cluster, token, path + "?dryRun=All" * bool(flags), change)

    def label(node, *flags):
        (labeller,) = TEMPLATES["npuc-device-plugin"]["spec"]["template"]["spec"]["initContainers"]
        pod = {
            "NODE_NAME": node,
            "NPUC_CARDS": "warboy*3",
            "KUBECONFIG": str(cluster.kubeconfig(token)),
        }
        environment = {k: x for k, x in os.environ.items() if not k.startswith("KUBERNETES")} | pod
        return command("npuc", *labeller["args"], *flags, env=environment)

    def labels():
        return json.loads(kubectl("get", "node", "a", "-o", "json"))["metadata"]["labels"]

    cordon = {"spec": {"unschedulable": True}}
    eventually(
        lambda: "only the labels" in as_labeller("a", cordon, "dry")
    )  # The policy has begun.
    assert label("a").returncode == 0
    found = labels()
    wanted = {"npu.family": "warboy", "npu.product": "warboy-simulated", "npu.count": "3"}
    assert {f"npuc.sim/{key}": x for key, x in wanted.items()}.items() < found.items()
    assert found["npuc.sim/driver.version"].startswith(found["npuc.sim/driver.version.major"])
    assert re.fullmatch("[0-9a-f]{7}", found["npuc.sim/driver.reference"])
    assert {"npuc.sim/machine.vendor", "npuc.sim/machine.name"} < found.keys()
    theirs = label("a", "--label-prefix=beta.furiosa.ai")
    assert (theirs.returncode, labels()["beta.furiosa.ai/npu.count"]) == (0, "3")
    label("a", "--label-prefix=beta.furiosa.ai", "--remove")
    other = label("b")
    assert (other.returncode, other.stderr.count("\n")) == (1, 1)
    assert "only the node that it runs on" in other.stderr
    for change in (
        {"labels": {"kept": None}},
        {"labels": {"new": "1"}},
        {"annotations": {"a": "1"}},
    ):
        assert "only the labels of NPUs" in as_labeller("a", {"metadata": change})
    for path in ("/api/v1/nodes", "/api/v1/secrets"):
        assert "Forbidden" in kubectl("get", "--raw", path, token=token, check=False)
    assert (label("a", "--remove").returncode, labels()) == (0, {"kept": "1"})

    # As in a pod, but for the folder in which the kubelet would mount the token.
    (mounted := cluster.folder / "token").write_text(token)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(mounted))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(cluster.authority))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    patch_labels("a", {"npuc.sim/npu.count": "1"}, None)
    assert labels() == {"kept": "1", "npuc.sim/npu.count": "1"}

    # The API server judges the values that come from a firmware's free text.
    monkeypatch.setattr("npuc.serving.k8s.labels.DMI", cluster.folder)
    for text, value in (
        (None, "unknown"),
        ("Dell Inc.\n", "Dell-Inc"),
        (" Standard PC (Q35 + ICH9, 2009)\n", "Standard-PC-Q35-ICH9-2009"),
        ("\u6d6a\u6f6e\n", "unknown"),
        ("x" * 62 + " y", "x" * 62),
    ):
        if text:
            (cluster.folder / "sys_vendor").write_bytes(text.encode())
            (cluster.folder / "product_name").write_text("R750\n")
        patch_labels("a", node_labels("npuc.sim"), None)
        assert labels()["npuc.sim/machine.vendor"] == value
    assert labels()["npuc.sim/machine.name"] == "R750"


def patched(cluster, token, path, change):
    """kubectl would read the node first, which the labeller may not."""
    trust = ssl.create_default_context(cafile=cluster.authority)
    with closing(
        http.client.HTTPSConnection("127.0.0.1", cluster.port, context=trust)
    ) as connection:
        headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/merge-patch+json",
        }
        connection.request("PATCH", path, json.dumps(change), headers)
        return connection.getresponse().read().decode()


def test_the_manifests_fit_the_commands(tmp_path):
    pods = [owner["spec"]["template"]["spec"] for owner in TEMPLATES.values()]
    containers = [x for pod in pods for x in (*pod.get("initContainers", ()), *pod["containers"])]
    ours = [container for container in containers if "/npuc:" in container["image"]]
    assert {container["image"].rpartition(":")[2] for container in ours} == {version("npuc")}
    for container in ours:
        found, words = get_command(build_app()), list(container["args"])
        while hasattr(found, "commands"):
            found = found.commands[words.pop(0)]
        found.make_context("npuc", words)  # It refuses an unknown flag.
    (stored,) = (x["data"] for x in MANIFESTS if x["kind"] == "ConfigMap")
    (tmp_path / "config.yaml").write_text(stored["config.yaml"])
    offered = read_plugin(tmp_path / "config.yaml", "a").resource_name
    assert sum(offered in container["resources"]["limits"] for container in ours) == 1
