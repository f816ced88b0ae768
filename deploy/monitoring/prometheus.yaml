global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: tidings
    static_configs:
      - targets: ["127.0.0.1:8480"] # each process's admin_listen, or else its listen
