package kube

import (
	"fmt"
	"strings"
)

// GaneshaRBAC returns the account and the role of the Ganesha provisioner's chart.
func GaneshaRBAC(namespace, name string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: ServiceAccount
metadata: {name: %[2]s}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[2]s-%[1]s}
rules:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, update]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create, update, patch]}
  - {apiGroups: [""], resources: [services], verbs: [get]}
  - {apiGroups: [""], resources: [endpoints], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[2]s-%[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[2]s-%[1]s}
subjects: [{kind: ServiceAccount, name: %[2]s, namespace: %[1]s}]
`, namespace, name)
}

// GaneshaRelease returns what that chart installs for a release, with another
// image. With persistent false, the data is in an emptyDir.
func GaneshaRelease(namespace, release, class, image string, persistent bool) string {
	var container, service []string
	for _, p := range []struct {
		name   string
		number int
	}{{"nfs", 2049}, {"nlockmgr", 32803}, {"mountd", 20048}, {"rquotad", 875}, {"rpcbind", 111}, {"statd", 662}} {
		for _, kind := range [][2]string{{"", "TCP"}, {"-udp", "UDP"}} { // a merge by number finds only the first
			suffix, protocol := kind[0], kind[1]
			container = append(container,
				fmt.Sprintf("{name: %s, containerPort: %d, protocol: %s}", p.name+suffix, p.number, protocol))
			service = append(service,
				fmt.Sprintf("{name: %s, targetPort: %[1]s, port: %d, protocol: %s}", p.name+suffix, p.number, protocol))
		}
	}
	storage := "      volumes: [{name: data, emptyDir: {}}]"
	if persistent {
		storage = "  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], " +
			"resources: {requests: {storage: 1Gi}}}}]"
	}
	name := release + "-nfs-server-provisioner"
	return GaneshaRBAC(namespace, name) + fmt.Sprintf(`---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: %[3]s}
provisioner: cluster.local/%[1]s
reclaimPolicy: Delete
allowVolumeExpansion: true
mountOptions: [vers=3]
---
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec:
  selector: {app: nfs-server-provisioner, release: %[2]s}
  ports: [%[5]s]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: %[1]s}
spec:
  serviceName: %[1]s
  selector: {matchLabels: {app: nfs-server-provisioner, release: %[2]s}}
  template:
    metadata: {labels: {app: nfs-server-provisioner, release: %[2]s}}
    spec:
      terminationGracePeriodSeconds: 100
      serviceAccountName: %[1]s
      containers:
        - name: nfs-server-provisioner
          image: %[4]s
          args: [-provisioner=cluster.local/%[1]s]
          ports: [%[6]s]
          securityContext: {capabilities: {add: [DAC_READ_SEARCH, SYS_RESOURCE]}}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: SERVICE_NAME, value: %[1]s}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          volumeMounts: [{name: data, mountPath: /export}]
%[7]s
`, name, release, class, image, strings.Join(service, ", "), strings.Join(container, ", "), storage)
}
