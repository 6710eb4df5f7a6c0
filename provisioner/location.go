//go:build linux

package provisioner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Location says how clients reach a server.
type Location struct {
	// Host is the address or name to put in PVs. If it is empty, the cluster
	// IP of Service, in Namespace, is used.
	Host               string
	Service, Namespace string
	// The ports, unless the Service has ones named "nfs" and "mountd".
	NFSPort, MountPort int
}

// locationLifetime is how soon a Service's new address is noticed.
const locationLifetime = 10 * time.Second

type endpoint struct {
	host               string
	nfsPort, mountPort int
	found              time.Time
}

func (p *Provisioner) locate(ctx context.Context) (endpoint, error) {
	l := p.config.Location
	e := endpoint{l.Host, l.NFSPort, cmp.Or(l.MountPort, l.NFSPort), time.Now()}
	if l.Host != "" {
		return e, nil
	} else if l.Service == "" || l.Namespace == "" {
		return e, errors.New("the server does not know its address; give it SERVICE_NAME and POD_NAMESPACE, or --server-hostname")
	} else if known := p.located.Load(); known != nil && time.Since(known.found) < locationLifetime {
		return *known, nil
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	service, err := p.client.CoreV1().Services(l.Namespace).Get(ctx, l.Service, metav1.GetOptions{})
	if err != nil {
		return e, fmt.Errorf("find the server's address: %w", err)
	}
	if e.host = service.Spec.ClusterIP; e.host == "" || e.host == corev1.ClusterIPNone {
		return e, fmt.Errorf("the Service %s/%s is headless, and nodes cannot resolve its name; give it a cluster IP", l.Namespace, l.Service)
	}
	for _, port := range service.Spec.Ports {
		switch port.Name {
		case "nfs":
			e.nfsPort = int(port.Port)
		case "mountd":
			e.mountPort = int(port.Port)
		}
	}
	p.located.Store(&e)
	return e, nil
}

// mountOptions are what a node needs to mount without asking a port mapper.
func (e endpoint) mountOptions() []string {
	options := []string{"vers=3", "tcp", fmt.Sprint("port=", e.nfsPort), fmt.Sprint("mountport=", e.mountPort), "mountvers=3"}
	if addr, err := netip.ParseAddr(e.host); err == nil {
		if addr.Is6() {
			options[1] = "proto=tcp6"
		}
		options = append(options, "addr="+e.host) // all that the kernel lacks without mount.nfs
	}
	return options
}
