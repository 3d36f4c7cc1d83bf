"""kubectl and helm, held to one kubeconfig and to a namespace of the tests' own."""

import base64
import json
import os
import re
import secrets
import socket
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from pronk.analysis.status import fetch_status
from pronk.errors import RunError
from pronk.launch.cluster import tools
from pronk.launch.cluster.fetching import fetch
from pronk.runs.directory import RunDirectory
from pronk.runtime.address import Address
from pronk.runtime.security import Security
from tests.support import processes

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/pronk"
DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
SMALL = tuple(f"{s}.resources.requests.cpu=50m" for s in ("learner", "actors", "weights"))


def wait_for(condition):
    return processes.wait_for(condition, seconds=240, pause=0.5)


def run(*command, stdin=None, **options):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def dashboard_queries(namespace, run):
    """The dashboard's queries, with its variables filled in."""
    text = (CHART / "files/dashboard.json").read_text()
    for name, value in {"$namespace": namespace, "$run": run, "$__rate_interval": "1m"}.items():
        text = text.replace(name, value)
    return [x["expr"] for panel in json.loads(text)["panels"] for x in panel.get("targets", [])]


def has_kubelet(node):
    return bool(node["status"].get("addresses"))


class Cluster:
    def __init__(self, kubeconfig, folder, registry):
        self.kubeconfig, self.folder = str(Path(kubeconfig).absolute()), folder
        self.namespace = f"pronk-test-{secrets.token_hex(3)}"
        self.flags = [f"--kubeconfig={self.kubeconfig}", f"--namespace={self.namespace}"]
        self.registry, self.images = registry, (f"image.registry={registry}", "image.tag=dev")
        self.tunnels = []
        node = next(x for x in self.get("nodes") if not x["spec"].get("taints") and has_kubelet(x))
        self.node = node["metadata"]["name"]
        self.node_address = node["status"]["addresses"][0]["address"]
        classes = (x["metadata"].get("annotations", {}) for x in self.get("storageclasses"))
        self.provisions = any(x.get(DEFAULT_CLASS) == "true" for x in classes)
        self.kubectl("create", "namespace", self.namespace)
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        self.kubectl("label", "namespace", self.namespace, *levels)

    def kubectl(self, *arguments, stdin=None):
        return run("kubectl", *self.flags, *arguments, stdin=stdin)

    def helm(self, *arguments):
        return run("helm", *self.flags, *arguments)

    def pronk(self, *arguments):
        return processes.pronk(*arguments, *self.flags, cwd=self.folder)

    def listed(self, name):
        """What `pronk list --json` says of a run, or None."""
        done = self.pronk("list", "--json")
        assert done.returncode == 0, done.stderr
        return next((run for run in json.loads(done.stdout) if run["name"] == name), None)

    def own_address(self):
        """The address by which pods reach this machine. Connecting this socket sends nothing."""
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((self.node_address, 1))
            return probe.getsockname()[0]

    def tunnel(self, *arguments):
        """Starts `kubectl proxy` or `port-forward`, and returns its address unless it fails."""
        command = ["kubectl", *self.flags, *arguments, "--address=127.0.0.1"]
        log = self.folder / f"tunnel-{len(self.tunnels)}.log"
        with log.open("w") as output:
            self.tunnels.append(process := subprocess.Popen(command, stdout=output, stderr=output))
        processes.wait_for(lambda: "\n" in log.read_text() or process.poll() is not None)
        found = re.search(r"(?:from|on) (127.0.0.1:\d+)", log.read_text())
        return found and Address.parse(found[1])

    def get(self, kind, release=None, component=None):
        labels = {"instance": release, "component": component}
        selector = ",".join(f"app.kubernetes.io/{key}={x}" for key, x in labels.items() if x)
        return json.loads(self.kubectl("get", kind, "-l", selector, "-o", "json"))["items"]

    def render(self, *settings, kind=None):
        text = self.helm("template", "demo", CHART, *(f"--set={x}" for x in settings))
        return [r for r in YAML(typ="safe").load_all(text) if r and kind in (None, r["kind"])]

    def add_volume(self, claim):
        """Without a provisioner, this machine must be the node, and sets a folder aside."""
        if self.provisions:
            return
        (path := self.folder / claim).mkdir()
        on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [self.node]}
        spec = {
            "capacity": {"storage": "10Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": str(path)},
            "claimRef": {"namespace": self.namespace, "name": claim},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        }
        metadata = {"name": f"{self.namespace}-{claim}", "labels": {"test": self.namespace}}
        volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata}
        self.kubectl("create", "-f", "-", stdin=json.dumps({**volume, "spec": spec}))

    def close(self):
        for process in self.tunnels:
            process.kill()
            process.wait()
        print(self.kubectl("get", "all"), self.kubectl("get", "events")[-4000:])
        print(self.kubectl("logs", "-l", "run", "--prefix", "--ignore-errors"))
        self.kubectl("delete", "namespace", self.namespace, "--wait=false")
        self.kubectl("delete", "pv", "-l", f"test={self.namespace}", "--wait=false")


class Release:
    """One run on the cluster, whether Helm made it or not."""

    def __init__(self, cluster, name, volume=True):
        self.cluster, self.name = cluster, name
        self.tls, self._forwarded = {}, None
        if volume:
            cluster.add_volume(f"{name}-run")

    def fetch(self):
        """Returns the folder of a fresh copy of the run."""
        cluster, folder = self.cluster, self.cluster.folder / "fetched" / self.name
        fetch(tools.Cluster(cluster.kubeconfig, "", cluster.namespace), self.name, folder)
        return folder

    def result(self):
        return RunDirectory(self.fetch()).result()

    def install(self, *settings, flags=()):
        settings = (f"--set={x}" for x in (*self.cluster.images, *SMALL, *settings))
        return self.cluster.helm("install", self.name, CHART, *flags, *settings)

    def upgrade(self, *settings, flags=()):
        settings = (f"--set={x}" for x in settings)
        self.cluster.helm("upgrade", self.name, CHART, "--reuse-values", *flags, *settings)

    def get(self, kind, component=None):
        return self.cluster.get(kind, self.name, component)

    def pods(self, component):
        """The names of those that are running, and not on their way out."""
        return [
            pod["metadata"]["name"]
            for pod in self.get("pods", component)
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        ]

    def token(self):
        secret = f"secret/{self.name}-token"
        return base64.b64decode(self.cluster.kubectl("get", secret, "-o=jsonpath={.data.token}"))

    def address(self, service="learner"):
        port = {"learner": 50051, "weights": 50052}[service]
        for pod in self.pods(service):
            return self.cluster.tunnel("port-forward", pod, f":{port}")
        return None

    def security(self):
        return Security(self.token().decode(), **self.tls)

    def wait_for_status(self, condition):
        security = self.security()

        def check():
            self._forwarded = self._forwarded or self.address()
            try:
                status = self._forwarded and fetch_status(self._forwarded, security, 0)
            except RunError:
                status = self._forwarded = None
            return status if status and condition(status) else None

        return wait_for(check)

    def trains_on(self, **expected):
        """Waits until the status has these values, and then until 50 more batches are trained."""
        start = self.wait_for_status(lambda status: status.items() >= expected.items())
        return self.wait_for_status(lambda status: status["batches"] > start["batches"] + 50)

    def wait_for_end(self):
        """Returns Complete or Failed, once nothing of the run is running."""

        def outcome():
            conditions = self.get("jobs", "learner")[-1]["status"].get("conditions", [])
            return {condition["type"] for condition in conditions} & {"Complete", "Failed"}

        (reached,) = wait_for(outcome)
        wait_for(lambda: not any(x["spec"]["replicas"] for x in self.get("deployments")))
        wait_for(
            lambda: all(p["status"]["phase"] in ("Succeeded", "Failed") for p in self.get("pods"))
        )
        return reached

    def download(self):
        folder = self.cluster.folder / "downloads"
        image = {"IMAGE": f"{self.cluster.registry}/pronk-weights:dev"}
        arguments = f"{self.name}-run", folder, *self.cluster.flags
        run(ROOT / "deploy/download-run", *arguments, env=os.environ | image)
        return folder / self.name


def played(run_dir):
    """The mean return of `pronk eval`."""
    report = run(processes.BIN / "pronk", "eval", run_dir, "--episodes=20", "--json")
    return json.loads(report)["return_mean"]
