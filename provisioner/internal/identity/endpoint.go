package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nestfs/nestfs/provisioner/internal/kubeapi"
	"github.com/nestfs/nestfs/provisioner/internal/mountopt"
	"github.com/nestfs/nestfs/provisioner/internal/wording"
)

// locationLifetime is how soon a Service's new address is noticed.
const locationLifetime = 10 * time.Second

// An Endpoint is where clients reach a server.
type Endpoint struct {
	Host               string
	NFSPort, MountPort int
}

// Locate finds the server's own endpoint.
func (s *Server) Locate(ctx context.Context) (Endpoint, error) {
	if s.Fixed.Host != "" {
		return s.Fixed, nil
	}
	if known, fresh := s.lastFound(); fresh {
		return known, nil
	}
	found, err := s.askService(ctx)
	if err != nil {
		return Endpoint{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.found, s.expires = found, time.Now().Add(locationLifetime)
	return found, nil
}

// KnownHost returns the host without asking the API server, or "".
func (s *Server) KnownHost() string {
	known, _ := s.lastFound()
	return cmp.Or(s.Fixed.Host, known.Host)
}

func (s *Server) lastFound() (e Endpoint, fresh bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.found, time.Now().Before(s.expires)
}

func (s *Server) askService(ctx context.Context) (Endpoint, error) {
	if s.Service == "" || s.Namespace == "" {
		return Endpoint{}, errors.New("the server does not know its address; " +
			"give it SERVICE_NAME and POD_NAMESPACE, or --server-hostname")
	}
	ctx, cancel := context.WithTimeout(ctx, kubeapi.APITimeout)
	defer cancel()
	service, err := s.Client.CoreV1().Services(s.Namespace).Get(ctx, s.Service, metav1.GetOptions{})
	if err != nil {
		return Endpoint{}, fmt.Errorf("find the server's address: %w", err)
	}
	e := s.Fixed
	e.Host = service.Spec.ClusterIP
	if e.Host == "" || e.Host == corev1.ClusterIPNone {
		return Endpoint{}, fmt.Errorf("the Service %s/%s is headless, and nodes cannot resolve its name; "+
			"give it a cluster IP", s.Namespace, s.Service)
	}
	for _, port := range service.Spec.Ports {
		switch port.Name {
		case "nfs":
			e.NFSPort = int(port.Port)
		case "mountd":
			e.MountPort = int(port.Port)
		}
	}
	return e, nil
}

// HowToReturnTo says how to give the server back an address that a PV names.
func (s *Server) HowToReturnTo(address string) string {
	if s.Fixed.Host != "" {
		return "Start the server with --server-hostname " + address + ", at that address"
	}
	return wording.AddressRepair(s.Namespace+"/"+s.Service, address)
}

// MountOptions puts a class's options over those that a node needs to mount without asking a port mapper.
func (e Endpoint) MountOptions(class []string) []string {
	options := []string{
		"vers=3", "tcp", fmt.Sprint("port=", e.NFSPort), fmt.Sprint("mountport=", e.MountPort), "mountvers=3",
	}
	if mountopt.Version4(class) != "" {
		options = options[:3] // there is no MOUNT, and the class gives the version
	}
	if addr, err := netip.ParseAddr(e.Host); err == nil {
		if addr.Is6() {
			options[1] = "proto=tcp6"
		}
		options = append(options, "addr="+e.Host) // all that the kernel lacks without mount.nfs
	}
	return mountopt.Merge(options, class)
}
