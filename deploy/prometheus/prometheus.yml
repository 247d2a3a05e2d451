global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: clipsize
    authorization:
      credentials_file: /run/secrets/clipsize_token
    static_configs:
      - targets: ["clipsize:8000"]
