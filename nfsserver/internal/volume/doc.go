//go:build linux

// Package volume serves a directory tree by inode rather than by path, on
// behalf of callers with any uid. It knows nothing of the wire. Its errors are
// errno values: ESTALE for a Ref that names nothing, and EAGAIN for "not now".
//
// # Calls and changes
//
// Every operation is a method of the Call that Volume.Enter returns. A Call
// carries who the caller is, whether it may change anything, and how it may wait.
// It waits only for work that it needs: its own sync, its own directory's
// listing, or a walk that must find its file or count its room.
//
// Every operation that alters the volume runs between change.begin and
// change.commit. Those two own the locks, the ledger, the change counter, the
// listings, the receipt and the sync.
//
// The packages below never see a Volume. A write has tree open its file, passes
// the gate, reserves room in the ledger, lets each capture save the old
// data, writes to the disk, and has descriptors sync the file.
//
// # Running once
//
// A Call that has a key claims its receipt before it begins a change. The
// operation states its intent just before its system calls, and commit records
// the outcome before it unlocks. So the changes that a kill leaves in doubt are
// the last to their names and files, and the next process settles them before it
// touches those. EAGAIN always means that nothing was done.
//
// # Lock order
//
// Whoever holds a lock takes only those on later lines. A sync holds only the first.
//
//	a claimed receipt          one call, while a copy of it runs
//	the gate                   shared by each change; a copy waits for them all
//	descriptors.File.Changing  the data and attributes of one file
//	tree.Tree.Namespace        a change of names, together with its index update
//	the locks within capture
//	those within the other packages below, and receipts.Book.mu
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
