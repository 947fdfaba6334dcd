# For `promtool test rules`. Each alert stays quiet at one time and fires at another.
rule_files: [../charts/plimsoll/files/alerts.yaml]
tests:
  - name: a failover is quiet; losing both replicas is not
    interval: 1m
    input_series:
      - {series: 'plimsoll_leader{instance="a"}', values: 1x9 stale}
      - {series: 'plimsoll_ready{instance="a"}', values: 1x9 stale}
      - {series: 'plimsoll_leader{instance="b"}', values: 0x10 1x18 0x30}
      - {series: 'plimsoll_ready{instance="b"}', values: 1x60}
    alert_rule_test:
      - {alertname: PlimsollNotPlacing, eval_time: 25m}
      - alertname: PlimsollNotPlacing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Plimsoll replica is ready and leading.
              description: If its scheduler is down too, pods that name it stay Pending. If not, they are placed by requests alone.
  - name: a slow start is quiet; a stuck one is not
    interval: 1m
    input_series:
      - {series: 'plimsoll_ready{instance="a"}', values: 0x60}
      - {series: 'plimsoll_ready{instance="b"}', values: 0x5 1x55}
    alert_rule_test:
      - {alertname: PlimsollReplicaNotReady, eval_time: 5m}
      - alertname: PlimsollReplicaNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: A Plimsoll replica has not finished starting.
              description: It cannot list nodes and pods. Its log names the request that fails.
  - name: only the leader speaks for the cluster
    interval: 1m
    input_series:
      - {series: 'plimsoll_leader{instance="a"}', values: 1x120}
      - {series: 'plimsoll_leader{instance="b"}', values: 0x120}
      - {series: 'plimsoll_nodes{instance="a",usage="unknown"}', values: 2x29 3x30}
      - {series: 'plimsoll_nodes{instance="a",usage="fresh"}', values: 8x29 7x30}
      - {series: 'plimsoll_nodes{instance="b",usage="unknown"}', values: 10x60}
      - {series: 'plimsoll_nodes{instance="b",usage="fresh"}', values: 0x60}
    alert_rule_test:
      - {alertname: PlimsollBlind, eval_time: 25m}
      - alertname: PlimsollBlind
        eval_time: 50m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Over a quarter of the nodes have no recent usage.
              description: Plimsoll is placing by history and requests there. Check `kubectl top nodes`.
  - name: one failure in four is quiet
    interval: 1m
    input_series:
      - {series: 'plimsoll_usage_polls_total{instance="a",outcome="ok"}', values: 0+1x60}
      - {series: 'plimsoll_usage_polls_total{instance="a",outcome="failed"}', values: 0+3x60}
      - {series: 'plimsoll_usage_polls_total{instance="b",outcome="ok"}', values: 0+3x60}
      - {series: 'plimsoll_usage_polls_total{instance="b",outcome="failed"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: PlimsollUsagePollsFailing, eval_time: 5m}
      - alertname: PlimsollUsagePollsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Most of Plimsoll's requests for usage fail.
              description: Its history has gaps. Check metrics-server and the replica's log.
  - name: a restart of the API server is quiet
    interval: 1m
    input_series:
      - {series: 'plimsoll_watch_errors_total{instance="a"}', values: 0+2x60}
      - {series: 'plimsoll_watch_errors_total{instance="b"}', values: 0x25 6x35}
    alert_rule_test:
      - {alertname: PlimsollWatchesFailing, eval_time: 10m}
      - alertname: PlimsollWatchesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Plimsoll keeps losing its watches on the API server.
              description: Its view of nodes and pods may be out of date. Its log has the errors.
  - name: one slow answer in ten fires; one in a thousand does not
    interval: 1m
    input_series:
      - {series: 'plimsoll_extender_request_duration_seconds_bucket{instance="a",verb="filter",le="0.1"}', values: 0+90x60}
      - {series: 'plimsoll_extender_request_duration_seconds_bucket{instance="a",verb="filter",le="1"}', values: 0+100x60}
      - {series: 'plimsoll_extender_request_duration_seconds_bucket{instance="a",verb="filter",le="+Inf"}', values: 0+100x60}
      - {series: 'plimsoll_extender_request_duration_seconds_bucket{instance="b",verb="filter",le="0.1"}', values: 0+999x60}
      - {series: 'plimsoll_extender_request_duration_seconds_bucket{instance="b",verb="filter",le="1"}', values: 0+1000x60}
      - {series: 'plimsoll_extender_request_duration_seconds_bucket{instance="b",verb="filter",le="+Inf"}', values: 0+1000x60}
    alert_rule_test:
      - {alertname: PlimsollSlow, eval_time: 5m}
      - alertname: PlimsollSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Plimsoll's slowest answers take over 200 ms.
              description: The scheduler waits for each answer, and ignores those past its timeout. Check for CPU throttling.
  - name: an idle standby is quiet
    interval: 1m
    input_series:
      - {series: 'plimsoll_extender_requests_total{instance="a",verb="filter",outcome="ok"}', values: 0+9x60}
      - {series: 'plimsoll_extender_requests_total{instance="a",verb="filter",outcome="refused"}', values: 0+1x60}
      - {series: 'plimsoll_extender_requests_total{instance="b",verb="filter",outcome="ok"}', values: 0x60}
      - {series: 'plimsoll_extender_requests_total{instance="b",verb="filter",outcome="refused"}', values: 0x60}
    alert_rule_test:
      - {alertname: PlimsollRefusingRequests, eval_time: 5m}
      - alertname: PlimsollRefusingRequests
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Plimsoll refuses over 5% of the scheduler's requests.
              description: Those pods are placed by requests alone. Its log gives the reason.
  - name: a failure among successes is quiet
    interval: 1m
    input_series:
      - {series: 'plimsoll_checkpoints_total{instance="a",outcome="ok"}', values: 0x60}
      - {series: 'plimsoll_checkpoints_total{instance="a",outcome="failed"}', values: 0+1x60}
      - {series: 'plimsoll_checkpoints_total{instance="b",outcome="ok"}', values: 0+1x60}
      - {series: 'plimsoll_checkpoints_total{instance="b",outcome="failed"}', values: 0x5 1x55}
    alert_rule_test:
      - {alertname: PlimsollCheckpointsFailing, eval_time: 10m}
      - alertname: PlimsollCheckpointsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Plimsoll cannot save its history.
              description: A restart of every replica would lose it. Check the state volume's space and permissions.
  - name: a minority of risky placements is quiet
    interval: 1m
    input_series:
      - {series: 'plimsoll_placements_total{instance="a",outcome="safe"}', values: 0+1x60}
      - {series: 'plimsoll_placements_total{instance="a",outcome="least_risky"}', values: 0+2x60}
      - {series: 'plimsoll_placements_total{instance="b",outcome="safe"}', values: 0+2x60}
      - {series: 'plimsoll_placements_total{instance="b",outcome="least_risky"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: PlimsollNoSafeNodes, eval_time: 20m}
      - alertname: PlimsollNoSafeNodes
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Most new pods find no node that is safe from overload.
              description: Add nodes or raise requests. An autoscaler sees only requests, so it will not act.
  - name: it names the resource, once
    interval: 1m
    input_series:
      - {series: 'plimsoll_leader{instance="a"}', values: 1x120}
      - {series: 'plimsoll_leader{instance="b"}', values: 0x120}
      - {series: 'plimsoll_nodes_overloaded{instance="a",resource="cpu"}', values: 2x60}
      - {series: 'plimsoll_nodes_overloaded{instance="a",resource="memory"}', values: 1x10 0x50}
      - {series: 'plimsoll_nodes_overloaded{instance="b",resource="cpu"}', values: 2x60}
    alert_rule_test:
      - {alertname: PlimsollNodesOverloaded, eval_time: 20m}
      - alertname: PlimsollNodesOverloaded
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: a, resource: cpu, severity: warning}
            exp_annotations:
              summary: Nodes have been overloaded for half an hour.
              description: Their pods are short of the resource in this alert's labels. Check `kubectl top nodes`.
  - name: one failed move is no alarm
    interval: 1m
    input_series:
      - {series: 'plimsoll_moves_total{instance="a",reason="cpu_overload",outcome="failed"}', values: 0x10 2x50}
      - {series: 'plimsoll_moves_total{instance="a",reason="consolidation",outcome="returned"}', values: 0x10 1x50}
      - {series: 'plimsoll_moves_total{instance="b",reason="cpu_overload",outcome="failed"}', values: 0x10 1x50}
      - {series: 'plimsoll_moves_total{instance="b",reason="cpu_overload",outcome="succeeded"}', values: 0+1x60}
    alert_rule_test:
      - alertname: PlimsollMovesFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Evicted pods are not coming up on other nodes.
              description: Read `kubectl get podmoves -A -o wide`. The namespace label plimsoll.dev/pause-moves=all stops moves.
  - name: a fault storm, as the leader sees it
    interval: 1m
    input_series:
      - {series: 'plimsoll_nodes_failing{instance="a"}', values: 0x10 12x20}
      - {series: 'plimsoll_evacuation_halted{instance="a"}', values: 0x10 1x20}
      - {series: 'plimsoll_leader{instance="a"}', values: 1x30}
      - {series: 'plimsoll_nodes_failing{instance="b"}', values: 0x10 12x20}
      - {series: 'plimsoll_evacuation_halted{instance="b"}', values: 0x10 1x20}
      - {series: 'plimsoll_leader{instance="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: PlimsollNodesFailing, eval_time: 12m}
      - alertname: PlimsollNodesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: Nodes have a fault or are predicted to fail.
              description: "`plimsoll status` names them and their signals. Repair or replace them."
      - alertname: PlimsollEvacuationHalted
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: So many nodes look about to fail that none is being emptied.
              description: Look for a common cause or a wrong signal. Nodes that you cordon no longer count.
