apiVersion: plimsoll.dev/v1alpha1
kind: PodMove
metadata:
  name: db-0-5c1e9a07
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
spec:
  pod: db-0
  podUid: 0b6f3c1e-7a52-4d0e-9a41-2f8d6c5b7e10
  controller: StatefulSet/db
  workload: StatefulSet/db
  member: db-0
  schedulerName: plimsoll
  reason: CpuOverload
  source: node-a
  destination: node-b
  riskSaved: 0.729
  riskAdded: 0.004
status:
  phase: Succeeded
  message: ready on node-b
  changedAt: "2026-01-01T00:01:10.500000Z"
  evictedAt: "2026-01-01T00:00:30.250000Z"
  refusals: 0
  replacement:
    uid: 9d2a4e77-13c8-4b6f-8e05-6a1c0f3d9b24
    node: node-b
