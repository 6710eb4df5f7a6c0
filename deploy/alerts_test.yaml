# promtool test rules deploy/alerts_test.yaml
rule_files: [chart/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="nestfs",instance="a"}', values: 1 1 0 0 0 0 1x15}
      - {series: 'up{job="other",instance="b"}', values: 0x20}
      - {series: 'nestfs_volume_used_bytes{volume="web/full"}', values: 95x20}
      - {series: 'nestfs_volume_limit_bytes{volume="web/full"}', values: 100x20}
      - {series: 'nestfs_volume_used_bytes{volume="web/roomy"}', values: 50x20}
      - {series: 'nestfs_volume_limit_bytes{volume="web/roomy"}', values: 100x20}
      - {series: 'nestfs_volume_used_bytes{volume="web/unlimited"}', values: 500x20}
      - {series: 'nestfs_calls_total{instance="a",program="nfs",status="EIO"}', values: 0x10 1x10}
      - {series: 'nestfs_calls_total{instance="b",program="nfs",status="ENOENT"}', values: 0+9x20}
      - {series: 'nestfs_persistentvolumeclaim_provision_failed_total{class="typo"}', values: 0+4x20}
      - {series: 'nestfs_persistentvolumeclaim_provision_failed_total{class="once"}', values: 0 1x20}
      - {series: 'nestfs_locks_held{instance="a"}', values: 60000x20}
      - {series: 'nestfs_locks_held{instance="b"}', values: 12x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: NestfsServerDown, exp_alerts: []}
      - eval_time: 5m
        alertname: NestfsServerDown
        exp_alerts:
          - exp_labels: {severity: critical, job: nestfs, instance: a}
            exp_annotations: {summary: "a is down, and pods that use its volumes are waiting. Run nestfs doctor."}
      - eval_time: 6m
        alertname: NestfsClaimNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, volume: web/full}
            exp_annotations: {summary: "The claim web/full is over 90% full. Raise its request, or delete data."}
      - {eval_time: 9m, alertname: NestfsDiskErrors, exp_alerts: []}
      - eval_time: 12m
        alertname: NestfsDiskErrors
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a is giving I/O errors. Read its log, and check its disk."}
      - eval_time: 15m
        alertname: NestfsProvisioningFails
        exp_alerts:
          - exp_labels: {severity: warning, class: typo}
            exp_annotations: {summary: "Claims of the class typo cannot be served. Run nestfs doctor."}
      - eval_time: 6m
        alertname: NestfsLockTableNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a will soon refuse locks. Run nestfs locks to see who holds them."}
