# scripts/trial.sh sets these three.
image: ""
timeScale: 1
alerts: ""

fleet: ivpfs-30
# Each plays the series of its name in the built-in trace. Memory is what binds on this fleet, and most ask for too little.
# Those left to the default scheduler get shadow placement.
workloads:
  - {name: web-0, replicas: 40, cpu: 200m, memory: 512Mi, scheduler: plimsoll}
  - {name: web-1, replicas: 40, cpu: 500m, memory: 2Gi, scheduler: plimsoll}
  - {name: batch-3, replicas: 15, cpu: 100m, memory: 512Mi, scheduler: plimsoll}
  - {name: store-6, replicas: 12, cpu: "1", memory: 1Gi, scheduler: plimsoll}
  - {name: web-2, replicas: 40, cpu: 200m, memory: 512Mi, scheduler: default-scheduler}
  - {name: batch-4, replicas: 15, cpu: 100m, memory: 512Mi, scheduler: default-scheduler}
  - {name: bursty-7, replicas: 15, cpu: 200m, memory: 512Mi, scheduler: default-scheduler}
