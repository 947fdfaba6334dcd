# The hosts of CloudSim's PlanetLab examples, at 1,000 MIPS a core.
negligibleRequests: true
groups:
  - name: g4 # HP ProLiant ML110 G4, 2 x 1,860 MIPS
    count: 400
    cpu: 3720m
    memory: 4Gi
    power:
      table: [86, 89.4, 92.6, 96, 99.5, 102, 106, 108, 112, 114, 117]
  - name: g5 # HP ProLiant ML110 G5, 2 x 2,660 MIPS
    count: 400
    cpu: 5320m
    memory: 4Gi
    power:
      table: [93.7, 97, 101, 105, 110, 116, 121, 125, 129, 133, 135]
