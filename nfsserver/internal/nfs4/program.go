//go:build linux

// Package nfs4 is the NFS program, versions 4.1 (RFC 8881) and 4.2 (RFC 7862,
// RFC 8276). It decodes and runs one operation at a time. The rules of files are
// the volume's, and what clients have been given is package clients's.
package nfs4

import (
	"cmp"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/nestfs/nestfs/nfsserver/internal/export"
	"github.com/nestfs/nestfs/nfsserver/internal/nfs4/clients"
	"github.com/nestfs/nestfs/nfsserver/internal/receipts"
	"github.com/nestfs/nestfs/nfsserver/internal/rpc"
	"github.com/nestfs/nestfs/nfsserver/internal/wire"
)

// Config is what the program serves.
type Config struct {
	Exports *export.Table
	Clients *clients.Table
	// Receipts are those that the exports' volumes keep.
	Receipts *receipts.Book
	// Identity is the same in every process of one server, and differs between servers.
	// A client reclaims only if it is unchanged, and takes addresses that share it for one server.
	Identity []byte
	Log      *slog.Logger
}

type program struct {
	Config
	failureLog rate.Sometimes
}

// New returns the program.
func New(c Config) rpc.Program {
	p := &program{Config: c, failureLog: rate.Sometimes{Interval: 10 * time.Second}}
	names := make([]string, len(operations))
	for i, op := range operations {
		names[i] = cmp.Or(op.name, "other")
	}
	return rpc.Program{
		Name: "nfs4", Number: wire.NFSProgram, Low: 4, High: 4,
		Procedures: []string{"null", "compound"}, Operations: names, Serve: p.serve,
	}
}

// A role says where an operation may stand, and what it says about its call.
type role uint8

const (
	// work needs a session. A call's first such operation names the call in the metrics.
	work role = iota
	// support needs a session. It names a call only if the call has no other kind of operation.
	support
	// sessionless may also be a call's only operation, without SEQUENCE.
	sessionless
)

type operation struct {
	name string
	// run reads the arguments, and writes what follows a status of success.
	run  func(*compound) error
	role role
}

// operations is indexed by number. Those that we do not serve have no run function.
var operations = [...]operation{
	0: {name: "null"},

	wire.OpExchangeID:        {"exchange_id", (*compound).exchangeID, sessionless},
	wire.OpCreateSession:     {"create_session", (*compound).createSession, sessionless},
	wire.OpDestroySession:    {"destroy_session", (*compound).destroySession, sessionless},
	wire.OpDestroyClientID:   {"destroy_clientid", (*compound).destroyClientID, sessionless},
	wire.OpBindConnToSession: {"bind_conn_to_session", (*compound).bindConnToSession, sessionless},
	wire.OpBackchannelCtl:    {"backchannel_ctl", (*compound).backchannelCtl, work},
	wire.OpSequence:          {"sequence", (*compound).sequence, support},
	wire.OpReclaimComplete:   {"reclaim_complete", (*compound).reclaimComplete, work},

	wire.OpPutFH:         {"putfh", (*compound).putFH, support},
	wire.OpPutRootFH:     {"putrootfh", (*compound).putRootFH, support},
	wire.OpPutPubFH:      {"putpubfh", (*compound).putRootFH, support},
	wire.OpGetFH:         {"getfh", (*compound).getFH, support},
	wire.OpSaveFH:        {"savefh", (*compound).saveFH, support},
	wire.OpRestoreFH:     {"restorefh", (*compound).restoreFH, support},
	wire.OpLookup:        {"lookup", (*compound).lookup, work},
	wire.OpLookupP:       {"lookupp", (*compound).lookupP, work},
	wire.OpSecinfo:       {"secinfo", (*compound).secinfo, work},
	wire.OpSecinfoNoName: {"secinfo_no_name", (*compound).secinfoNoName, work},

	wire.OpGetattr: {"getattr", (*compound).getattr, support},
	wire.OpSetattr: {"setattr", (*compound).setattr, work},
	wire.OpVerify:  {"verify", (*compound).verify, work},
	wire.OpNVerify: {"nverify", (*compound).nverify, work},
	wire.OpAccess:  {"access", (*compound).access, work},

	wire.OpCreate:   {"create", (*compound).create, work},
	wire.OpRemove:   {"remove", (*compound).remove, work},
	wire.OpRename:   {"rename", (*compound).rename, work},
	wire.OpLink:     {"link", (*compound).link, work},
	wire.OpReaddir:  {"readdir", (*compound).readdir, work},
	wire.OpReadlink: {"readlink", (*compound).readlink, work},

	wire.OpOpen:          {"open", (*compound).open, work},
	wire.OpOpenDowngrade: {"open_downgrade", (*compound).openDowngrade, work},
	wire.OpClose:         {"close", (*compound).close, work},
	wire.OpTestStateID:   {"test_stateid", (*compound).testStateID, work},
	wire.OpFreeStateID:   {"free_stateid", (*compound).freeStateID, work},
	wire.OpLock:          {"lock", (*compound).lock, work},
	wire.OpLockT:         {"lockt", (*compound).lockT, work},
	wire.OpLockU:         {"locku", (*compound).lockU, work},

	wire.OpRead:       {"read", (*compound).read, work},
	wire.OpWrite:      {"write", (*compound).write, work},
	wire.OpCommit:     {"commit", (*compound).commit, work},
	wire.OpAllocate:   {"allocate", (*compound).allocate, work},
	wire.OpDeallocate: {"deallocate", (*compound).deallocate, work},
	wire.OpSeek:       {"seek", (*compound).seek, work},
	wire.OpCopy:       {"copy", (*compound).copy, work},
	wire.OpClone:      {"clone", (*compound).clone, work},

	wire.OpGetxattr:    {"getxattr", (*compound).getxattr, work},
	wire.OpSetxattr:    {"setxattr", (*compound).setxattr, work},
	wire.OpListxattrs:  {"listxattrs", (*compound).listxattrs, work},
	wire.OpRemovexattr: {"removexattr", (*compound).removexattr, work},
}
