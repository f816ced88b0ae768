rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy site, a first load and a short stall raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="tidings",instance="a"}', values: 1x30}
      - {series: 'tidings_status_up{site="edu",instance="a"}', values: 1x30}
      - {series: 'tidings_status_up{site="edu",instance="b"}', values: 0x30}
      - {series: 'tidings_status_age_seconds{site="edu"}', values: 2x30}
      - {series: 'tidings_hub_lag_seconds{site="edu"}', values: 1x30}
      - {series: 'tidings_hub_source_log_retained_bytes{site="edu"}', values: 5000x15 2000000000x5 5000x8}
      - {series: 'tidings_service_up{site="edu",service="broker"}', values: 1x19 0 1x9}
      - {series: 'tidings_subscriber_differences{site="edu",subscriber="old"}', values: 0x30}
      - {series: 'tidings_hub_unpublished_batches{site="edu"}', values: 2x30}
      - {series: 'tidings_hub_state{site="edu",state="behind"}', values: 1x30}
      - {series: 'tidings_entity_problems{site="edu",entity="student"}', values: 0x30}
      - {series: 'tidings_consumer_lag_seconds{site="edu",grant="wuhou"}', values: 60x30}
      - {series: 'tidings_subscriber_lag_seconds{site="edu",subscriber="new"}', values: 900x30}
      - {series: 'tidings_subscriber_state{site="edu",subscriber="new",state="loading"}', values: 1x30}
      - {series: 'tidings_subscriber_state{site="edu",subscriber="old",state="stalled"}', values: _x19 1 1 stale}
      - {series: 'tidings_subscriber_parked{site="edu",subscriber="old"}', values: 0x15 3x14}
      - {series: 'tidings_subscriber_skipped_messages{site="edu",subscriber="old"}', values: 5x15 0x14}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: each alert fires once, however many processes report
    interval: 1m
    input_series:
      - {series: 'up{job="tidings",instance="c"}', values: 0x30}
      - {series: 'tidings_status_up{site="cut"}', values: 0x30}
      - {series: 'tidings_status_age_seconds{site="frozen"}', values: 0+60x30}
      - {series: 'tidings_hub_lag_seconds{site="edu"}', values: 0+60x30}
      - {series: 'tidings_hub_source_log_retained_bytes{site="edu"}', values: 0+100000000x30}
      - {series: 'tidings_service_up{site="edu",service="temporal"}', values: 0x30}
      - {series: 'tidings_subscriber_differences{site="edu",subscriber="city"}', values: 4x30}
      - {series: 'tidings_subscriber_state{site="far",subscriber="copy",state="unknown"}', values: 1x30}
      - {series: 'tidings_hub_unpublished_batches{site="edu"}', values: 0+10x30}
      - {series: 'tidings_hub_state{site="edu",state="stopped"}', values: 1x30}
      - {series: 'tidings_entity_problems{site="edu",entity="student"}', values: 2x30}
      - {series: 'tidings_consumer_lag_seconds{site="edu",grant="wuhou"}', values: 4000x30}
      - {series: 'tidings_subscriber_lag_seconds{site="edu",subscriber="city",instance="a"}', values: 0+60x30}
      - {series: 'tidings_subscriber_lag_seconds{site="edu",subscriber="city",instance="b"}', values: 0+60x30}
      - {series: 'tidings_subscriber_state{site="edu",subscriber="city",state="stalled"}', values: 1x30}
      - {series: 'tidings_subscriber_parked{site="edu",subscriber="city"}', values: 3x30}
      - {series: 'tidings_subscriber_skipped_messages{site="edu",subscriber="city"}', values: 0+1x30}
    promql_expr_test:
      - expr: count by (alertname, site) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TidingsSubscriberBehind",site="edu"}', value: 1}
          - {labels: '{alertname="TidingsSubscriberStalled",site="edu"}', value: 1}
          - {labels: '{alertname="TidingsSubscriberStalled",site="far"}', value: 1}
          - {labels: '{alertname="TidingsServiceDown",site="edu"}', value: 1}
          - {labels: '{alertname="TidingsTargetDifferent",site="edu"}', value: 1}
          - {labels: '{alertname="TidingsHubStalled",site="edu"}', value: 1}
          - {labels: '{alertname="TidingsHubBehind",site="edu"}', value: 1}
          - {labels: '{alertname="TidingsSourceLogRetained",site="edu"}', value: 1}
          - {labels: '{alertname="TidingsBrokerBehind",site="edu"}', value: 1}
          - {labels: '{alertname="TidingsGrantBehind",site="edu"}', value: 1}
          - {labels: '{alertname="TidingsRecordsParked",site="edu"}', value: 1}
          - {labels: '{alertname="TidingsRecordsUnpublishable",site="edu"}', value: 1}
          - {labels: '{alertname="TidingsMessagesSkipped",site="edu"}', value: 1}
          - {labels: '{alertname="TidingsStatusUnknown",site="cut"}', value: 1}
          - {labels: '{alertname="TidingsStatusUnknown",site="frozen"}', value: 1}
          - {labels: '{alertname="TidingsProcessDown"}', value: 1}
    alert_rule_test:
      - alertname: TidingsSubscriberBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {site: edu, subscriber: city, severity: warning}
            exp_annotations: {summary: city is more than five minutes behind}
