"""The cluster suite. docs/contributing.md says what it needs."""

import json
import os
import secrets
import subprocess
import urllib.parse
import urllib.request

import fsspec
import pytest

from pronk.launch.local.network import Ports
from tests.support.cluster import Cluster
from tests.support.processes import wait_for


def pytest_addoption(parser):
    parser.addoption("--kubeconfig", help="Of a cluster that these tests may use.")
    parser.addoption("--registry", default="localhost", help="The prefix of the images' names.")


@pytest.fixture(scope="module")
def cluster(request, tmp_path_factory):
    """A new namespace that enforces the restricted Pod Security level."""
    if not (kubeconfig := request.config.getoption("kubeconfig")):
        pytest.exit("name a cluster with --kubeconfig; the default one is never used", 2)
    registry = request.config.getoption("registry")
    cluster = Cluster(kubeconfig, tmp_path_factory.mktemp("cluster"), registry)
    yield cluster
    cluster.close()


@pytest.fixture(scope="module")
def minio(cluster):
    """The variables that lead to a new MinIO here, which has a bucket named `runs`."""
    ports = Ports()
    address = ports.take(cluster.own_address())
    user, password = secrets.token_hex(8), secrets.token_hex(16)
    settings = {"ROOT_USER": user, "ROOT_PASSWORD": password, "BROWSER": "off", "UPDATE": "off"}
    server = subprocess.Popen(
        ["minio", "server", "--quiet", "--address", str(address), cluster.folder / "minio"],
        env=os.environ | {f"MINIO_{name}": value for name, value in settings.items()},
    )
    try:
        wait_for(lambda: _fetch(f"http://{address}/minio/health/cluster") is not None)
        endpoint = f"http://{address}"
        fsspec.filesystem("s3", key=user, secret=password, endpoint_url=endpoint).mkdir("runs")
        yield {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": password,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
    finally:
        server.kill()
        server.wait()
        ports.close()


@pytest.fixture
def s3(minio, monkeypatch):
    for name, value in minio.items():
        monkeypatch.setenv(name, value)
    return minio


@pytest.fixture(scope="module")
def prometheus(cluster):
    """Asks a real Prometheus, which finds and labels pods as the chart's PodMonitor says.

    It scrapes through the API server, since this machine may have no route to the pods.
    """
    ports = Ports()
    address = ports.take()
    (monitor,) = cluster.render("monitoring.podMonitor.enabled=true", kind="PodMonitor")
    (endpoint,), pod = monitor["spec"]["podMetricsEndpoints"], "__meta_kubernetes_pod"
    labels = {"namespace": "__meta_kubernetes_namespace", "pod": f"{pod}_name"}
    labels |= {name: f"{pod}_label_{name}" for name in monitor["spec"]["podTargetLabels"]}
    keep = {"source_labels": [f"{pod}_container_port_name"], "regex": endpoint["port"]}
    through_api = {
        "source_labels": [f"{pod}_name", f"{pod}_container_port_number"],
        "separator": ":",
        "target_label": "__metrics_path__",
        "replacement": f"/api/v1/namespaces/{cluster.namespace}/pods/$1/proxy/metrics",
    }
    labels["instance"] = "__address__"
    proxy = cluster.tunnel("proxy", "--port=0")
    discovery = {"role": "pod", "kubeconfig_file": cluster.kubeconfig}
    job = {
        "job_name": "pronk",
        "kubernetes_sd_configs": [{**discovery, "namespaces": {"names": [cluster.namespace]}}],
        "relabel_configs": [
            {**keep, "action": "keep"},
            *({"source_labels": [x], "target_label": name} for name, x in labels.items()),
            through_api,
            {"target_label": "__address__", "replacement": str(proxy)},
        ],
    }
    config = cluster.folder / "prometheus.json"
    config.write_text(json.dumps({"global": {"scrape_interval": "2s"}, "scrape_configs": [job]}))
    server = subprocess.Popen(
        [
            *("prometheus", f"--config.file={config}", f"--web.listen-address={address}"),
            *(f"--storage.tsdb.path={cluster.folder / 'tsdb'}", "--log.level=warn"),
        ]
    )

    def ask(path, **query):
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(query)}"
        return json.loads(_fetch(url))["data"]

    try:
        wait_for(lambda: _fetch(f"http://{address}/-/ready"))
        yield ask
    finally:
        server.kill()
        server.wait()
        ports.close()


def _fetch(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            return response.read()
    except OSError:
        return None
