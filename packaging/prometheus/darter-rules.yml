groups:
  - name: darter
    rules:
      - alert: DarterAgentDown
        expr: up{job="darter"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The agent at {{ $labels.instance }} can't be scraped."
          description: Start darter agent there, or check the firewall and the token.

      # It has the finding's own severity.
      - alert: DarterFinding
        expr: darter_finding
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} has {{ $labels.id }}."
          description: Run darter doctor there for the evidence and the cure.

      # A port that was never in use is no fault.
      - alert: DarterPortWentDown
        expr: darter_port_active == 0 and max_over_time(darter_port_active[1d]) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.adapter }} port {{ $labels.port }} is no longer active."
          description: Check the cable, the switch's port and the subnet manager.

      - alert: DarterAdapterGone
        expr: |
          group by (job, instance, adapter) (last_over_time(darter_adapter_info[1h]))
            unless on (job, instance, adapter) darter_adapter_info
            and on (job, instance) up == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost {{ $labels.adapter }}."
          description: Look in dmesg for a failure of its driver or of PCIe.

      # A burst leaves the window before the alert is due.
      - alert: DarterPortErrors
        expr: |
          increase(darter_port_errors_total{
            counter!~"link_downed|port_rcv_remote_physical_errors|port_rcv_switch_relay_errors|VL15_dropped"
          }[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.counter }} keeps rising on {{ $labels.instance }} {{ $labels.adapter }} port {{ $labels.port }}."
          description: For symbol, receive and link errors, reseat or replace the cable. For the rest, look for congestion.

      - alert: DarterLinkFlapping
        expr: increase(darter_port_errors_total{counter="link_downed"}[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "The link of {{ $labels.instance }} {{ $labels.adapter }} port {{ $labels.port }} keeps going down."
          description: Reseat or replace the cable.

      # The hour lets an upgrade go round.
      - alert: DarterFirmwareMismatch
        expr: count by (job, board) (group by (job, board, firmware) (darter_adapter_info{board!="", firmware!=""})) > 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Boards of type {{ $labels.board }} have {{ $value }} versions of firmware."
          description: Run darter fabric check for the hosts that differ.
