# An environment's id or a preset, as `pronk train` takes it. An environment gets the same recipe as
# it does there, and `config` changes that recipe.
what: ""

# The run's settings, as `pronk config` prints them. Without `what`, this is a config file, in which
# `preset: NAME` starts from a preset. An `env.id` with no `preset`, `algo`, `model` or `connectors`
# beside it counts as `what`. With no environment at all, the run starts from `cartpole`.
config: {}

# The same as text, for --set-file. Helm can't drop its nulls or round its numbers.
configText: ""

# Who the run is for. `pronk submit` sets it, and asks before it replaces another's run.
submitter: ""

# Labels for every object and pod of the run.
commonLabels: {}

# A LocalQueue of Kueue. The learner's Job waits there, and the other pods start once it is admitted.
queue: ""
# Holds the run back, or pauses it after a checkpoint. Until this is false, only the sweeper runs.
suspend: false

# How long an ended run's Jobs, Deployments and Services are kept. 0 is for good. The run directory
# never expires.
expireAfterHours: 168

code:
  # Secrets whose `code` keys, joined in order, are a zip file with a folder named `source`. The
  # learner and the actors work in that folder, and install its requirements.txt. `pronk submit`
  # makes these.
  secrets: []
  # Whether it has that file. One pod then installs the requirements, and hands them to the others.
  hasRequirements: false

# The format of the services' logs: text, or json for one object per line.
logFormat: text

image:
  # A prefix for each repository that has no slash, such as registry.example.com/team.
  registry: ""
  # Defaults to the chart's appVersion. A learner with GPUs adds -cuda to it. For CUDA 12, set
  # learner.image.tag to the whole tag, such as 0.2.0-cuda12.
  tag: ""
  pullPolicy: IfNotPresent

learner:
  # The number of learner pods that share each batch. The values below apply to each pod. Pods after
  # the first form the Deployment RELEASE-followers, and need no volume.
  pods: 1
  # The number of GPUs in each pod. Each GPU gets one rank (see docs/how-to/gpu.md). Above 0, the
  # learner refuses to fall back to the CPU.
  gpus: 0
  gpuResource: nvidia.com/gpu
  # How many crashes are retried before the run fails. Evictions and deletions don't count.
  retries: 6
  # Lets a drain or a cluster's autoscaler evict the learner, which then resumes from a checkpoint.
  evictable: false
  # Rewinds the run to `best` or a checkpoint's name, once. To do so again, add #2 or any other tag.
  resumeFrom: ""
  # The keys from here on are the same for all three services.
  image:
    repository: pronk-learner
    tag: ""
  imagePullSecrets: []
  # A service uses one compute thread for each CPU that it requests.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  runtimeClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccount:
    # An existing service account. If empty, the chart creates one with these annotations.
    name: ""
    annotations: {}

actors:
  # The number of actor pods.
  count: 2
  # Tolerates and prefers the spot nodes of GKE, EKS, Karpenter and AKS. Actors keep no state.
  spot: false
  autoscaler:
    # Has the sweeper scale the actors to the number that the learner can use, in place of `count`.
    enabled: false
    min: 1
    max: 32
  image:
    # pronk-actor-slim has no torch, and suits built-in networks (see docs/how-to/images.md).
    repository: pronk-actor
    tag: ""
  imagePullSecrets: []
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  runtimeClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccount:
    name: ""
    annotations: {}

# With config.actors.clients, that many pods run the environments. They are like the actors' pods,
# except for the keys that are set here.
clients:
  resources:
    requests: {cpu: 500m, memory: 256Mi}

# `pronk serve` for this run, as the Service RELEASE-server. It outlasts the training. Its pods are
# like the actors', with the learner's env, envFrom and serviceAccount, except for the keys that are
# set here. With a volume that only one node can mount, they must run on the learner's node.
server:
  replicas: 0
  # `best` and `newest` are followed as the run goes on.
  checkpoint: best
  deterministic: false
  resources:
    requests: {cpu: 500m, memory: 256Mi}

weights:
  replicas: 1
  image:
    repository: pronk-weights
    tag: ""
  imagePullSecrets: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  runtimeClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccount:
    name: ""
    annotations: {}

# Where the run directory is kept. `helm uninstall` does not delete it.
storage:
  # An object storage URL, such as s3://bucket/run, to use instead of a volume. Put its credentials
  # in learner.envFrom.
  url: ""
  # The same, but the run goes in a folder under this URL that is named after the release.
  baseUrl: ""
  # An existing volume claim. The run goes in a folder that is named after the release.
  existingClaim: ""
  # Without any of those, the chart creates a claim. An empty class means the cluster's default.
  storageClass: ""
  size: 10Gi
  # Has a Job create that claim, so that deleting the rendered manifests doesn't delete the run.
  createInCluster: false

auth:
  # A Secret with the key `token`, and with `client-token` if there are clients or a server. If
  # empty, the chart creates one and keeps it across upgrades.
  existingSecret: ""
  # Has a Job create that Secret, for `helm template` and Argo CD, which would otherwise render a new
  # token each time. `helm uninstall` does not delete such a Secret.
  createInCluster: false

tls:
  # A Secret with tls.crt, tls.key and ca.crt, which turns TLS on. Its certificate must name
  # RELEASE-learner and RELEASE-weights, and for clients RELEASE-actors or RELEASE-server. See
  # docs/how-to/security.md.
  existingSecret: ""
  # Whether servers also require client certificates.
  mutual: false
  # A separate Secret for the actors, with the same keys. If empty, they use existingSecret.
  existingActorSecret: ""

# The small containers: the sweeper, the expirer, the Jobs that make a token or a claim, the server
# of packages, `helm test`, and the reader for `pronk fetch`.
helpers:
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {cpu: 500m, memory: 256Mi}

# The sweeper is a Job that gives the run's Deployments their pods while the learner has a node, and
# none while it waits or once it has ended. Without it, those pods are always there. It uses the
# weight store's image, imagePullSecrets and placement. Its Role may list the namespace's pods, and
# scale this run's Deployments.
sweeper:
  enabled: true
  # A new sweeper leaves a Deployment alone that already has several pods, as after `kubectl scale`.
  keepsCounts: false
  # Kubernetes doesn't replace a learner whose node has died, so the sweeper has its Job start
  # another pod. For that, its Role may patch that one Job.
  replacesLostLearner: true
  # Deletes the lost pod instead, which lets its volume move before the node is removed. For that,
  # its Role may patch and delete any pod in the namespace.
  deletesLostPods: false
  podLabels: {}
  podAnnotations: {}

networkPolicy:
  enabled: true
  # Who may scrape metrics.
  metricsFrom:
    - namespaceSelector: {}
  # Who may call the learner and the weight store, besides the run's own pods.
  clientsFrom: []
  # Who may ask the actors or the server for actions, besides those.
  simulatorsFrom: []

monitoring:
  # podMonitor and prometheusRule need the Prometheus Operator, which may select them by label.
  podMonitor:
    enabled: false
    interval: 15s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar. The dashboard serves all runs, so one release is enough.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# These meet the restricted Pod Security level. On OpenShift, which assigns its own ids, the chart
# leaves out those that are 10001.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
