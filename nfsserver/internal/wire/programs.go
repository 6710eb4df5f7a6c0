// Package wire has the numbers and the small types within messages, for both ends of
// a connection: NFS 3 and NLM (RFC 1813), NFS 4.1 (RFC 8881) and 4.2 (RFC 7862, RFC 8276).
// The ports, which those who deploy a server must know, are in package protocol.
package wire

// The numbers of the RPC programs.
const (
	PortmapProgram = 100000
	NFSProgram     = 100003
	MountProgram   = 100005
	NLMProgram     = 100021
	NSMProgram     = 100024
)

// NLMVersion and NSMVersion go with version 3 of NFS.
const NLMVersion, NSMVersion = 4, 1

// Compound is the one procedure of NFS version 4, beside NULL.
const Compound = 1

// The procedures of the port mapper. GETPORT is GETADDR in its later versions.
const (
	PortmapSet = iota + 1
	PortmapUnset
	PortmapGetPort
	PortmapDump
)

// The port mapper's transports, by IP protocol number.
const TCP, UDP = 6, 17

// The procedures of NLM.
const (
	NLMTest = iota + 1
	NLMLock
	NLMCancel
	NLMUnlock
	NLMFreeAll = 23
)

// The values of nlm4_stats.
const (
	NLMGranted = iota
	NLMDenied
	NLMNoLocks
	NLMBlocked
	NLMGracePeriod
	_
	NLMReadOnly
	NLMStaleHandle
	_
	NLMFailed
)
