# A Workflow, one of its Jobs and a supplier, as a cluster holds them.
apiVersion: plimsoll.dev/v1alpha1
kind: Workflow
metadata: {name: fit, namespace: grid, uid: w1}
spec:
  tasks: [{name: train, shards: 3, duration: 1h, retries: 1, image: trainer}]
status:
  phase: Running
  progress: 1/3
  cost: 14.0
  tasks:
    train: {done: "0", reruns: {"1": {attempts: 1, failures: 1}}}
  suppliers:
    harbour: {coreHours: 2.0, cost: 14.0, periods: "0"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: fit-train-0a1b2c3d-1-1
  namespace: grid
  uid: j1
  creationTimestamp: "1970-01-01T00:30:00Z"
  ownerReferences: [{apiVersion: plimsoll.dev/v1alpha1, kind: Workflow, name: fit, uid: w1}]
  annotations:
    plimsoll.dev/terms-v1: >-
      {"task":"train","shard":1,"attempt":1,"supplier":"harbour","request":{"cpu":1.0,"memory":0.0},
      "duration":3600.0,"complaintRate":0.5,"isBacklog":false,"perCoreHour":2.0,"perPeriod":10.0,
      "period":3600.0,"transferCost":0.0}
status:
  conditions: [{type: Complete, status: "True", lastTransitionTime: "1970-01-01T01:30:00Z"}]
---
apiVersion: plimsoll.dev/v1alpha1
kind: EdgeSupplier
metadata: {name: harbour}
spec:
  price: {perCoreHour: 2, perPeriod: 10}
status:
  bill: {cost: 14.0, coreHours: 2.0, meteredUntil: 1800.0, paidUntil: 3600.0, complaints: 1.0, backlog: 0.0}
  learned: {speed: 0.8, reliability: 1.0, runs: 1, at: 1700.0}
