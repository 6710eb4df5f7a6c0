{{- include "nestfs.complete" . }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "nestfs.metadata" (dict "root" . "labels" (list .Values.monitoring.labels)) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "nestfs.labels" . | nindent 6 }}
  endpoints: [{port: http}]
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "nestfs.metadata" (dict "root" . "labels" (list .Values.monitoring.labels)) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $labels := list (dict "grafana_dashboard" "1") }}
  {{- include "nestfs.metadata" (dict "root" . "suffix" "-dashboard" "labels" $labels) | nindent 2 }}
data:
  nestfs.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
