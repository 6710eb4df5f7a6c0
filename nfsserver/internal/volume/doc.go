//go:build linux

// Package volume serves a directory tree by inode rather than by path, on
// behalf of callers with any uid. It knows nothing of the wire. Its errors are
// errno values: ESTALE for a Ref that names nothing, and EAGAIN for "not now".
//
// # Refs
//
// A Ref is an inode number and a generation. It holds no name, so renames and
// links keep it, and nothing about the process, so restarts do too. The
// generation tells a file from a later one with the same number; see Source.
//
// # The index
//
// Opening by inode needs a capability, so each volume keeps an index from inode
// to parent and name. One walk builds it at first use and totals the space in
// use; it is never stored. A Ref is opened one name at a time from the root,
// following no symlink and crossing no mount, and then checked, so a wrong
// index can make a call fail but cannot send it astray. When a name proves
// wrong because someone changed the disk directly, the volume is walked again,
// for at most a fifth of the time.
//
// # Lock order
//
//	file.mu            writes and attribute changes of one file
//	Volume.namespace   a change to a directory, together with its index update
//	file.openMu, file.syncMu, listing.mu
//	Volume.mu          the index and the count of space
//	Pool.mu, listingCache.mu
//
// # What is durable when
//
// Every change reaches the kernel before its method returns, so killing the
// process loses nothing. What survives a power cut depends on the Durability.
// A file that needs an owner or times is built under a reserved name and then
// renamed, so a crash never leaves a half-made one in sight.
package volume
