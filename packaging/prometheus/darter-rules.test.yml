# promtool test rules darter-rules.test.yml
# Each case has a series that must fire, beside a harmless one that looks like it.
rule_files: [darter-rules.yml]

tests:
  - name: agents and adapters
    interval: 1m
    input_series:
      - {series: 'up{job="darter", instance="down"}', values: 1 0x10}
      - {series: 'up{job="darter", instance="restarted"}', values: 1 0 0 1x8}
      - {series: 'up{job="darter", instance="bereft"}', values: 1x11}
      - {series: 'darter_adapter_info{job="darter", instance="down", adapter="mlx5_0"}', values: 1 stale}
      - {series: 'darter_adapter_info{job="darter", instance="bereft", adapter="mlx5_0"}', values: 1x11}
      - {series: 'darter_adapter_info{job="darter", instance="bereft", adapter="mlx5_1"}', values: 1 stale}
    promql_expr_test:
      - expr: group by (alertname, instance, adapter) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="DarterAgentDown", instance="down"}', value: 1}
          - {labels: '{alertname="DarterAdapterGone", instance="bereft", adapter="mlx5_1"}', value: 1}

  - name: findings
    interval: 1m
    input_series:
      - {series: 'darter_finding{instance="a", id="pcie-narrow", severity="warning"}', values: 1x10}
      - {series: 'darter_finding{instance="b", id="port-down", severity="critical"}', values: _x8 1 1 1}
    alert_rule_test:
      - alertname: DarterFinding
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, id: pcie-narrow, severity: warning}
            exp_annotations:
              summary: a has pcie-narrow.
              description: Run darter doctor there for the evidence and the cure.

  - name: ports
    interval: 1m
    input_series:
      - {series: 'darter_port_active{instance="failed"}', values: 1x9 0x20}
      - {series: 'darter_port_active{instance="uncabled"}', values: 0x30}
      - {series: 'darter_port_errors_total{instance="noisy", counter="symbol_error"}', values: 0+2x30}
      - {series: 'darter_port_errors_total{instance="burst", counter="symbol_error"}', values: 0x12 500x17}
      - {series: 'darter_port_errors_total{instance="cleared", counter="symbol_error"}', values: 77x12 0x17}
      - {series: 'darter_port_errors_total{instance="swept", counter="VL15_dropped"}', values: 0+2x30}
      - {series: 'darter_port_errors_total{instance="flapping", counter="link_downed"}', values: 0x20 1+1x9}
      - {series: 'darter_port_errors_total{instance="replugged", counter="link_downed"}', values: 5x20 6x9}
    promql_expr_test:
      - expr: group by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="DarterPortWentDown", instance="failed"}', value: 1}
          - {labels: '{alertname="DarterPortErrors", instance="noisy"}', value: 1}
          - {labels: '{alertname="DarterLinkFlapping", instance="flapping"}', value: 1}

  - name: firmware
    interval: 1m
    input_series:
      - {series: 'darter_adapter_info{instance="a", board="mixed", firmware="1"}', values: 1x70}
      - {series: 'darter_adapter_info{instance="b", board="mixed", firmware="2"}', values: 1x70}
      - {series: 'darter_adapter_info{instance="c", board="even", firmware="3"}', values: 1x70}
      - {series: 'darter_adapter_info{instance="d", board="even", firmware="3"}', values: 1x70}
    promql_expr_test:
      - expr: group by (alertname, board) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="DarterFirmwareMismatch", board="mixed"}', value: 1}
