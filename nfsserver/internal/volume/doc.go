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
// # The gate
//
// Every operation is a method of the Call that Volume.Enter returns. A Call
// carries who the caller is, whether it may change anything, and a Waiter that
// is told before the call waits.
//
// Every operation that alters the volume runs between change.begin and
// change.commit. Those two own the read-only rule, the locks, the ledger, the
// change counter, the listings, the receipt and the sync. Volume.Hold keeps changes from
// beginning, and waits for those that have begun, but not for their syncs.
//
// # The index
//
// Opening by inode needs a capability, so each volume keeps an index from inode
// to parent and name. A Ref is opened one name at a time from the root,
// following no symlink and crossing no mount, and then checked, so a wrong
// index can make a call fail but cannot send it astray. Far down a tree, a
// directory is opened as the ".." of an open one, and checked in the same way.
//
// The index holds only what this process has seen, and a walk completes it while
// calls go on. Until then, a Ref that the index lacks is looked up in the stored
// index, which only says where to look. Failing that, the call waits until the
// walk finds the file. A Ref is stale only if its file was seen to be deleted,
// or another file has its inode number, or a whole walk did not find it.
//
// When a name proves wrong because someone changed the disk directly, the call
// looks through that one directory. If that settles nothing, a walk starts at once.
//
// # Waiting
//
// A call waits only for work that it needs: its own sync, its own directory's
// listing, or a walk that must find its file or count its room. A walk or a
// listing holds up any number of calls for briefWait. After that a call needs
// a seat, which is one of the process's few places for long waits. Without one
// it gets EAGAIN.
//
// # Running once
//
// A Call that has a key claims its receipt before it begins a change. The
// operation states its intent just before its system calls, and commit records
// the outcome before it unlocks. So the changes that a kill leaves in doubt are
// the last to their names and files, and the next process settles them before it
// touches those. EAGAIN always means that nothing was done.
//
// # Copies
//
// CopyTo makes a capture between two changes, and then copies the tree while
// changes go on. From then on each change first saves what it will alter: a
// file's attributes, what a name led to, or a range of data. A file that loses
// its last name gets a link in the copy's scratch directory.
//
// # Lock order
//
// This is the order for the whole server. Whoever holds a lock takes only those
// on later lines. Locks on one line are never held together.
//
//	catalog.Catalog.busy   one volume's record and exports, in the provisioner
//	catalog.Catalog.linksMu, ganesha.ExportsFile.writeMu
//	catalog.Catalog.mu, ganesha.ExportsFile.mu
//	nfsserver.Volume.mu    one volume's exports
//	export.Table.mu        the set of exports; it is never held to wait for the next
//	export.Export.calls    shared by each call; Unexport waits for them all
//	clients.Client.locking
//	clients.Table.revoking   NFSv4: taking a lock from a client, or giving it back
//	clients.Table.mu, clients.Client.mu
//	a claimed receipt      one call, while a copy of it runs
//	the gate               shared by each change; Hold waits for them all
//	file.mu                the data and attributes of one file
//	Volume.namespace       a change of names, together with its index update
//	capture.inUse
//	original.mu, original.dataMu
//	root.mu, indexSaver.mu
//	walker.mu, file.openMu, file.syncMu
//	index.mu, ledger.mu, descriptors.mu, listings.mu, listing.mu, gate.mu
//	versions.mu, capture.mu, captureList.mu, Pool.mu, fullDisks.mu, widenings.mu, receipts.Book.mu
//
// The lock manager is called with nfsserver.Volume.mu or export.Export.calls
// held, and never calls this package. An fsync holds none of this package's
// locks, and neither does reading a directory.
//
// # What is durable when
//
// Every change reaches the kernel before its method returns, so killing the
// process loses nothing. Unless the Durability is None, it is on the disk by then
// too, but for an unstable write. A change that alters nothing makes no sync,
// unless one is owed on its file or an earlier process may have left one unmade.
// A file that needs an owner, times or a size is built under a reserved name and
// then renamed, so a crash never leaves a half-made one in sight.
package volume
