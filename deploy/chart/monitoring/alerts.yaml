# templates/monitoring.yaml makes these into a PrometheusRule. `entry` is a heading in docs/troubleshooting.md.
- alert: WasmcontrollerDown
  expr: absent(wasmcontroller_leader{namespace="NAMESPACE"} == 1)
  for: 5m
  severity: critical
  summary: No host is leading.
  entry: the-host-is-not-running
- alert: WasmcontrollerShardWithoutHolder
  expr: max(wasmcontroller_shards_without_holder{namespace="NAMESPACE"}) > 0
  for: 5m
  severity: critical
  summary: No replica is syncing the parents of some shards.
  entry: a-shard-has-no-holder
- alert: WasmcontrollerRuleNotRunning
  expr: max by (rule) (wasmcontroller_rule_state{namespace="NAMESPACE", state=~"Failed|Waiting"}) == 1
  for: 10m
  severity: warning
  summary: The rule {{ $labels.rule }} is Failed or Waiting.
  entry: a-rule-is-failed-or-waiting
- alert: WasmcontrollerRuleHeld
  expr: max by (rule) (wasmcontroller_rule_state{namespace="NAMESPACE", state="Held"}) == 1
  for: 2m
  severity: warning
  summary: The delete guard holds the rule {{ $labels.rule }}.
  entry: a-rule-is-held
- alert: WasmcontrollerLeftPaused
  expr: max by (rule) (wasmcontroller_parents{namespace="NAMESPACE", state="Paused"}) > 0
  for: 4h
  severity: info
  summary: The rule {{ $labels.rule }} has had paused parents for four hours.
  entry: a-rule-or-a-parent-is-paused
- alert: WasmcontrollerParentsFailing
  expr: sum by (rule) (wasmcontroller_parents{namespace="NAMESPACE", state="Failing"}) > 0
  for: 15m
  severity: warning
  summary: The rule {{ $labels.rule }} has {{ $value }} failing parents.
  entry: a-parent-is-failing
- alert: WasmcontrollerParentsNotReady
  expr: max by (rule) (wasmcontroller_parents{namespace="NAMESPACE", state="NotReady"}) > 0
  for: 1h
  severity: info
  summary: The rule {{ $labels.rule }} has had parents that are not ready for an hour.
  entry: a-child-is-never-ready
- alert: WasmcontrollerDeletionStuck
  expr: max by (rule) (wasmcontroller_parents{namespace="NAMESPACE", state="Finalizing"}) > 0
  for: 1h
  severity: warning
  summary: The rule {{ $labels.rule }} has been finalizing parents for an hour.
  entry: a-deletion-is-stuck
- alert: WasmcontrollerSyncsStalled
  # Each replica is judged alone, since with shards a healthy one would hide another.
  expr: max by (rule) (wasmcontroller_queue_depth{namespace="NAMESPACE"} > 0 and on (rule, instance)
    time() - wasmcontroller_last_successful_sync_timestamp_seconds{namespace="NAMESPACE"} > 900)
  for: 15m
  severity: warning
  summary: Parents wait for the rule {{ $labels.rule }}, and none of its syncs succeeds.
  entry: syncs-are-slow-or-stalled
