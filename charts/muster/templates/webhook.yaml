# The operator fills this Secret and the webhook's caBundle.
apiVersion: v1
kind: Secret
metadata:
  name: muster-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
type: Opaque
---
apiVersion: v1
kind: Service
metadata:
  name: muster-webhook
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  selector: {{- include "muster.selector" . | nindent 4 }}
  ports:
  - {name: webhook, port: 443, targetPort: {{ .Values.webhook.port }}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: muster
  labels: {{- include "muster.labels" . | nindent 4 }}
webhooks:
- name: trainingjobs.muster.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: {{ .Values.webhook.failurePolicy | quote }}
  clientConfig:
    service: {name: muster-webhook, namespace: {{ .Release.Namespace | quote }}, path: /validate}
  rules:
  - {apiGroups: [muster.dev], apiVersions: [v1alpha1], resources: [trainingjobs], operations: [CREATE, UPDATE]}
  # Labels and finalizers can change, and so a job can be deleted, while the operator is down.
  matchConditions:
  - name: new-or-changed
    expression: oldObject == null || object.spec != oldObject.spec
