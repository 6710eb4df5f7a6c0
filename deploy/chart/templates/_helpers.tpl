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

{{/*
The labels and annotations of an object or a pod, with the common ones. Takes a dict of
the root and, optionally, labels and annotations, each a list of maps in which later ones win.
*/}}
{{- define "nestfs.marks" -}}
{{- $values := .root.Values -}}
{{- $ours := include "nestfs.labels" .root | fromYaml -}}
{{- $labels := concat (list $values.commonLabels) (.labels | default list) (list $ours) -}}
{{- $annotations := concat (list $values.commonAnnotations) (.annotations | default list) -}}
labels:
  {{- include "nestfs.stringMap" $labels | nindent 2 }}
{{- with include "nestfs.stringMap" $annotations | fromYaml }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The metadata of an object in the namespace. Takes what nestfs.marks does, and a suffix for the name. */}}
{{- define "nestfs.metadata" -}}
name: {{ include "nestfs.fullname" .root }}{{ .suffix | default "" }}
namespace: {{ .root.Release.Namespace | quote }}
{{ include "nestfs.marks" . }}
{{- end }}

{{/* These are the Ganesha chart's, since a StatefulSet's selector cannot change. */}}
{{- define "nestfs.selector" -}}
app: {{ include "nestfs.name" . }}
release: {{ .Release.Name | quote }}
{{- end }}

{{/* The ports of a server's RPC programs, each for TCP and UDP. */}}
{{- define "nestfs.rpcPorts" -}}
{nfs: 2049, mountd: 20048, nlockmgr: 32803, rpcbind: 111}
{{- end }}
