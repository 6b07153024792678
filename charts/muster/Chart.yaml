apiVersion: v2
name: muster
description: Distributed training on Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
# The CRD's rules use CEL's optional values.
kubeVersion: '>=1.29.0-0'
