// Package hardclient is an NFSv4.2 client that behaves as a hard mount does: to its callers, a
// broken connection or a restart of the server is a pause. It caches nothing but writes.
//
// # Errors
//
// A refusal is a bare errno, the one that the kernel's client would give. A call also returns when its
// context ends, and may then still take effect. Any other error means that the client has ended.
//
// # Exactly once
//
// A call that has no answer is sent again, unchanged, on each new connection. The server knows it by
// its slot, and says either what came of it or that its session is gone. Only in that case has it not
// run, and it is made anew in the next session.
//
// # Recovery
//
// A new session waits for every call of the old one, so the client knows all that it was granted.
// It then takes back its opens and locks, before any other call goes on. An unlock is recorded before
// it is sent, so that a range which the server has freed is never missed.
//
// The server hears of an open only while it checks the permission, and again from the file's first
// lock. Nothing else depends on an open there, so a file without locks has nothing to take back.
//
// A lock is lost if the client was silent for its lease, and another took the range.
// Reading or writing that file is then EIO, until the lock's owner has unlocked.
//
// # Writes
//
// A write is copied, sent in the background, and kept until a commit shows that the server
// has it on disk. Reads, GetAttr and the other calls on that file see it. A lookup or a listing may not.
// A write that fails later is reported by the File's next write, and by Flush until Sync has reported it.
//
// # Memory
//
// A client holds at most 32 MiB of writes, 64 calls, and one reply of up to 1 MiB.
// Beyond that it needs a few hundred bytes for each file that is open, and each locked range.
//
// # Lock order
//
// file.turn, Client.gate, then any one mutex. No mutex is held during a call.
package hardclient
