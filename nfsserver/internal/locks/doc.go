// Package locks holds byte-range locks: a pure table, a journal that lets it
// outlive the process, and a manager that joins the two and lets callers wait.
//
// # Owners
//
// A lock belongs to a process on a machine. A host name does not say which
// machine, since two may share one. Nor does an address, which changes when the
// server's pod moves. Linux numbers its calls from a random start, and goes on counting
// across connections, so Identify knows a machine by those numbers. Where it cannot
// tell, it takes the caller for another machine, which is refused rather than granted.
//
// # Volumes
//
// A lock is filed under the export that it came through. So an export's end frees just
// its own locks, and a waiter hears of a file by its own handle. But a lock keeps others
// out through every export of its volume, even while its own export is away.
//
// Each record of a lock names its volume. Older formats do not, and their locks join a
// volume when their export is attached. Two of those may exclude each other. Neither
// holder can be told, so both stay until they are unlocked, and both keep others out.
//
// # What is recorded when
//
// Each change is written to the journal before it is made to the table, so
// killing the process loses none. A durable lock is also synced first. During
// that sync its range is reserved: it keeps others out, but is not yet in the
// table, so a failed sync has nothing to undo.
//
// A durable unlock takes effect at once, and is answered after its sync. It needs
// that sync: a client unlocks only once, so a lock that a power cut brought back
// would stay for good. An unlock is never refused for the disk's sake. If it cannot
// be recorded, the journal is rewritten later.
//
// A call that changes nothing starts no sync. It waits for one only if it may
// repeat a call that is still waiting for it.
//
// # Leases
//
// An NFSv4 client's locks depend on its lease. They stay when it ends, and give
// way only to a caller that wants their range, or their room in the table; see Lessor.
//
// # Lock order
//
// Manager.mu comes before journal.mu. Neither is held during a sync, and callers
// that need one at the same time share it.
package locks
