{{- $name := include "nestfs.fullname" . }}
{{- range $i := until (max 1 .Values.replicaCount | int) }}
{{- $suffix := ternary "" (printf "-%d" $i) (eq $i 0) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "nestfs.metadata" (list $ $suffix) | nindent 2 }}
  annotations:
    # PVs hold this Service's address for good, so it outlives an uninstall.
    helm.sh/resource-policy: keep
spec:
  {{- with get $.Values.service.clusterIPs (print $name $suffix) }}
  clusterIP: {{ . | quote }}
  {{- end }}
  # A server that is stopping still serves the pods that are stopping with it.
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: {{ $name }}-{{ $i }}
  ports:
    {{- range $port, $number := dict "nfs" 2049 "mountd" 20048 "nlockmgr" 32803 "rpcbind" 111 }}
    - {name: {{ $port }}, port: {{ $number }}, targetPort: {{ $number }}, protocol: TCP}
    - {name: {{ $port }}-udp, port: {{ $number }}, targetPort: {{ $number }}, protocol: UDP}
    {{- end }}
    - {name: http, port: 9180, targetPort: 9180, protocol: TCP}
{{- end }}
