apiVersion: v2
name: trial
description: Emulated nodes, sample workloads and Prometheus, for a throwaway cluster
version: 0.1.0
