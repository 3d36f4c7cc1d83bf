# The run's config, as `pronk config` prints it; `preset: NAME` starts from a preset.
# With neither `preset` nor `env.id`, it starts from `cartpole`.
config: {}

# Of the services' logs: text, or json for an object to a line.
logFormat: text

image:
  # Goes before each repository that has no slash, like registry.example.com/team.
  registry: ""
  # Empty is the chart's appVersion. A learner with GPUs adds -cuda.
  tag: ""
  pullPolicy: IfNotPresent

learner:
  # Pods that share each batch. Each has all the values below.
  pods: 1
  # In each pod, and each is a rank. With a GPU, the learner refuses to train on the CPU.
  gpus: 0
  gpuResource: nvidia.com/gpu
  # Crashes after which the run counts as failed. Evictions and deletions don't count.
  retries: 6
  # Rewinds the run to `best` or a checkpoint's name, once. To do so again, add #2 or any other tag.
  resumeFrom: ""
  # The keys from here on are the same for all three services.
  image:
    repository: pronk-learner
    tag: ""
  imagePullSecrets: []
  # A service computes on as many threads as the cores that it requests.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccount:
    # One that exists already. Empty makes one, with these annotations.
    name: ""
    annotations: {}

actors:
  # Actor pods. They hold nothing, so they suit spot nodes.
  count: 2
  autoscaler:
    # Follows pronk_learner_wanted_actors, which an external metrics API must serve.
    enabled: false
    min: 1
    max: 32
  image:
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
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccount:
    name: ""
    annotations: {}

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
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccount:
    name: ""
    annotations: {}

# The run directory. `helm uninstall` leaves it.
storage:
  # Object storage, like s3://bucket/run, in place of a volume. Keys go in learner.envFrom.
  url: ""
  # A claim that exists already. The run is in a folder of it with the release's name.
  existingClaim: ""
  # Or else a new claim. Empty is the cluster's default class.
  storageClass: ""
  size: 10Gi

auth:
  # A Secret with the key `token`. Empty makes one, which upgrades keep.
  existingSecret: ""

tls:
  # A Secret with tls.crt, tls.key and ca.crt, which turns TLS on.
  # Its certificate names RELEASE-learner and RELEASE-weights.
  existingSecret: ""
  # Servers ask for client certificates too.
  mutual: false
  # The actors' own Secret, in the same form. Empty is the one above.
  existingActorSecret: ""

# Deletes the run's other pods once its learner has finished or failed for good.
# Without it they sleep. It has a service account and a Role of its own, and the weight store's
# image, imagePullSecrets and placement.
sweeper:
  enabled: true
  podLabels: {}
  podAnnotations: {}

networkPolicy:
  enabled: true
  # Who may scrape metrics.
  metricsFrom:
    - namespaceSelector: {}
  # Who may call the learner and the weight store, besides the run's own pods.
  clientsFrom: []

monitoring:
  # These two need the Prometheus Operator. Its Prometheus may select them by label.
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

# These meet the restricted Pod Security level.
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
