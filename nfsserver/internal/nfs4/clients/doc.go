// Package clients keeps what NFSv4 clients have been given: client ids, sessions,
// opens, and the state ids of locks. Its errors are wire.Status values.
//
// # What outlives what
//
// All of it is in memory only. The locks themselves are the lock manager's, and
// are journalled. So this package can forget a client at any time: the client
// takes that for a restart, and reclaims. An open is always given back, since
// deny modes are refused and opens cannot conflict. A lock is given back if the
// manager still has it. That needs no grace period (RFC 8881 section 8.4.2.1).
//
// # Leases
//
// A client that is silent for its lease is forgotten. Its locks stay until
// another caller wants them; then its reclaim fails, and it refuses to write
// under them. A client that held locks when the server started has longer.
// One whose name is taken by another run keeps its locks for the rest of its lease,
// unless its connection has closed and the new run is at its address.
//
// Time is a count of ticks, so a process that was paused blames no client on waking.
//
// # Lock order
//
// Client.locking, Table.revoking, Table.mu, Client.mu. Only the first two are held while
// the lock manager does more than answer a question. backChannel.turn is held alone.
package clients
