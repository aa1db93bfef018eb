# Creates run.yaml every night. Its Job fails unless the run is complete and passes its gates.
#
#   kubectl create configmap nightly --from-file=run.yaml
#   kubectl apply -f cronjob.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nightly
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nightly
rules:
  # `kubectl wait` lists and watches.
  - apiGroups: [evalfleet.dev]
    resources: [evalruns]
    verbs: [create, get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nightly
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nightly}
subjects:
  - {kind: ServiceAccount, name: nightly}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A second try would be a second run.
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: nightly
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: nightly
              # Any image with sh and kubectl.
              image: alpine/kubectl:1.34.1
              env:
                - {name: MANIFEST, value: /nightly/run.yaml}
                - {name: HOME, value: /tmp}
              command:
                - sh
                - -euc
                - |
                  run=$(kubectl create --filename "$MANIFEST" --output name)
                  kubectl wait "$run" --for=condition=Finished --timeout=20h
                  show() { kubectl get "$run" --output "jsonpath=$1"; }
                  show '{.status.message}{"\n"}'
                  test "$(show '{.status.conditions[?(@.type=="Succeeded")].status}')" = True || exit 1
                  test "$(show '{.status.conditions[?(@.type=="GatesPassed")].status}')" = True || exit 3
              resources:
                requests: {cpu: 10m, memory: 64Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: manifest, mountPath: /nightly}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: manifest, configMap: {name: nightly}}
            - {name: tmp, emptyDir: {}}
