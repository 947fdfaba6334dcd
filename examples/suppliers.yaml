# Three sites. Label their nodes with `site`, or plan without a cluster:
#   plimsoll plan -f examples/suppliers.yaml examples/workflows.yaml
apiVersion: plimsoll.dev/v1alpha1
kind: EdgeSupplier
metadata: {name: harbour}
spec:
  nodeSelector: {matchLabels: {site: harbour}}
  capacity: {cpu: "64", memory: 256Gi}
  speed: 1.5
  price: {perCoreHour: 0.01, perPeriod: 4.2, period: 1h}
  complaintBudget: 9.5
---
apiVersion: plimsoll.dev/v1alpha1
kind: EdgeSupplier
metadata: {name: hill}
spec:
  nodeSelector: {matchLabels: {site: hill}}
  capacity: {cpu: "16", memory: 64Gi}
  price: {perCoreHour: 0.03}
---
apiVersion: plimsoll.dev/v1alpha1
kind: EdgeSupplier
metadata: {name: vault}
spec:
  nodeSelector: {matchLabels: {site: vault}}
  capacity: {cpu: "8", memory: 32Gi}
  price: {perCoreHour: 0.4}
  security: 0.9
