// Package wording has the phrases that both servers and doctor use, so that they say one thing alike.
package wording

import (
	"fmt"
	"strings"
)

// What is said of a PV whose data is not where its server looks.
const (
	// OtherDisk is the cause when the server's disk is not the one on which the volume was made.
	OtherDisk = "the server has started on an empty or different disk, not the one that holds this volume"
	// OtherDiskRemedy must not suggest deleting anything, since the data is most likely whole.
	OtherDiskRemedy = "keep the claim, and give the server its old disk back: " +
		"if that is a directory on one node, as on minikube, " +
		"set nodeSelector to the node where the server ran before. " +
		"With persistence.enabled=false the old disk went with the old pod; set it to true to keep data"
	// GoneRemedy is for a volume that is missing from the disk on which it was made.
	GoneRemedy = "put its directory back from a backup; if there is none, delete the claim and make it again"
)

// AddressRepair says how to give a server back an address that its PVs name.
func AddressRepair(service, address string) string {
	namespace, name, _ := strings.Cut(service, "/")
	return fmt.Sprintf("A PV's address cannot change, so give the Service the old one; "+
		"PVs that were made at the new one then lose theirs. "+
		"Run kubectl -n %[1]s delete service %[2]s, then, with your release and chart, "+
		"helm upgrade RELEASE CHART -n %[1]s --reuse-values --set service.clusterIPs.%[2]s=%[3]s",
		namespace, name, address)
}

// JoinFew joins the first few of a list, and says how many are left.
func JoinFew(items []string) string {
	const few = 10
	if len(items) <= few {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:few], ", "), len(items)-few)
}
