global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: tidings
    scheme: https
    # The certificate is for the hub's public name, and this request never leaves the compose network.
    tls_config: {insecure_skip_verify: true}
    static_configs:
      - targets: ["tidings:8481"]
