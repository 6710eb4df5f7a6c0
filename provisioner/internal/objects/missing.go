package objects

// What servers and doctor say of a PV whose data is not where its server looks.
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
