apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "evalfleet.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "evalfleet.labels" . | nindent 4 }}
spec:
  # There is no leader election, so two operators must not overlap, even in an upgrade.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "evalfleet.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "evalfleet.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "evalfleet.name" . }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ include "evalfleet.image" (list . .Values.image) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - evalfleet
            - operator
            - --task-image={{ include "evalfleet.image" (list . .Values.taskImage) }}
            - --task-image-pull-policy={{ .Values.taskImage.pullPolicy }}
            - --health-port=8081
            - --log-level={{ .Values.logLevel }}
            - --progress-reads-per-second={{ .Values.progressReadsPerSecond }}
            {{- if .Values.metrics.enabled }}
            - --metrics-port={{ .Values.metrics.port }}
            {{- end }}
          ports:
            - name: health
              containerPort: 8081
            {{- if .Values.metrics.enabled }}
            - name: metrics
              containerPort: {{ .Values.metrics.port }}
            {{- end }}
          # Patient, since tasks that fill the node's cores must not get the operator restarted.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 6
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
