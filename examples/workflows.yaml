apiVersion: plimsoll.dev/v1alpha1
kind: Workflow
metadata: {name: load-model}
spec:
  payment: 310
  deadline: 4h
  complaintRate: 0.04
  tasks:
    - name: prepare
      duration: 90s
      resources: {cpu: "2", memory: 1Gi}
      image: busybox
      command: [sleep, "90"]
    - name: train
      dependsOn: [prepare]
      shards: 80
      duration: 1h
      resources: {cpu: "1", memory: 2Gi}
      image: busybox
      command: [sh, -c, 'echo "shard $PLIMSOLL_SHARD of $PLIMSOLL_SHARDS"; sleep 3600']
---
# It has no payment, so it is always admitted.
apiVersion: plimsoll.dev/v1alpha1
kind: Workflow
metadata: {name: audit}
spec:
  security: 0.8
  spendingCap: 5
  tasks:
    - name: check
      shards: 4
      duration: 20m
      retries: 1
      image: busybox
      command: [sleep, "1200"]
      env: [{name: QUARTER, value: Q3}]
      volumes: [{mountPath: /scratch}]
---
# This one is refused.
apiVersion: plimsoll.dev/v1alpha1
kind: Workflow
metadata: {name: long-shot}
spec:
  payment: 0.5
  deadline: 2h
  tasks:
    - {name: render, shards: 100, duration: 1h, image: busybox, command: [sleep, "3600"]}
