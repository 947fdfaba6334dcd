# plimsoll simulate --fleet examples/fleet.yaml
groups:
  - name: general
    count: 9
    cpu: 8
    memory: 32Gi
    pods: 110
    zones: [zone-a, zone-b, zone-c]
    power: {idle: 45, max: 110}
  - name: large
    count: 2
    cpu: 16
    memory: 128Gi
    labels: {tier: memory}
    power:
      table: [70, 88, 99, 110, 121, 133, 147, 163, 180, 197, 215]
  - name: gpu
    count: 1
    cpu: 32
    memory: 256Gi
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
