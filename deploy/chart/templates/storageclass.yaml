{{- if .Values.storageClass.create }}
{{- $options := .Values.storageClass.mountOptions }}
{{- if not (or .Values.node.enabled .Values.node.external (has "lock" $options) (has "nolock" $options)) }}
  {{- $options = append $options "nolock" }}
{{- end }}
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ .Values.storageClass.name | quote }}
  labels:
    {{- include "nestfs.labels" . | nindent 4 }}
  {{- if .Values.storageClass.defaultClass }}
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
  {{- end }}
provisioner: {{ include "nestfs.provisioner" . }}
reclaimPolicy: {{ .Values.storageClass.reclaimPolicy }}
volumeBindingMode: {{ .Values.storageClass.volumeBindingMode }}
allowVolumeExpansion: {{ .Values.storageClass.allowVolumeExpansion }}
{{- with .Values.storageClass.parameters }}
parameters:
  {{- range $key, $value := . }}
  {{- /* YAML reads 1000000 as a float, which would print as 1e+06. */}}
  {{ $key }}: {{ ternary (int64 $value) $value (kindIs "float64" $value) | quote }}
  {{- end }}
{{- end }}
{{- with $options }}
mountOptions: {{ toJson . }}
{{- end }}
{{- end }}
