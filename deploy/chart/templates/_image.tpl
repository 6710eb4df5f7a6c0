{{- define "nestfs.image" -}}
{{- $image := .Values.image -}}
{{- $version := printf ":%s" (include "nestfs.tag" .) -}}
{{- if $image.digest }}{{ $version = print "@" $image.digest }}{{ end -}}
image: {{ print (include "nestfs.repository" .) $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "nestfs.tag" -}}
{{- include "nestfs.text" .Values.image.tag | default .Chart.AppVersion -}}
{{- end }}

{{/* CRI-O does not find a loaded image by a bare name, so that is spelt out. */}}
{{- define "nestfs.repository" -}}
{{- $repository := .Values.image.repository -}}
{{- $registry := (.Values.global).imageRegistry | default .Values.image.registry -}}
{{- if $registry -}}
  {{- trimSuffix "/" $registry }}/{{ regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" $repository "" -}}
{{- else if contains "/" $repository -}}
  {{- $repository -}}
{{- else -}}
  docker.io/library/{{ $repository -}}
{{- end -}}
{{- end }}

{{/* The pull secrets, as JSON. Charts give them both as names and as references. */}}
{{- define "nestfs.pullSecrets" -}}
{{- $secrets := list -}}
{{- range concat ((.Values.global).imagePullSecrets | default list) .Values.imagePullSecrets -}}
  {{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) -}}
{{- end -}}
{{- toJson (uniq $secrets) -}}
{{- end }}

{{/*
Refuses a tag such as 1.10, whose spelling YAML has lost, unless the servers run it already.
Takes the root and the spec of the StatefulSet if it exists.
*/}}
{{- define "nestfs.checkTag" -}}
{{- $root := first . -}}
{{- $tag := include "nestfs.tag" $root -}}
{{- $running := "" -}}
{{- with last . }}{{ $running = (first .template.spec.containers).image }}{{ end -}}
{{- $exact := or (not (kindIs "float64" $root.Values.image.tag)) (regexMatch "^[0-9]{1,15}$" $tag) -}}
{{- if not (or $exact (hasSuffix (print ":" $tag) $running)) -}}
  {{- fail (printf "image.tag was read as the number %s, which may not be what you typed; put it in quotes" $tag) -}}
{{- end -}}
{{- end }}
