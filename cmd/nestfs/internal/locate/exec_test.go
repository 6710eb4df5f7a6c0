package locate

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/nestfs/nestfs/cmd/nestfs/internal/admin"
)

// A failing command complains, unless it has nothing to say, and ends with an error.
type failing struct {
	remotecommand.Executor
	complaint, err string
}

func (f failing) StreamWithContext(_ context.Context, streams remotecommand.StreamOptions) error {
	_, err := io.WriteString(streams.Stderr, f.complaint)
	return errors.Join(err, errors.New(f.err))
}

func TestAFailedExecIsExplainedAndIsFinalOnlyIfItWillRecur(t *testing.T) {
	for _, c := range []struct {
		complaint, err, want string
		isRefusal            bool
	}{
		{"", `pods "server" is forbidden`, "create pods/exec in the namespace ns", true},
		{`nestfs: unknown command "tunnel" for "nestfs"`, "exit code 1", "ns/server is too old", true},
		{"nestfs: no server is running\n", "exit code 1", "reach the server ns/server: no server is running", false},
		{"", "connection refused", "reach the server ns/server: connection refused", false},
	} {
		_, err := io.ReadAll(startExec(failing{complaint: c.complaint, err: c.err}, "ns/server"))
		_, isRefusal := errors.AsType[admin.Refusal](err)
		if err == nil || !strings.Contains(err.Error(), c.want) || isRefusal != c.isRefusal {
			t.Errorf("%+v: got %v, and a refusal is %v", c, err, isRefusal)
		}
	}
}

func TestTheServersContainerIsTheOneWithTheNFSPort(t *testing.T) {
	for port, want := range map[int32]string{2049: "second", 8080: "first"} {
		containers := []corev1.Container{
			{Name: "first"}, {Name: "second", Ports: []corev1.ContainerPort{{ContainerPort: port}}},
		}
		if got := serverContainer(&corev1.Pod{Spec: corev1.PodSpec{Containers: containers}}); got != want {
			t.Errorf("with the port %d, got %s", port, got)
		}
	}
}
