apiVersion: v2
name: muster
description: Distributed training on Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
# The webhook's matchConditions need it.
kubeVersion: '>=1.28.0-0'
