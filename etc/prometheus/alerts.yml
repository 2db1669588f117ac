# Alert rules for pqrelay. They expect its HTTP line to be scraped under the job name "pqrelay".
# doc/operations.md says what to do for each.
groups:
  - name: pqrelay
    rules:
      - alert: PqrelayDown
        expr: up{job="pqrelay"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The relay at {{ $labels.instance }} does not answer"

      - alert: PqrelayQueueFault
        expr: pqrelay_queue_sync_failed == 1 or (pqrelay_healthy unless pqrelay_queue_slots)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The queue at {{ $labels.instance }} is locked, or its disk failed a sync"

      - alert: PqrelayLinkDown
        expr: >
          pqrelay_link_state{state="down"} == 1
          and ignoring (state) pqrelay_link_configured == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.worker }} is down"

      - alert: PqrelayLinkBlocked
        expr: pqrelay_link_state{state="blocked"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The link with {{ $labels.peer }} is blocked"

      - alert: PqrelayLinkBehind
        expr: >
          pqrelay_link_lag_seconds > 900
          and ignoring (state) pqrelay_link_state{state="up"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The link with {{ $labels.peer }} is {{ $value | humanizeDuration }} behind"

      - alert: PqrelayHoldAway
        expr: pqrelay_hold_connected == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Hold {{ $labels.name }} is away"

      - alert: PqrelayQueueFullSoon
        expr: pqrelay_hold_full_in_seconds < 3600 unless pqrelay_hold_blocking == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Hold {{ $labels.name }} fills the queue in {{ $value | humanizeDuration }}"

      - alert: PqrelayHoldBlocking
        expr: pqrelay_hold_blocking == 1 and pqrelay_hold_advancing == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Hold {{ $labels.name }} has filled the queue, and sources are waiting"

      - alert: PqrelayWorkerFailing
        expr: pqrelay_worker_failing == 1 or ignoring (state) pqrelay_worker_state{state="blocked"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} keeps failing"

      # Every fault that has no alert of its own above.
      - alert: PqrelayFault
        expr: >
          pqrelay_problems{level="fault", code!~"archive_damaged|queue_unavailable|sync_failed|link_.*|hold_blocking|worker_.*"}
          > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The relay at {{ $labels.instance }} has the fault {{ $labels.code }}"

      - alert: PqrelayProductsLost
        expr: >
          sum by (job, instance) (increase(pqrelay_link_gaps_total[15m])) > 0
          or sum by (job, instance) (increase(pqrelay_worker_gaps_total[15m])) > 0
          or sum by (job, instance) (pqrelay_problems{code="overrun"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "The relay at {{ $labels.instance }} has met a gap"

      - alert: PqrelayProductsDamaged
        expr: increase(pqrelay_queue_damaged_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Products in the queue at {{ $labels.instance }} failed their checksums"

      - alert: PqrelayArchiveDamaged
        expr: >
          pqrelay_worker_files_missing + pqrelay_worker_files_damaged
          + pqrelay_worker_files_unreadable > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} files failed an audit at {{ $labels.instance }}"

      - alert: PqrelayFilesMended
        expr: increase(pqrelay_worker_mended_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Missing or damaged files were mended at {{ $labels.instance }}: check its disks"

      - alert: PqrelayMirrorAway
        expr: pqrelay_mirror_state{state="away"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The peer of {{ $labels.worker }} does not answer"

      - alert: PqrelayFeedLate
        expr: >
          rate(pqrelay_feed_delay_seconds_sum[10m]) / rate(pqrelay_feed_delay_seconds_count[10m])
          > 1800
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.feed }} arrives {{ $value | humanizeDuration }} after it is made"

      - alert: PqrelayPathLossy
        expr: pqrelay_probe_limit{limit="loss"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The path to {{ $labels.peer }} loses packets"
