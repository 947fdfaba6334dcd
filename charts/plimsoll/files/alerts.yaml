groups:
  - name: plimsoll
    rules:
      - alert: PlimsollNotPlacing
        expr: absent(plimsoll_leader == 1 and plimsoll_ready == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Plimsoll replica is ready and leading.
          description: If its scheduler is down too, pods that name it stay Pending. If not, they are placed by requests alone.
      - alert: PlimsollReplicaNotReady
        expr: plimsoll_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A Plimsoll replica has not finished starting.
          description: It cannot list nodes and pods. Its log names the request that fails.
      - alert: PlimsollBlind
        expr: |
          sum without (usage) (plimsoll_nodes{usage="unknown"}) / sum without (usage) (plimsoll_nodes) > 0.25
          and plimsoll_leader == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the nodes have no recent usage.
          description: Plimsoll is placing by history and requests there. Check `kubectl top nodes`.
      - alert: PlimsollUsagePollsFailing
        expr: |
          sum without (outcome) (rate(plimsoll_usage_polls_total{outcome="failed"}[10m]))
          / sum without (outcome) (rate(plimsoll_usage_polls_total[10m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Most of Plimsoll's requests for usage fail.
          description: Its history has gaps. Check metrics-server and the replica's log.
      - alert: PlimsollWatchesFailing
        expr: rate(plimsoll_watch_errors_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Plimsoll keeps losing its watches on the API server.
          description: Its view of nodes and pods may be out of date. Its log has the errors.
      - alert: PlimsollSlow
        expr: histogram_quantile(0.99, sum without (verb) (rate(plimsoll_extender_request_duration_seconds_bucket[5m]))) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Plimsoll's slowest answers take over 200 ms.
          description: The scheduler waits for each answer, and ignores those past its timeout. Check for CPU throttling.
      - alert: PlimsollRefusingRequests
        expr: |
          sum without (verb, outcome) (rate(plimsoll_extender_requests_total{outcome="refused"}[10m]))
          / sum without (verb, outcome) (rate(plimsoll_extender_requests_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Plimsoll refuses over 5% of the scheduler's requests.
          description: Those pods are placed by requests alone. Its log gives the reason.
      - alert: PlimsollCheckpointsFailing
        expr: |
          sum without (outcome) (increase(plimsoll_checkpoints_total{outcome="failed"}[1h])) > 0
          unless sum without (outcome) (increase(plimsoll_checkpoints_total{outcome="ok"}[1h])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Plimsoll cannot save its history.
          description: A restart of every replica would lose it. Check the state volume's space and permissions.
      - alert: PlimsollNoSafeNodes
        expr: |
          sum without (outcome) (rate(plimsoll_placements_total{outcome="least_risky"}[30m]))
          / sum without (outcome) (rate(plimsoll_placements_total[30m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Most new pods find no node that is safe from overload.
          description: Add nodes or raise requests. An autoscaler sees only requests, so it will not act.
      - alert: PlimsollNodesOverloaded
        expr: plimsoll_nodes_overloaded > 0 and ignoring (resource) plimsoll_leader == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Nodes have been overloaded for half an hour.
          description: Their pods are short of the resource in this alert's labels. Check `kubectl top nodes`.
      - alert: PlimsollMovesFailing
        expr: sum without (reason, outcome) (increase(plimsoll_moves_total{outcome=~"failed|returned"}[1h])) > 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Evicted pods are not coming up on other nodes.
          description: Read `kubectl get podmoves -A -o wide`. The namespace label plimsoll.dev/pause-moves=all stops moves.
      - alert: PlimsollNodesFailing
        expr: plimsoll_nodes_failing > 0 and plimsoll_leader == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Nodes have a fault or are predicted to fail.
          description: "`plimsoll status` names them and their signals. Repair or replace them."
      - alert: PlimsollEvacuationHalted
        expr: plimsoll_evacuation_halted == 1 and plimsoll_leader == 1
        labels: {severity: warning}
        annotations:
          summary: So many nodes look about to fail that none is being emptied.
          description: Look for a common cause or a wrong signal. Nodes that you cordon no longer count.
