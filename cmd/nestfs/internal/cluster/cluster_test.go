package cluster

import (
	"errors"
	"os"
	"testing"

	"github.com/nestfs/nestfs/test/must"
)

const kubeconfig = `
current-context: a
clusters: [{name: a, cluster: {server: "http://127.0.0.1:1"}}, {name: b, cluster: {server: "http://127.0.0.1:2"}}]
contexts: [{name: a, context: {cluster: a, namespace: shop}}, {name: b, context: {cluster: b}}]
`

func TestTheClusterIsTheOneThatKubectlWouldTake(t *testing.T) {
	file := t.TempDir() + "/config"
	must.OK(t, os.WriteFile(file, []byte(kubeconfig), 0o600))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBECONFIG", file)
	for c, want := range map[Config]string{
		{}:                             "http://127.0.0.1:1 shop",
		{Context: "b"}:                 "http://127.0.0.1:2 default",
		{Master: "http://127.0.0.1:3"}: "http://127.0.0.1:3 shop",
	} {
		api, err := c.Connect(Timeout)
		must.OK(t, err)
		if got := api.Config.Host + " " + api.Namespace; got != want || api.Config.Timeout != Timeout {
			t.Errorf("%+v: got %s within %v, want %s", c, got, api.Config.Timeout, want)
		}
	}
}

func TestAMissingKubeconfigIsAMistakeOnlyIfItWasNamed(t *testing.T) {
	missing := t.TempDir() + "/config"
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("KUBECONFIG", missing)
	if _, err := (Config{}).Connect(0); !errors.Is(err, ErrNone) {
		t.Errorf("with none named: %v", err)
	}
	if _, err := (Config{Kubeconfig: missing}).Connect(0); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("with one named: %v", err)
	}
}
