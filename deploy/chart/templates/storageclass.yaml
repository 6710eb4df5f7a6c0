{{- include "nestfs.complete" . }}
{{- $seen := dict }}
{{- range $class := include "nestfs.classes" . | fromJsonArray }}
{{- if hasKey $seen .name }}
  {{- fail (printf "%s and %s both have the name %s; rename one" (get $seen .name) .where .name) }}
{{- end }}
{{- $_ := set $seen .name .where }}
{{- include "nestfs.checkParameters" . }}
{{- $live := lookup "storage.k8s.io/v1" "StorageClass" "" .name }}
{{- $fixed := pick . "reclaimPolicy" "volumeBindingMode" }}
{{- $_ := set $fixed "provisioner" (include "nestfs.provisioner" $) }}
{{- $_ := set $fixed "parameters" (include "nestfs.stringMap" (list .parameters) | fromYaml) }}
{{- include "nestfs.checkClassChange" (list $ $live $fixed) }}
{{- $annotations := list .annotations }}
{{- if .defaultClass }}
  {{- $annotations = append $annotations (include "nestfs.defaultAnnotations" (list $ $live) | fromYaml) }}
{{- end }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ .name | quote }}
  {{- include "nestfs.marks" (dict "root" $ "labels" (list .labels) "annotations" $annotations) | nindent 2 }}
provisioner: {{ $fixed.provisioner }}
reclaimPolicy: {{ .reclaimPolicy }}
volumeBindingMode: {{ .volumeBindingMode }}
allowVolumeExpansion: {{ .allowVolumeExpansion }}
{{- with $fixed.parameters }}
parameters:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with ternary (append .mountOptions "nolock") .mountOptions .nolock }}
mountOptions: {{ toJson . }}
{{- end }}
{{- end }}
