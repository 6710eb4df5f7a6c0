// Package names holds every name that nestfs stores in a cluster. Objects
// outlive releases, so none of them may change.
package names

// Driver is the CSI driver of Block volumes. Every installation shares it,
// because a driver's name, unlike a provisioner's, cannot hold a slash.
const Driver = "block.nestfs.io"

// Keys of a Block volume's volumeAttributes, which reach the node agent as
// the volume context. The volume's handle is the name of its PV.
const (
	// AttributeServer is the NFS server: an IP address or a host name.
	AttributeServer = "server"
	// AttributeMountOptions is a comma-separated list for mount(2). It holds
	// addr= only if the server is an IP address.
	AttributeMountOptions = "mountOptions"
)

// Keys of a VolumeAttachment's attachmentMetadata, which reach the node agent
// as the publish context.
const (
	// PublishPath is the export to mount. It belongs to one attachment and
	// ends with it, which is what fences a node that was detached by force.
	PublishPath = "path"
	// PublishImage is the name of the image file in that export.
	PublishImage = "image"
)

// Annotations and labels of our own.
const (
	// Server, on a claim or a PV, names the server that holds the volume, as
	// namespace/pod.
	Server = "nestfs.io/server"
	// Provisioner, on a server's Lease, is the name that it provisions under.
	Provisioner = "nestfs.io/provisioner"
	// DiskSize, on a server's Lease, is the size of its disk in bytes.
	DiskSize = "nestfs.io/disk-size"
	// LeaseLabel marks the Leases of servers.
	LeaseLabel = "nestfs.io/server-lease"
)

// Identity, on a PV, is the identity of the data directory that holds the
// volume. The name is the Ganesha provisioner's.
const Identity = "Provisioner_Id"

// Annotations that Kubernetes defines.
const (
	// ProvisionedBy, on a PV, names its provisioner.
	ProvisionedBy = "pv.kubernetes.io/provisioned-by"
	// StorageProvisioner, on a claim, names the provisioner that it waits for.
	StorageProvisioner = "volume.kubernetes.io/storage-provisioner"
	// SelectedNode, on a claim, names the node of its first consumer.
	SelectedNode = "volume.kubernetes.io/selected-node"
	// NodeIDs, on a Node, is a JSON map from CSI driver to node id. Our agent
	// gives the kernel's host name, which is the name on the node's locks.
	NodeIDs = "csi.volume.kubernetes.io/nodeid"
)
