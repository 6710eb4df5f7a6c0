package locate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/admin"
	"github.com/nestfs/nestfs/cmd/nestfs/internal/cluster"
	"github.com/nestfs/nestfs/nfsserver/protocol"
)

// TunnelCommand is the command of the binary that runs [admin.Client.Tunnel].
const TunnelCommand = "tunnel"

// InPod returns a client of the server in a pod, given as namespace/pod. It
// runs [TunnelCommand] there, so it needs the right to exec, and opens no port.
func InPod(api cluster.API, server string) admin.Client {
	namespace, pod, _ := strings.Cut(server, "/")
	dial := func(ctx context.Context) (net.Conn, error) {
		found, err := api.Client.CoreV1().Pods(namespace).Get(ctx, pod, metav1.GetOptions{})
		if err != nil {
			return nil, explainExec(server, err)
		}
		request := api.Client.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Name(pod).
			SubResource("exec").VersionedParams(&corev1.PodExecOptions{
			Container: serverContainer(found), Command: []string{"nestfs", TunnelCommand},
			Stdin: true, Stdout: true, Stderr: true,
		}, scheme.ParameterCodec)
		executor, err := newExecutor(api.Config, request.URL())
		if err != nil {
			return nil, err
		}
		return startExec(executor, server), nil
	}
	return admin.Client{Server: server, Dial: dial}
}

// serverContainer returns the container that has the NFS port, as a pod may have sidecars.
func serverContainer(pod *corev1.Pod) string {
	isNFS := func(p corev1.ContainerPort) bool { return p.ContainerPort == protocol.NFSPort }
	for _, c := range pod.Spec.Containers {
		if slices.ContainsFunc(c.Ports, isNFS) {
			return c.Name
		}
	}
	return pod.Spec.Containers[0].Name
}

// newExecutor prefers WebSockets, which Kubernetes has since 1.30 and which more proxies let through.
func newExecutor(config *rest.Config, at *url.URL) (remotecommand.Executor, error) {
	config = rest.CopyConfig(config)
	config.Timeout = 0
	newer, err := remotecommand.NewWebSocketExecutor(config, http.MethodGet, at.String())
	if err != nil {
		return nil, err
	}
	older, err := remotecommand.NewSPDYExecutor(config, http.MethodPost, at)
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(newer, older, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}

// An execConn is a command's input and output. When the command fails, so does the connection, with that cause.
type execConn struct {
	net.Conn
	running context.Context
	stop    context.CancelCauseFunc
}

func startExec(executor remotecommand.Executor, server string) net.Conn {
	ours, theirs := net.Pipe()
	running, stop := context.WithCancelCause(context.Background())
	go func() {
		defer theirs.Close()
		var complaint lastLine
		err := executor.StreamWithContext(running,
			remotecommand.StreamOptions{Stdin: theirs, Stdout: theirs, Stderr: &complaint})
		if err != nil {
			stop(explainExec(server, cmp.Or(complaint.err(), err)))
		}
	}()
	return &execConn{ours, running, stop}
}

func (c *execConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, c.explain(err)
}

func (c *execConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	return n, c.explain(err)
}

func (c *execConn) Close() error {
	c.stop(net.ErrClosed)
	return c.Conn.Close()
}

func (c *execConn) explain(err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(context.Cause(c.running), err)
}

func explainExec(server string, err error) error {
	namespace, _, _ := strings.Cut(server, "/")
	switch text := err.Error(); {
	case apierrors.IsForbidden(err), strings.Contains(text, "is forbidden"):
		return admin.Refusal(fmt.Sprintf("you may not exec in the server's pod %s; "+
			"ask for the rights to get pods and to create pods/exec in the namespace %s", server, namespace))
	case strings.Contains(text, "unknown command"):
		return admin.Refusal("the server " + server + " is too old for this command; upgrade it, or use kubectl exec")
	}
	return fmt.Errorf("reach the server %s: %w", server, err)
}

// lastLine keeps the last thing that a command complained of.
type lastLine struct{ text atomic.Pointer[string] }

func (l *lastLine) Write(p []byte) (int, error) {
	l.text.Store(new(strings.TrimPrefix(strings.TrimSpace(string(p)), "nestfs: ")))
	return len(p), nil
}

func (l *lastLine) err() error {
	if text := l.text.Load(); text != nil && *text != "" {
		return errors.New(*text)
	}
	return nil
}
