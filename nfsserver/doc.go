//go:build linux

// Package nfsserver serves directories over NFS 3, 4.1 and 4.2, with locks, from
// inside a Go program. It needs no privilege, no kernel module and no other process.
//
// Open a [Server] on a data directory, open each [Volume] and export it, and
// then [Server.Listen]. Export first: a client that comes back after a restart
// and finds its export missing gets stale handles.
//
// File handles, directory listings and locks outlive the process, provided
// that the next one has the same state directory and export paths.
//
// # Lock order
//
// Server.stopMu or Volume.mu comes first. Under them come the locks of the layers
// below, each of which gives its own order: export, then nfs4/clients, and then
// locks or volume. Neither of the last two calls the other. Server.mu and
// agents.mu are never held while a layer below waits.
package nfsserver
