apiVersion: v2
name: kubelet-gate
description: Fine-grained rights and an audit trail for the kubelet API
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0" # tokens name their node from 1.30
keywords: [kubelet, rbac, audit, security]
