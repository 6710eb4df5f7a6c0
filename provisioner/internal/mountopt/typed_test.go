package mountopt

import "testing"

func TestAsTyped(t *testing.T) {
	for _, c := range []struct{ rule, list, want string }{
		{"spaces and line breaks separate", "noatime nfsvers=4.1\nhard, ro", "noatime nfsvers=4.1 hard ro"},
		{"spaces around a sign go", "vers = 3", "vers=3"},
		{"letter case is free", "NFSVERS=4.1,proto=TCP,NoLock", "nfsvers=4.1 proto=tcp nolock"},
		{"a label keeps its case and commas", `Context="A:c1,c2"`, `context="A:c1,c2"`},
		{"what is unknown stays as it is", "X-mount.mkdir,Hrad", "X-mount.mkdir Hrad"},
	} {
		check(t, c.rule, AsTyped(c.list), c.want)
	}
}

func TestUnknown(t *testing.T) {
	options := AsTyped("-o noatime,hrad,nconnect=4,X-mount.mkdir,noresvport,nofail,rsise=1,fatal_neterrors=none")
	check(t, "only mistakes are named", Unknown(options), "-o hrad rsise=1")
}
