"""kubectl and helm, held to one kubeconfig and to a namespace of the tests' own."""

import base64
import json
import os
import secrets
import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from pronk.analysis.status import fetch_status
from pronk.errors import RunError
from pronk.runs.directory import RunDirectory
from pronk.service.address import Address
from pronk.service.security import Security
from tests.support import processes

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/pronk"
IMAGES = ("image.registry=localhost", "image.tag=dev", "image.pullPolicy=Never")
SMALL = tuple(f"{s}.resources.requests.cpu=50m" for s in ("learner", "actors", "weights"))


def wait_for(condition):
    return processes.wait_for(condition, seconds=240, pause=0.5)


def run(*command, stdin=None, **options):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


class Cluster:
    def __init__(self, kubeconfig, folder):
        self.kubeconfig, self.folder = str(Path(kubeconfig).absolute()), folder
        self.namespace = f"pronk-test-{secrets.token_hex(3)}"
        self.flags = [f"--kubeconfig={self.kubeconfig}", f"--namespace={self.namespace}"]
        (node,) = self.get("nodes")
        self.node = node["metadata"]["name"]
        self.node_address = node["status"]["addresses"][0]["address"]
        self.kubectl("create", "namespace", self.namespace)
        levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        self.kubectl("label", "namespace", self.namespace, *levels)

    def kubectl(self, *arguments, stdin=None):
        return run("kubectl", *self.flags, *arguments, stdin=stdin)

    def helm(self, *arguments):
        return run("helm", *self.flags, *arguments)

    def get(self, kind, release=None, component=None):
        labels = {"instance": release, "component": component}
        selector = ",".join(f"app.kubernetes.io/{key}={x}" for key, x in labels.items() if x)
        return json.loads(self.kubectl("get", kind, "-l", selector, "-o", "json"))["items"]

    def render(self, *settings, kind=None):
        text = self.helm("template", "demo", CHART, *(f"--set={x}" for x in settings))
        return [r for r in YAML(typ="safe").load_all(text) if r and kind in (None, r["kind"])]

    def add_volume(self, claim):
        """A folder on the node, set aside for the claim of that name."""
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
        return path

    def close(self):
        print(self.kubectl("get", "all"), self.kubectl("get", "events")[-4000:])
        print(self.kubectl("logs", "-l", "run", "--prefix", "--ignore-errors"))
        self.kubectl("delete", "namespace", self.namespace, "--wait=false")
        self.kubectl("delete", "pv", "-l", f"test={self.namespace}", "--wait=false")


class Release:
    """One run on the cluster, whether Helm made it or not."""

    def __init__(self, cluster, name, volume=True):
        self.cluster, self.name = cluster, name
        self.directory = RunDirectory(cluster.add_volume(f"{name}-run") / name) if volume else None
        self.tls = {}

    def install(self, *settings, flags=()):
        settings = (f"--set={x}" for x in (*IMAGES, *SMALL, *settings))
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
        if service == "learner":
            return Address(self.get("services", service)[0]["spec"]["clusterIP"], 50051)
        return Address(self.get("pods", service)[0]["status"]["podIP"], 50052)

    def security(self):
        return Security(self.token().decode(), **self.tls)

    def wait_for_status(self, condition):
        address, security = self.address(), self.security()

        def check():
            try:
                status = fetch_status(address, security, 0)
            except RunError:
                return None
            return status if condition(status) else None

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
        wait_for(lambda: not self.get("deployments"))
        wait_for(
            lambda: all(p["status"]["phase"] in ("Succeeded", "Failed") for p in self.get("pods"))
        )
        return reached

    def download(self):
        folder = self.cluster.folder / "downloads"
        image = {"IMAGE": "localhost/pronk-weights:dev"}
        arguments = f"{self.name}-run", folder, *self.cluster.flags
        run(ROOT / "deploy/download-run", *arguments, env=os.environ | image)
        return folder / self.name


def played(run_dir):
    """The mean return of `pronk eval`."""
    report = run(processes.BIN / "pronk", "eval", run_dir, "--episodes=20", "--json")
    return json.loads(report)["return_mean"]
