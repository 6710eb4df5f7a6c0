//go:build kernel

package kernel

import (
	"fmt"
	"os"
	"testing"

	"github.com/nestfs/nestfs/test/internal/rig"
	"github.com/nestfs/nestfs/test/must"
)

const proxyConf = `NFS_CORE_PARAM { MNT_Port=20048; Protocols=3; Enable_NLM=false; Enable_RQUOTA=false; }
NFSV4 { Graceless=true; RecoveryRoot="/run/ganesha"; }
EXPORT { Export_Id=1; Path=/sub; Pseudo=/sub; Access_Type=RW; Squash=no_root_squash; SecType=sys; Protocols=3;
	FSAL { Name=PROXY_V4; Srv_Addr=127.0.0.1; NFS_Port=%d; } }
`

// NFS-Ganesha's proxy is a 4.1 client that shares no code with Linux's. libnfs speaks only 4.0.
func TestVersion4ServesGaneshasProxy(t *testing.T) {
	rig.Need(t, "ganesha.nfsd", "rpcbind", "nfs-cp", "nfs-ls")
	rig.InNamespace(t, func(t *testing.T) {
		s, conf := open(t, &rig.Server{}), t.TempDir()+"/proxy.conf"
		// Ganesha resolves no IPv4 address on a machine that has only 127.0.0.1.
		sh(t, s.Dir, "mkdir sub; ip addr add 127.0.0.2/8 dev lo")
		must.OK(t, os.WriteFile(conf, fmt.Appendf(nil, proxyConf, s.Port), 0o644))
		proxy := must.Get(rig.StartGanesha(conf, "/sub"))(t) // which needs the package nfs-ganesha-proxy-v4
		defer proxy.Stop()
		must.Contains(t, sh(t, t.TempDir(), `head -c 3000001 /dev/urandom >in; nfs-cp in nfs://127.0.0.1/sub/copy
			cmp in `+s.Dir+`/sub/copy; nfs-cp nfs://127.0.0.1/sub/copy out; cmp in out; nfs-ls nfs://127.0.0.1/sub`),
			"3000001 copy")

		old := fmt.Sprintf("nfs-ls 'nfs://127.0.0.1/?version=4&nfsport=%d'", s.Port)
		rig.Refused(t, "MINOR_VERS_MISMATCH")(combined(shell("/", old)))
	})
}
