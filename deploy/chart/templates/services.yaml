{{- include "nestfs.complete" . }}
{{- $name := include "nestfs.fullname" . }}
{{- $service := .Values.service }}
{{- /* PVs hold a Service's address for good, so it outlives an uninstall. */}}
{{- $annotations := list $service.annotations (dict "helm.sh/resource-policy" "keep") }}
{{- $marks := dict "root" . "labels" (list $service.labels) "annotations" $annotations }}
{{- range $i := until (max 1 .Values.replicaCount | int) }}
{{- $suffix := ternary "" (printf "-%d" $i) (eq $i 0) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "nestfs.metadata" (set $marks "suffix" $suffix) | nindent 2 }}
spec:
  {{- if ne $service.type "ClusterIP" }}
  type: {{ $service.type }}
  {{- end }}
  {{- range $field := list "ipFamilyPolicy" "ipFamilies" "externalTrafficPolicy" "loadBalancerSourceRanges" }}
  {{- with get $service $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- with get $service.clusterIPs (print $name $suffix) }}
  clusterIP: {{ . | quote }}
  {{- end }}
  # A server that is stopping still serves the pods that are stopping with it.
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: {{ $name }}-{{ $i }}
  ports:
    {{- range $port, $number := include "nestfs.rpcPorts" $ | fromYaml }}
    - {name: {{ $port }}, port: {{ $number }}, targetPort: {{ $number }}, protocol: TCP}
    - {name: {{ $port }}-udp, port: {{ $number }}, targetPort: {{ $number }}, protocol: UDP}
    {{- end }}
    - {name: http, port: 9180, targetPort: 9180, protocol: TCP}
{{- end }}
