//go:build linux

// Package lifeline lets a node that is a container die.
//
// # The fault
//
// Such a node's mounts belong to its host's kernel. When its processes are
// killed, each closes its files, and on a hard mount that waits for the server.
// If the server died too, they wait for good, and nothing in the node is left
// to help. So whatever frees them must already be in the kernel, and must act
// when the node dies and never before.
//
// # The line
//
// The line is a veth pair. One end is in the node's network. The other is in a
// network namespace that only a mount in the node's own mount table keeps alive.
// That table goes with the node's last process, as pods have tables of their
// own. The namespace, the pair and the routes through it follow. No process
// holds the line, so the agent may come and go.
//
// # What hangs on it
//
// Two routing tables each hold a route through the line, and a worse one behind
// it. The rules that consult them discard any route through the line, so they
// change nothing while it is there. Once it has gone:
//
//   - A new connection to the NFS or port mapper port meets a blackhole route.
//     That gives EINVAL, the one error of connect(2) at which a hard mount gives up.
//   - A SYN to those ports or to the lock port is answered with a reset. That
//     ends an attempt that was under way, which would otherwise take two minutes.
//     An UNLOCK needs it too: the kernel repeats that call for ever on EINVAL, but a
//     refusal sends it to the port mapper, and it gives up at EINVAL there.
//
// Connections that are open are left alone, so that a dead node's last writes
// still reach a server that lives.
//
// Only IPv4 is covered, because an IPv6 rule cannot tell a new connection from an open one.
//
// # Keeping attempts short
//
// An attempt that is under way meets its reset only when it sends its next SYN.
// TCP doubles the pause between SYNs, up to a minute, and Docker waits for a killed
// container for about ten seconds. So one rule acts on a live node too: it refuses
// an attempt that has had no answer for seven seconds. A Service without a pod
// refuses in the same way, and the client then begins again, with short pauses.
package lifeline
