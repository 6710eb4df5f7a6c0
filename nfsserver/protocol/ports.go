// Package protocol has the ports of a server, which those who deploy or mount one must know.
package protocol

// The ports on which clients expect a server. Those of MOUNT and NLM are the
// Ganesha provisioner's, so that its Services and network policies fit.
const (
	PortmapPort = 111
	NFSPort     = 2049
	MountPort   = 20048
	LockPort    = 32803
)
