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

crds:
  # Install and upgrade the CRDs with the chart. An uninstall leaves them, and so every run, in place.
  install: true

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
