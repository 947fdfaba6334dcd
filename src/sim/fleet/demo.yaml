# Sized for the built-in trace.
groups:
  - name: demo
    count: 12
    cpu: 8
    memory: 32Gi
    pods: 110
    zones: [zone-a, zone-b, zone-c]
