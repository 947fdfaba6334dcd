apiVersion: v2
name: plimsoll
description: A Kubernetes scheduler that places pods by what they will use
type: application
version: 0.1.0
appVersion: 0.1.0
# The "-0" admits the versions of managed clusters, such as v1.33.4-eks-abc.
kubeVersion: ">=1.31.0-0"
keywords: [scheduler, extender, placement]
