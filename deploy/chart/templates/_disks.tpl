{{/* The storageClassName line of the servers' own claims, which must never wait for the servers. */}}
{{- define "nestfs.diskClass" -}}
{{- $class := .Values.persistence.storageClass -}}
{{- $ours := list .Values.storageClass.name -}}
{{- range .Values.storageClasses }}{{ $ours = append $ours .name }}{{ end -}}
{{- if has $class $ours -}}
  {{- fail (printf "persistence.storageClass is %s, so the server would wait for itself; name another class" $class) -}}
{{- else if $class -}}
storageClassName: {{ ternary "" $class (eq $class "-") | quote }}
{{- else if include "nestfs.isDefault" . -}}
  {{- if not (lookup "storage.k8s.io/v1" "StorageClass" "" "") -}}
    {{- fail (print "nestfs is to be the default class, and without a cluster to ask, as in helm template, "
      "the chart cannot find another for the server's own disk; set persistence.storageClass") -}}
  {{- end -}}
storageClassName: {{ include "nestfs.otherDefaultClass" . | quote }}
{{- end -}}
{{- end }}

{{/* The name of the cluster's default class, leaving out those of this release. */}}
{{- define "nestfs.otherDefaultClass" -}}
{{- $name := "" -}}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items -}}
  {{- if and (include "nestfs.marksDefault" .metadata) (ne .provisioner (include "nestfs.provisioner" $)) -}}
    {{- $name = .metadata.name -}}
  {{- end -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/*
Refuses values that would start a server on another disk than its own, or on none.
Takes the root, the spec of the StatefulSet if it exists, and whether claims come from a template.
*/}}
{{- define "nestfs.checkDisks" -}}
{{- $root := index . 0 }}{{ $existing := index . 1 }}{{ $templated := index . 2 }}
{{- $values := $root.Values }}{{ $name := include "nestfs.fullname" $root }}
{{- $claim := tpl $values.persistence.existingClaim $root }}
{{- if and $claim (gt (int $values.replicaCount) 1) }}
  {{- fail "persistence.existingClaim is one disk, and each server needs its own; set replicaCount=1" }}
{{- else if and $claim (not $values.persistence.enabled) }}
  {{- fail "persistence.existingClaim would be ignored; set persistence.enabled=true" }}
{{- end }}
{{- with $existing }}
  {{- $pod := .template.spec }}
  {{- if ne (empty .volumeClaimTemplates) (not $templated) }}
    {{- fail (printf "the StatefulSet %s was made with other persistence settings, which cannot change in place; give the same ones, or delete the StatefulSet first" $name) }}
  {{- end }}
  {{- range $pod.volumes }}
    {{- if and .persistentVolumeClaim (eq .name "data") (ne .persistentVolumeClaim.claimName $claim) }}
      {{- fail (printf "the data is on the claim %s; give that as persistence.existingClaim, or delete the StatefulSet %s first" .persistentVolumeClaim.claimName $name) }}
    {{- end }}
  {{- end }}
  {{- /* The old chart's way to a hostPath disk is to pin its pod to that node. */}}
  {{- if ne (dig "metadata" "labels" "nestfs.io/role" "" .template) "server" }}
    {{- range $key := list "nodeSelector" "affinity" }}
      {{- if and (get $pod $key) (not (get $values $key)) }}
        {{- fail (printf "the old server has the %s %s, and may find no data on another node; repeat that value" $key (toJson (get $pod $key))) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $isDefault := include "nestfs.isDefault" $root }}
  {{- if and $templated $isDefault (not (hasKey (first .volumeClaimTemplates).spec "storageClassName")) }}
    {{- range $i := until (int $values.replicaCount) }}
      {{- if ne (dig "status" "phase" "" (lookup "v1" "PersistentVolumeClaim" $root.Release.Namespace (printf "data-%s-%d" $name $i))) "Bound" }}
        {{- fail (printf "the disk of %s-%d would come from the default class, which is nestfs itself; set storageClass.defaultClass=false until it is bound" $name $i) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
