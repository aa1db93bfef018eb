# A claim for runs, and an idle pod through which `kubectl cp` reaches it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: evals
spec:
  # Any cluster has this, and it keeps a run on one node. With ReadWriteMany its pods spread.
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: evals-files
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: files
      image: busybox:1.37
      command: [sleep, "2147483647"]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: evals, mountPath: /volume}
  volumes:
    - name: evals
      persistentVolumeClaim: {claimName: evals}
