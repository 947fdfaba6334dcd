# The hosts of the IVPFS Dyna-Q+ paper: 188,770 MIPS each, at 1,000 MIPS a core.
groups:
  - name: host
    count: 30
    cpu: 188770m
    memory: 16Gi
