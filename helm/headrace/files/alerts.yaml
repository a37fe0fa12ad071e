# A Prometheus rule file. The chart wraps it in a PrometheusRule; `rule_files` can also load it as it is.
# Each rule ends with a gauge, which goes when the driver does, so that a finished job stops alerting.
groups:
  - name: headrace
    rules:
      - alert: HeadraceJobStalled
        expr: |
          sum by (job_namespace, job_name) (
            increase(headrace_stage_input_rows_total[5m]) + increase(headrace_stage_output_rows_total[5m])
          ) == 0
          and on (job_namespace, job_name) headrace_job_progress_ratio
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Job {{ $labels.job_namespace }}/{{ $labels.job_name }} has moved no row for 15 minutes.
          description: >-
            `headrace status -n {{ $labels.job_namespace }} {{ $labels.job_name }}` says what each stage waits for.
            If a call hangs, give its stage timeoutSeconds.

      - alert: HeadraceIdleGpus
        expr: |
          sum by (job_namespace, job_name) (rate(headrace_slot_busy_seconds_total{resource="gpu"}[5m]))
          / sum by (job_namespace, job_name) (rate(headrace_slot_offered_seconds_total{resource="gpu"}[5m]))
          < 0.3
          and on (job_namespace, job_name) headrace_slots{resource="gpu"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            The GPUs of job {{ $labels.job_namespace }}/{{ $labels.job_name }} are busy
            {{ $value | humanizePercentage }} of the time.
          description: >-
            `headrace status -n {{ $labels.job_namespace }} {{ $labels.job_name }}` names the bottleneck.
            Remove it, or lower the GPU pool's replicas.

      - alert: HeadraceReplayStorm
        expr: |
          sum by (job_namespace, job_name) (
            increase(headrace_stage_replays_total[10m]) + increase(headrace_stage_task_retries_total[10m])
          ) > 10
          > 0.25 * sum by (job_namespace, job_name) (increase(headrace_stage_finished_tasks_total[10m]))
          and on (job_namespace, job_name) headrace_job_progress_ratio
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            Job {{ $labels.job_namespace }}/{{ $labels.job_name }} ran {{ $value | printf "%.0f" }} tasks again
            in 10 minutes.
          description: >-
            It keeps losing workers or partitions. Look for OOM kills, preempted nodes,
            or a lifecycle rule that deletes from the scratch bucket.
