// Package provisioner turns claims into volumes of an [github.com/nestfs/nestfs/nfsserver.Server].
// Files are served from what is on the disk, so they never wait for the API
// server, and a verb that it forbids costs only the feature that needs it.
//
// This package only joins and runs the parts below it, and only on Linux. The
// provisioning library offers a claim to peers, which chooses a server. There,
// claims reads its class and has catalog make the volume, and pvs describes that.
package provisioner
