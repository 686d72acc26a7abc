"""A real Redis Cluster on loopback."""

import subprocess
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import redis

from .servers import PASSWORD, certificate, eventually, free_port, listens, program, running

SLOTS = 16384


class Cluster(NamedTuple):
    url: str
    """Of its first node."""
    nodes: list[redis.Redis]
    """A client of each single node."""


@contextmanager
def redis_cluster(folder, tls, size=3):
    """Primaries with a password, which share the slots evenly."""
    (public, private), nodes, places = certificate(folder), [], []
    with ExitStack() as stack:
        for number in range(size):
            port, bus = free_port(), free_port()
            line = [program("redis-server"), "--bind", "127.0.0.1", "--save", "", "--dir", folder]
            line += ["--requirepass", PASSWORD, "--cluster-enabled", "yes", "--cluster-port", bus]
            line += ["--cluster-config-file", f"{number}.conf", "--port", 0 if tls else port]
            if tls:
                line += ["--tls-port", port, "--tls-cluster", "yes", "--tls-auth-clients", "no"]
                line += ["--tls-cert-file", public, "--tls-key-file", private]
                line += ["--tls-ca-cert-file", public]
            stack.enter_context(running(*line, stdout=subprocess.DEVNULL))
            eventually(lambda port=port: listens(port))
            node = redis.Redis("127.0.0.1", port, password=PASSWORD, ssl=tls, ssl_ca_certs=public)
            nodes.append(stack.enter_context(node))
            first, end = (SLOTS * x // size for x in (number, number + 1))
            node.execute_command("CLUSTER", "ADDSLOTS", *range(first, end))
            for place in places:
                node.execute_command("CLUSTER", "MEET", "127.0.0.1", *place)
            places.append((port, bus))
        eventually(lambda: all(node.cluster("INFO")["cluster_state"] == "ok" for node in nodes))
        address = f":{PASSWORD}@127.0.0.1:{places[0][0]}"
        yield Cluster(
            f"rediss://{address}?ssl_ca_certs={public}" if tls else f"redis://{address}", nodes
        )
