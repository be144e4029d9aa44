# Alerting rules for the metrics of `spanwatch watch --prometheus`, scraped as the job "spanwatch".
groups:
  - name: spanwatch
    rules:
      - alert: StructureUnsafe
        expr: spanwatch_state_code == 2
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.site }} is unsafe"}
      - alert: StructureNotKnownSafe
        expr: spanwatch_state_code == 1 unless spanwatch_awaiting_verdict == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.site }} is unknown or has gone quiet"}
      - alert: StructureHasWarnings
        expr: spanwatch_warnings > 0
        for: 1h
        labels: {severity: info}
        annotations: {summary: "{{ $labels.site }} has a warning that deserves a look"}
      - alert: SpanwatchNotScraped
        expr: absent(up{job="spanwatch"} == 1)
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "No structure is being watched: spanwatch watch does not answer"}
