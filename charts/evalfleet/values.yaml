# The operator's image: the Dockerfile's `operator` target, wherever you pushed it.
image:
  repository: evalfleet-operator
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# The image of task pods, unless a run names another: the Dockerfile's `task` target.
taskImage:
  repository: evalfleet-task
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# For the operator's pod, as in [{name: registry}]. Task pods run in their run's namespace, and take
# theirs from the run's `runner.pod.imagePullSecrets`.
imagePullSecrets: []

# debug, info, warning or error.
logLevel: info

# How many running tasks have their progress read each second, in the whole cluster. A read fetches the end
# of one pod's log, and writes at most two statuses. Changes of phase are not limited by this.
progressReadsPerSecond: 10

metrics:
  # Serve /metrics, behind a Service. It asks for no credentials, and names every namespace's runs and scores.
  enabled: true
  port: 8080
  # This and prometheusRule need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    # What your Prometheus selects by, as in {release: kube-prometheus-stack}.
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
    # The share of a run's requests that may be given up or refused before it alerts.
    maxErrorRatio: 0.05
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    # Where the sidecar looks. Default: the release's namespace.
    namespace: ""
    labels:
      grafana_dashboard: "1"
    annotations: {}

crds:
  # Install and upgrade the CRDs with the chart. An uninstall leaves them, and so every run, in place.
  install: true

# For each bridge: an account, its token in the Secret <release>-bridge-<name>, and a Role in each of the
# namespaces, which must exist. As in [{name: hpc-a, namespaces: [research]}].
bridges: []

# The rest is about the operator's pod only.
resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 1Gi

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
