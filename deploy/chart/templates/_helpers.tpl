{{- define "nestfs.name" -}}
{{- .Values.nameOverride | default (ternary "nfs-server-provisioner" "nestfs" .Values.takeOverGanesha) -}}
{{- end }}

{{- define "nestfs.fullname" -}}
{{- $name := include "nestfs.name" . -}}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{/* For objects that belong to no namespace. */}}
{{- define "nestfs.globalName" -}}
{{- printf "%s.%s" (include "nestfs.fullname" .) .Release.Namespace -}}
{{- end }}

{{- define "nestfs.provisioner" -}}
{{- $domain := ternary "cluster.local" (print .Release.Namespace ".nestfs.io") .Values.takeOverGanesha -}}
{{- .Values.storageClass.provisionerName | default (printf "%s/%s" $domain (include "nestfs.fullname" .)) -}}
{{- end }}

{{- define "nestfs.account" -}}
{{- ternary (include "nestfs.fullname" .) .Values.rbac.serviceAccountName .Values.rbac.create -}}
{{- end }}

{{- define "nestfs.labels" -}}
app.kubernetes.io/name: nestfs
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The name, namespace and labels of most objects. Takes the root and a suffix for the name. */}}
{{- define "nestfs.metadata" -}}
{{- $root := first . -}}
name: {{ include "nestfs.fullname" $root }}{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "nestfs.labels" $root | nindent 2 }}
{{- end }}

{{/* These are the Ganesha chart's, since a StatefulSet's selector cannot change. */}}
{{- define "nestfs.selector" -}}
app: {{ include "nestfs.name" . }}
release: {{ .Release.Name | quote }}
{{- end }}

{{- define "nestfs.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "nestfs.podBasics" -}}
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "nestfs.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65534
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}
