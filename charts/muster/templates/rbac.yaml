apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-operator
  labels: {{- include "muster.labels" . | nindent 4 }}
rules:
- {apiGroups: [muster.dev], resources: [trainingjobs], verbs: [list, watch]}
# An owner reference that blocks deletion needs the right to update its owner's finalizers.
- {apiGroups: [muster.dev], resources: [trainingjobs/status, trainingjobs/finalizers], verbs: [update]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [services], verbs: [list, watch, create]}
- {apiGroups: [""], resources: [secrets], verbs: [get, create]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [muster]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-operator
  labels: {{- include "muster.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-operator}
subjects:
- {kind: ServiceAccount, name: muster-operator, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
rules:
- {apiGroups: [""], resources: [secrets], resourceNames: [muster-webhook], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "muster.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-operator}
subjects:
- {kind: ServiceAccount, name: muster-operator, namespace: {{ .Release.Namespace | quote }}}
