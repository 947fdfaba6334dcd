# scheduler: a second kube-scheduler with Plimsoll as its sidecar. Works on managed clusters.
# extender:  Plimsoll alone, behind mutual TLS, for a scheduler that you configure yourself.
mode: scheduler

# Build the image from the Dockerfile, then load it into the nodes or push it to your registry.
image:
  repository: plimsoll
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Sections of Plimsoll's configuration file, such as {placement: {profile: pack}}.
# On the command line, a fraction needs --set-json: --set would make it a string.
config: {}
# The file's `moves` section, from which the chart also works out the rights that Plimsoll needs.
moves:
  rebalance: shadow # "off", shadow or "on"; in a values file, keep the quotes
  consolidate: false
# A Secret to mount at /etc/plimsoll-prometheus, for the files that config.prometheus names.
prometheusSecret: ""
# A ConfigMap to mount at /etc/plimsoll-model, for the file that config.failures.model names.
modelConfigMap: ""
usageInterval: 15s
extraArgs: []

# The definitions upgrade with the chart and survive an uninstall. Off: apply crds/ yourself.
crds:
  install: true

# No limits: a throttled sidecar misses the scheduler's timeout, and memory follows the cluster's size.
resources:
  requests: {cpu: 100m, memory: 256Mi}

# How long the scheduler waits for Plimsoll before it goes on alone. A hung Plimsoll costs this twice a pod.
timeout: 1s

scheduler:
  name: plimsoll # what pods put in spec.schedulerName
  replicas: 2
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: "" # default: the cluster's version
    pullPolicy: IfNotPresent
  # The API client's rate limit, which caps bindings per second.
  qps: 50
  burst: 100
  resources:
    requests: {cpu: 100m, memory: 128Mi}

extender:
  # The schedulers that will call Plimsoll.
  schedulerNames: [default-scheduler]
  # A fixed address for the Service. Control-plane pods seldom resolve cluster DNS.
  clusterIP: ""
  # A Secret with tls.crt, tls.key and ca.crt (which must have signed the scheduler's certificate).
  # Default: the chart makes a CA and both certificates, and keeps them over upgrades.
  tlsSecret: ""

# Off: history lives in an emptyDir, and a new pod copies it from a running one.
# On: a StatefulSet with a volume for each replica, so history outlives the loss of all pods at once.
persistence:
  enabled: false
  storageClassName: "" # default: the cluster's default class
  size: 2Gi

monitoring:
  # These two need the Prometheus operator. Give them the labels that your Prometheus selects.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# Default: a class of the chart's own, which outranks workloads but never preempts them.
priorityClassName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
# On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
