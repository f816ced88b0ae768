# Every process reports its whole site, so the rules take the maximum and never the sum.
groups:
  - name: tidings
    rules:
      - alert: TidingsSubscriberBehind
        expr: >-
          max by (site, subscriber) (tidings_subscriber_lag_seconds) > 300
          unless on (site, subscriber) tidings_subscriber_state{state=~"loading|paused"}
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.subscriber }} is more than five minutes behind"}
      - alert: TidingsSubscriberStalled
        expr: max by (site, subscriber) (tidings_subscriber_state{state=~"stalled|stopped|unknown"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.subscriber }} is stalled, stopped or out of reach; tidings status says why"}
      - alert: TidingsHubStalled
        expr: max by (site) (tidings_hub_state{state=~"stalled|stopped|unknown"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "hub {{ $labels.site }} is stalled, stopped or out of reach; tidings status says why"}
      - alert: TidingsServiceDown
        expr: min by (site, service) (tidings_service_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.site }} cannot reach {{ $labels.service }}; tidings status says why"}
      - alert: TidingsTargetDifferent
        expr: max by (site, subscriber) (tidings_subscriber_differences) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.subscriber }} differs from the source; see tidings verify"}
      - alert: TidingsHubBehind
        expr: max by (site) (tidings_hub_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "changes wait more than five minutes for hub {{ $labels.site }}"}
      - alert: TidingsSourceLogRetained
        expr: max by (site) (tidings_hub_source_log_retained_bytes) > 2^30
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "the source retains over 1 GB of its log for hub {{ $labels.site }}; tidings status says why"}
      - alert: TidingsBrokerBehind
        expr: max by (site) (tidings_hub_unpublished_batches) > 20
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "batches of hub {{ $labels.site }} wait for the broker; only consumers that pull get them"}
      - alert: TidingsGrantBehind
        expr: max by (site, grant) (tidings_consumer_lag_seconds) > 3600
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "a holder of grant {{ $labels.grant }} is more than an hour behind"}
      - alert: TidingsRecordsParked
        expr: max by (site, subscriber) (tidings_subscriber_parked) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.subscriber }} has parked records; see tidings parked list"}
      - alert: TidingsRecordsUnpublishable
        expr: max by (site, entity) (tidings_entity_problems) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "records of {{ $labels.entity }} cannot be published; tidings status lists them"}
      - alert: TidingsMessagesSkipped
        expr: max by (site, subscriber) (delta(tidings_subscriber_skipped_messages[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.subscriber }} gets malformed or foreign messages; check who may publish at the broker"}
      - alert: TidingsStatusUnknown
        expr: max by (site) (tidings_status_up) == 0 or min by (site) (tidings_status_age_seconds) > 180
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "no process of {{ $labels.site }} can read its status; check the store"}
      - alert: TidingsProcessDown
        expr: up{job="tidings"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
