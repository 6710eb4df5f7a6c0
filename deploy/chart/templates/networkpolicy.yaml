{{- include "nestfs.complete" . }}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "nestfs.metadata" (dict "root" .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "nestfs.labels" . | nindent 6 }}
      nestfs.io/role: server
  policyTypes: [Ingress]
  ingress:
    # A mount needs more than 2049, and a lock needs the port mapper.
    - ports:
        {{- range $number := include "nestfs.rpcPorts" . | fromYaml }}
        - {port: {{ $number }}, protocol: TCP}
        - {port: {{ $number }}, protocol: UDP}
        {{- end }}
      {{- with .Values.networkPolicy.from }}
      from: {{ toJson . }}
      {{- end }}
    - ports:
        - {port: 9180, protocol: TCP}
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- with .Values.networkPolicy.extraIngress }}{{ include "nestfs.items" . | trim | nindent 4 }}{{ end }}
{{- end }}
