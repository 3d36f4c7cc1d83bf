"""What the chart renders, as Helm, the API server and promtool judge it."""

import json
import shutil

import pytest
from ruamel.yaml import YAML

import pronk
from tests.support.cluster import CHART, ROOT, dashboard_queries, run

EVERYTHING = (
    "what=Acrobot-v1,code.secrets={first,second},code.hasRequirements=true,actors.spot=true,auth.createInCluster=true",
    "learner.gpus=1",
    "tls.existingSecret=certs,tls.mutual=true,tls.existingActorSecret=actor-certs",
    "actors.autoscaler.enabled=true",
    "monitoring.dashboard.enabled=true",
    "networkPolicy.clientsFrom[0].ipBlock.cidr=10.0.0.0/8",
    *(
        f"{service}.{setting}"
        for service in ("learner", "actors", "weights")
        for setting in (
            f"image.repository=my-{service}",
            f"imagePullSecrets[0].name=pull-{service}",
            f"env[0].name=OWN_{service}",
            f"envFrom[0].secretRef.name=env-{service}",
            f"volumes[0].name=own-{service}",
            f"volumes[0].configMap.name=files-{service}",
            f"volumeMounts[0].name=own-{service}",
            "volumeMounts[0].mountPath=/own",
            f"runtimeClassName=runtime-{service}",
            f"nodeSelector.pool=pool-{service}",
            f"tolerations[0].key=spot-{service}",
            f"podLabels.team=team-{service}",
            f"serviceAccount.name=account-{service}",
        )
    ),
)


def test_it_lints_and_has_the_packages_version(cluster):
    cluster.helm("lint", "--strict", CHART)
    assert f"appVersion: {pronk.__version__}\n" in cluster.helm("show", "chart", CHART)


def test_every_option_reaches_its_own_service_and_is_accepted(cluster):
    resources = cluster.render(*EVERYTHING)
    resources = [
        r for r in resources if r["kind"] != "Pod"
    ]  # That needs its RuntimeClass to exist.
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": resources})
    cluster.kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-f", "-", stdin=listed)
    assert {"PodDisruptionBudget", "NetworkPolicy"} <= {r["kind"] for r in resources}

    workloads = [r for r in resources if r["kind"] in ("Job", "Deployment")]
    specs = {r["metadata"]["labels"]["app.kubernetes.io/component"]: r["spec"] for r in workloads}
    assert "replicas" not in specs["actors"]  # The sweeper sets it.
    for service in ("learner", "actors", "weights"):
        text = json.dumps(specs[service])
        for prefix in ("my", "pull", "env", "own", "files", "pool", "spot", "team", "account"):
            assert f"{prefix}-{service}" in text
        assert f"OWN_{service}" in text
        assert specs[service]["template"]["spec"]["runtimeClassName"] == f"runtime-{service}"
        assert ("actor-certs" in text) == (service == "actors")


def test_a_users_own_variable_and_registry_replace_the_charts(cluster):
    own = "actors.env[0].name=PRONK_THREADS,actors.image.repository=example.org/mine"
    actors, weights = map(json.dumps, cluster.render(own, "image.registry=ours", kind="Deployment"))
    assert actors.count("PRONK_THREADS") == actors.count('"example.org/mine:') == 1
    assert '"ours/pronk-weights:' in weights


def test_actors_get_no_private_key_unless_they_must_show_a_certificate(cluster):
    actors, weights = map(json.dumps, cluster.render("tls.existingSecret=certs", kind="Deployment"))
    assert ("ca.crt" in actors, "tls.key" in actors, "tls.key" in weights) == (True, False, True)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("actors.replicas=3", "'replicas' not allowed"),
        ("actors.count=-1", "actors/count"),
        ("config.alg.lr=1", "'alg' not allowed"),
        ("storage.url=s3://key:secret@bucket", "storage/url"),
        ("storage.url=s3://bucket,storage.existingClaim=mine", "not both"),
        ("config.seed=1,configText=seed: 2", "config or configText"),
        ("learner.pods=2,config.learner.ranks=3", "a multiple of learner.pods"),
        ("tls.mutual=true", "need tls.existingSecret"),
        ("queue=main,sweeper.enabled=false", "need sweeper.enabled"),
        ("actors.autoscaler.enabled=true,actors.autoscaler.min=99", "at most"),
    ],
)
def test_bad_values_are_refused_by_name(cluster, setting, message):
    with pytest.raises(AssertionError, match=message):
        cluster.render(setting)


def test_without_a_sweeper_the_deployments_have_their_counts(cluster):
    deployments = cluster.render("sweeper.enabled=false,actors.count=5", kind="Deployment")
    assert [x["spec"]["replicas"] for x in deployments] == [5, 1]


def test_the_dashboard_finds_a_runs_gpus_under_either_label_of_their_pod(cluster):
    (query,) = (x for x in dashboard_queries("team", "a") if "GPU_UTIL" in x)
    series = {
        'process_start_time_seconds{namespace="team",pod="one",run="a"}': 7,
        'process_start_time_seconds{namespace="team",pod="two",run="a"}': 7,
        'DCGM_FI_DEV_GPU_UTIL{namespace="team",pod="one"}': 20,
        'DCGM_FI_DEV_GPU_UTIL{pod="x",exported_namespace="team",exported_pod="two"}': 40,
        'DCGM_FI_DEV_GPU_UTIL{namespace="team",pod="another"}': 99,
    }
    inputs = [{"series": name, "values": str(x)} for name, x in series.items()]
    check = {
        "expr": query,
        "eval_time": "0m",
        "exp_samples": [{"labels": '{run="a"}', "value": 30}],
    }
    tests = [{"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}]
    (path := cluster.folder / "gpus.json").write_text(json.dumps({"tests": tests}))
    assert "SUCCESS" in run("promtool", "test", "rules", path)


def test_the_alerts_fire_when_they_should_and_only_then():
    assert "SUCCESS" in run("promtool", "test", "rules", ROOT / "tests/cluster/alerts.yaml")


def test_a_releases_alerts_are_about_its_own_run(cluster):
    (rule,) = cluster.render("monitoring.prometheusRule.enabled=true", kind="PrometheusRule")
    (path := cluster.folder / "rules.json").write_text(json.dumps(rule["spec"]))
    assert "8 rules found" in run("promtool", "check", "rules", path)
    for alert in rule["spec"]["groups"][0]["rules"]:
        own = f'{{namespace="{cluster.namespace}", run="demo"'
        assert alert["expr"].count(own) == alert["expr"].count("pronk_") > 0


def test_each_gpu_of_each_learner_pod_is_a_rank(cluster):
    resources = cluster.render("learner.pods=3,learner.gpus=2,tls.existingSecret=certs")
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": resources})
    cluster.kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-f", "-", stdin=listed)
    workloads = [r for r in resources if r["kind"] in ("Job", "Deployment")]
    specs = {r["metadata"]["labels"]["app.kubernetes.io/component"]: r["spec"] for r in workloads}
    assert '"followers=2"' in json.dumps(specs["sweeper"])
    assert "learner.device=cuda learner.ranks=6" in json.dumps(specs["learner"])
    assert "persistentVolumeClaim" not in json.dumps(specs["followers"])
    for component in ("learner", "followers"):
        (container,) = specs[component]["template"]["spec"]["containers"]
        assert {"name": "PRONK_LOCAL_RANKS", "value": "2"} in container["env"]
        assert container["resources"]["limits"] == {"nvidia.com/gpu": 2}
        assert "/dev/shm" in [mount["mountPath"] for mount in container["volumeMounts"]]


def pod_specs(resources):
    workloads = (r for r in resources if r["kind"] in ("Job", "Deployment"))
    label = "app.kubernetes.io/component"
    return {r["metadata"]["labels"][label]: r["spec"]["template"]["spec"] for r in workloads}


@pytest.mark.parametrize(
    ("setting", "has_recipe"),
    [
        ("config.env.id=Acrobot-v1,config.stop.steps=5", True),
        ("what=Acrobot-v1,config.algo.lr=1e-3", True),
        ("config.env.id=Acrobot-v1,config.algo.lr=1e-3", False),
        ("config.env.id=Acrobot-v1,config.preset=discrete", False),
        ("config.seed=1", False),
    ],
)
def test_a_config_that_says_how_to_learn_gets_no_recipe(cluster, setting, has_recipe):
    assert ("initContainers" in pod_specs(cluster.render(setting))["learner"]) == has_recipe


@pytest.mark.parametrize("key", ["gpus", r"resources.limits.nvidia\.com/gpu"])
@pytest.mark.parametrize("gpus", [0, 1])
def test_the_recipe_is_told_of_the_learners_gpu(cluster, key, gpus):
    learner = pod_specs(cluster.render(f"what=ALE/Pong-v5,learner.{key}={gpus}"))["learner"]
    assert ("--has-gpu" in learner["initContainers"][-1]["args"]) == bool(gpus)


def test_the_number_of_actors_is_no_part_of_the_learners_job(cluster):
    few, many = (cluster.render(f"what=Acrobot-v1,actors.count={n}", kind="Job") for n in (1, 9))
    assert few[0] == many[0]
    assert "-learner-" in few[0]["metadata"]["name"]


def test_only_pods_that_ask_for_a_gpu_or_a_spot_node_tolerate_one(cluster):
    specs = pod_specs(cluster.render(r"actors.spot=true,actors.resources.limits.nvidia\.com/gpu=1"))
    tolerated = {
        name: {x["key"] for x in spec["tolerations"] if x["effect"] == "NoSchedule"}
        for name, spec in specs.items()
    }
    spot = {"cloud.google.com/gke-spot", "kubernetes.azure.com/scalesetpriority"}
    assert tolerated.pop("actors") == {"nvidia.com/gpu", *spot}
    assert not any(tolerated.values())
    assert [name for name, spec in specs.items() if "affinity" in spec] == ["actors"]


def test_openshift_gets_to_choose_the_user(cluster):
    assert "10001" in cluster.helm("template", "demo", CHART)
    assert "10001" not in cluster.helm("template", "demo", CHART, "-a=security.openshift.io/v1")


def test_the_values_of_the_last_release_still_render(cluster):
    """`helm upgrade --reuse-values` gives the templates none of the later defaults."""
    chart = shutil.copytree(CHART, cluster.folder / "reused")
    released = (ROOT / "tests/compatibility/names.txt").read_text().splitlines()

    def only_released(values, prefix=""):
        return {
            key: only_released(x, f"{prefix}{key}.") if isinstance(x, dict) else x
            for key, x in values.items()
            if f"chart {prefix}{key}" in released
        }

    values = only_released(YAML(typ="safe").load(CHART / "values.yaml"))
    (chart / "values.yaml").write_text(json.dumps(values))
    assert "name: recipe" in cluster.helm("template", "demo", chart, "--set=config.env.id=A-v0")
