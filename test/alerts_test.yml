# For `promtool test rules`. Each alert is quiet at first, and for what only looks like its fault.
rule_files: [../etc/prometheus/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - series: 'up{instance="hub:9388", job="pqrelay"}'
        values: 1x9 0x60
    alert_rule_test:
      - {alertname: PqrelayDown, eval_time: 11m}
      - alertname: PqrelayDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "hub:9388", job: "pqrelay"}
            exp_annotations: {summary: "The relay at hub:9388 does not answer"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_queue_sync_failed{instance="hub:9388", job="pqrelay"}'
        values: 0x9 1x60
    alert_rule_test:
      - {alertname: PqrelayQueueFault, eval_time: 9m}
      - alertname: PqrelayQueueFault
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "hub:9388", job: "pqrelay"}
            exp_annotations: {summary: "The queue at hub:9388 is locked, or its disk failed a sync"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_healthy{instance="hub:9388", job="pqrelay"}'
        values: 1x9 0x60
      - series: 'pqrelay_queue_slots{instance="hub:9388", job="pqrelay"}'
        values: 64x9 stale
    alert_rule_test:
      - {alertname: PqrelayQueueFault, eval_time: 9m}
      - alertname: PqrelayQueueFault
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "hub:9388", job: "pqrelay"}
            exp_annotations: {summary: "The queue at hub:9388 is locked, or its disk failed a sync"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_link_state{instance="hub:9388", job="pqrelay", worker="request a", state="down"}'
        values: 0x9 1x60
      - series: 'pqrelay_link_configured{instance="hub:9388", job="pqrelay", worker="request a"}'
        values: 1x60
      - series: 'pqrelay_link_state{instance="hub:9388", job="pqrelay", worker="serve", state="down"}'
        values: 1x60
      - series: 'pqrelay_link_configured{instance="hub:9388", job="pqrelay", worker="serve"}'
        values: 0x60
    alert_rule_test:
      - {alertname: PqrelayLinkDown, eval_time: 14m}
      - alertname: PqrelayLinkDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "hub:9388", job: "pqrelay", worker: "request a", state: "down"}
            exp_annotations: {summary: "request a is down"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_link_state{instance="hub:9388", job="pqrelay", peer="a", state="blocked"}'
        values: 0x9 1x60
    alert_rule_test:
      - {alertname: PqrelayLinkBlocked, eval_time: 14m}
      - alertname: PqrelayLinkBlocked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "hub:9388", job: "pqrelay", peer: "a", state: "blocked"}
            exp_annotations: {summary: "The link with a is blocked"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_link_lag_seconds{instance="hub:9388", job="pqrelay", peer="a"}'
        values: 800x9 1200x60
      - series: 'pqrelay_link_state{instance="hub:9388", job="pqrelay", peer="a", state="up"}'
        values: 1x60
      - series: 'pqrelay_link_lag_seconds{instance="hub:9388", job="pqrelay", peer="b"}'
        values: 1200x60
      - series: 'pqrelay_link_state{instance="hub:9388", job="pqrelay", peer="b", state="up"}'
        values: 0x60
    alert_rule_test:
      - {alertname: PqrelayLinkBehind, eval_time: 24m}
      - alertname: PqrelayLinkBehind
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "hub:9388", job: "pqrelay", peer: "a"}
            exp_annotations: {summary: "The link with a is 20m 0s behind"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_hold_connected{instance="hub:9388", job="pqrelay", name="b"}'
        values: 1x9 0x60
    alert_rule_test:
      - {alertname: PqrelayHoldAway, eval_time: 39m}
      - alertname: PqrelayHoldAway
        eval_time: 41m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "hub:9388", job: "pqrelay", name: "b"}
            exp_annotations: {summary: "Hold b is away"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_hold_full_in_seconds{instance="hub:9388", job="pqrelay", name="b"}'
        values: 7200x9 2400x60
      - series: 'pqrelay_hold_full_in_seconds{instance="hub:9388", job="pqrelay", name="c"}'
        values: 0x60
      - series: 'pqrelay_hold_blocking{instance="hub:9388", job="pqrelay", name="c"}'
        values: 1x60
    alert_rule_test:
      - {alertname: PqrelayQueueFullSoon, eval_time: 14m}
      - alertname: PqrelayQueueFullSoon
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "hub:9388", job: "pqrelay", name: "b"}
            exp_annotations: {summary: "Hold b fills the queue in 40m 0s"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_hold_blocking{instance="hub:9388", job="pqrelay", name="b"}'
        values: 1x60
      - series: 'pqrelay_hold_advancing{instance="hub:9388", job="pqrelay", name="b"}'
        values: 1x9 0x60
    alert_rule_test:
      - {alertname: PqrelayHoldBlocking, eval_time: 11m}
      - alertname: PqrelayHoldBlocking
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "hub:9388", job: "pqrelay", name: "b"}
            exp_annotations: {summary: "Hold b has filled the queue, and sources are waiting"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_worker_failing{instance="hub:9388", job="pqrelay", name="exec x"}'
        values: 0x9 1x60
    alert_rule_test:
      - {alertname: PqrelayWorkerFailing, eval_time: 14m}
      - alertname: PqrelayWorkerFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "hub:9388", job: "pqrelay", name: "exec x"}
            exp_annotations: {summary: "exec x keeps failing"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_worker_failing{instance="hub:9388", job="pqrelay", name="store /a"}'
        values: 0x60
      - series: 'pqrelay_worker_state{instance="hub:9388", job="pqrelay", name="store /a", state="blocked"}'
        values: 0x9 1x60
    alert_rule_test:
      - {alertname: PqrelayWorkerFailing, eval_time: 14m}
      - alertname: PqrelayWorkerFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "hub:9388", job: "pqrelay", name: "store /a", state: "blocked"}
            exp_annotations: {summary: "store /a keeps failing"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_link_gaps_total{instance="hub:9388", job="pqrelay", peer="a"}'
        values: 3x9 4x60
      - series: 'pqrelay_worker_gaps_total{instance="hub:9388", job="pqrelay", name="serve"}'
        values: 0x60
    alert_rule_test:
      - {alertname: PqrelayProductsLost, eval_time: 9m}
      - alertname: PqrelayProductsLost
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "hub:9388", job: "pqrelay"}
            exp_annotations: {summary: "The relay at hub:9388 has met a gap"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_queue_damaged_total{instance="hub:9388", job="pqrelay"}'
        values: 2x9 3x60
    alert_rule_test:
      - {alertname: PqrelayProductsDamaged, eval_time: 9m}
      - alertname: PqrelayProductsDamaged
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "hub:9388", job: "pqrelay"}
            exp_annotations: {summary: "Products in the queue at hub:9388 failed their checksums"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_feed_delay_seconds_sum{instance="hub:9388", job="pqrelay", feed="a.b"}'
        values: 0+3600x60
      - series: 'pqrelay_feed_delay_seconds_count{instance="hub:9388", job="pqrelay", feed="a.b"}'
        values: 0+1x60
      - series: 'pqrelay_feed_delay_seconds_sum{instance="hub:9388", job="pqrelay", feed="c.d"}'
        values: 0+3600x60
      - series: 'pqrelay_feed_delay_seconds_count{instance="hub:9388", job="pqrelay", feed="c.d"}'
        values: 0+100x60
    alert_rule_test:
      - {alertname: PqrelayFeedLate, eval_time: 10m}
      - alertname: PqrelayFeedLate
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "hub:9388", job: "pqrelay", feed: "a.b"}
            exp_annotations: {summary: "a.b arrives 1h 0m 0s after it is made"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_probe_limit{instance="hub:9388", job="pqrelay", peer="a", limit="loss"}'
        values: 0x9 1x60
      - series: 'pqrelay_probe_limit{instance="hub:9388", job="pqrelay", peer="a", limit="link"}'
        values: 1x9 0x60
    alert_rule_test:
      - {alertname: PqrelayPathLossy, eval_time: 9m}
      - alertname: PqrelayPathLossy
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "hub:9388", job: "pqrelay", peer: "a", limit: "loss"}
            exp_annotations: {summary: "The path to a loses packets"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_problems{instance="hub:9388", code="reader_stalled", level="fault"}'
        values: _x10 1x60
      - series: 'pqrelay_problems{instance="hub:9388", code="link_down", level="fault"}'
        values: 1x70
      - series: 'pqrelay_problems{instance="hub:9388", code="gap", level="warning"}'
        values: 1x70
    alert_rule_test:
      - {alertname: PqrelayFault, eval_time: 9m}
      - alertname: PqrelayFault
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "hub:9388", code: "reader_stalled", level: "fault"}
            exp_annotations: {summary: "The relay at hub:9388 has the fault reader_stalled"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_problems{instance="hub:9388", code="overrun", level="warning"}'
        values: _x10 1x10
    alert_rule_test:
      - {alertname: PqrelayProductsLost, eval_time: 9m}
      - alertname: PqrelayProductsLost
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "hub:9388"}
            exp_annotations: {summary: "The relay at hub:9388 has met a gap"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_worker_files_missing{instance="hub:9388", worker="store"}'
        values: 0x9 2x60
      - series: 'pqrelay_worker_files_damaged{instance="hub:9388", worker="store"}'
        values: 0x9 1x60
      - series: 'pqrelay_worker_files_unreadable{instance="hub:9388", worker="store"}'
        values: 0x70
    alert_rule_test:
      - {alertname: PqrelayArchiveDamaged, eval_time: 9m}
      - alertname: PqrelayArchiveDamaged
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "hub:9388", worker: "store"}
            exp_annotations: {summary: "3 files failed an audit at hub:9388"}

  - interval: 1m
    input_series:
      - series: 'pqrelay_worker_mended_total{instance="hub:9388", name="mirror"}'
        values: 4x9 5x80
    alert_rule_test:
      - {alertname: PqrelayFilesMended, eval_time: 9m}
      - alertname: PqrelayFilesMended
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "hub:9388", name: "mirror"}
            exp_annotations:
              summary: "Missing or damaged files were mended at hub:9388: check its disks"
      - {alertname: PqrelayFilesMended, eval_time: 80m}

  - interval: 1m
    input_series:
      - series: 'pqrelay_mirror_state{worker="mirror b:3880", state="away"}'
        values: 0x9 1x80
    alert_rule_test:
      - {alertname: PqrelayMirrorAway, eval_time: 60m}
      - alertname: PqrelayMirrorAway
        eval_time: 72m
        exp_alerts:
          - exp_labels: {severity: "warning", worker: "mirror b:3880", state: "away"}
            exp_annotations: {summary: "The peer of mirror b:3880 does not answer"}
