apiVersion: 1
providers:
  - {name: tidings, type: file, options: {path: /etc/grafana/dashboards}}
