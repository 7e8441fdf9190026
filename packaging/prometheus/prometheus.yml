# Scrapes darter agent on every host. Paths are relative to this file. See docs/metrics.md.
rule_files:
  - darter-rules.yml

scrape_configs:
  - job_name: darter
    scrape_interval: 15s
    authorization:
      # darter agent token --secret-file darter.secret > darter.token
      credentials_file: darter.token
    # For agents with --tls-cert:
    # scheme: https
    # tls_config: {ca_file: ca.pem}
    static_configs:
      - targets: ["node01:7473", "node02:7473"]
