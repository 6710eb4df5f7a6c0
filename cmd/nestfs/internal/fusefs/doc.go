//go:build linux

// Package fusefs shows a directory of an NFS server as a FUSE file system.
// Package hardclient deals with the server, and this one with the kernel.
//
// It uses go-fuse's raw interface, as the other drops the owners of locks.
// A node is a file that the kernel knows, and a handle is one open of it.
//
// # Caching
//
// Names and attributes are believed for a second. That a name is missing is never believed.
// The kernel keeps a file's pages, and drops them at an open or a lock if the file has changed.
// Its writeback cache is off: with that it would believe its own size of a file for good.
//
// # Permissions
//
// The kernel checks modes, and the server checks them again. Requests do not name their
// supplementary groups, so those are read from /proc where they matter.
// Data is read and written as the user who opened the file, since a mapping's writes come from nobody.
//
// # Closing
//
// The kernel sends FLUSH at each close, and waits for it. After the last one it sends RELEASE, and
// does not wait. So a request that an open file would hinder first waits for a RELEASE that may be on its way.
//
// # Signals
//
// A request ignores signals, as Go programs get them all the time. Only a wait for a lock is interrupted.
// A caller that is dying is let go, and what it began may still take effect.
//
// # Lock order
//
// fileSystem.notifying, fileSystem.writing, then fileSystem.mu,
// which is never held during a call or a notice to the kernel.
// This process never uses its own mount, since it could then not be killed.
// A notice about pages can wait for its answers too. If it is killed just then,
// it stays until the connection is aborted, with umount -f or through fusectl.
package fusefs
