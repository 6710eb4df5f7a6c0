// Package receipts remembers which calls have been carried out, so that a call
// which a client repeats is not carried out again, even by a later process.
// It knows neither the protocol nor what a change is: keys and bodies are opaque.
//
// # A receipt's life
//
// A call claims its key. Just before its system call it writes what it intends,
// and just after, what came of that. So a process that is killed leaves each
// call blank, done, or in doubt. The next process looks at the disk to settle
// those that are in doubt, before anything else touches their files.
//
// # What is kept
//
// A client repeats only the calls that it had no answer to when its connection
// broke, and those are the connection's last. So each connection keeps its own
// last receipts, and a busy client does not push out those of one that is away.
// Receipts age only while a server runs.
//
// # What is durable
//
// Receipts are written, which outlives a kill, but not synced. They are data in
// a file of their own, which the sync of a change does not store, so they would
// need a second flush for each change. After a power cut, the disk may thus have
// a receipt and lack its change. So if the machine has restarted since a process
// left the book open, the book starts empty.
//
// # Lock order
//
// A claimed receipt is a lock on its call, and comes before the store's locks.
// Book.mu comes after them all.
package receipts
