# A bridge on a Slurm login node. docs/bridges.md explains each field.
name: hpc-a
root: /shared/evals
namespaces: [research]
kubeconfig: ~/.config/evalfleet/kubeconfig

directories: [/shared/models]
apiKeys:
  SERVING_KEY: ["https://llm.example.org/v1"]

runners:
  slurm:
    defaults: {partition: gpu, account: nlp, qos: normal, time: "8:00:00", cpus: 8, memory: 64G}
    allow:
      partition: [gpu, gpu-long]
      qos: [normal, low]
