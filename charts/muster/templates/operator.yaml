apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
data:
  values.yaml: | {{- include "muster.settings" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "muster.labels" . | nindent 8 }}
      annotations:
        # The operator reads its settings once, so a change must replace it.
        checksum/settings: {{ include "muster.settings" . | sha256sum | quote }}
    spec:
      serviceAccountName: muster-operator
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.operator.nodeSelector }}
      tolerations: {{ toJson .Values.operator.tolerations }}
      containers:
      - name: operator
        image: {{ include "muster.operatorImage" . | quote }}
        imagePullPolicy: {{ .Values.imagePullPolicy | quote }}
        command: [/opt/muster/bin/muster-operator]
        args:
        - --values=/etc/muster/values.yaml
        - --webhook-configuration=muster
        - --webhook-port={{ .Values.webhook.port }}
        {{- range .Values.operator.extraArgs }}
        - {{ quote . }}
        {{- end }}
        ports:
        - {name: webhook, containerPort: {{ .Values.webhook.port }}}
        readinessProbe:
          httpGet: {path: /readyz, port: webhook, scheme: HTTPS}
          periodSeconds: 2
          timeoutSeconds: 5
        resources: {{ toJson .Values.operator.resources }}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
        - {name: settings, mountPath: /etc/muster, readOnly: true}
      volumes:
      - {name: settings, configMap: {name: muster-operator}}
